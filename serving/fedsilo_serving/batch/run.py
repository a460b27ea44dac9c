"""One batch, from its models and data to its file."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path

from fedsilo.data.source import DataSource
from fedsilo.errors import FedsiloError
from fedsilo.files import replacing
from fedsilo_serving.batch.listing import Item, list_items
from fedsilo_serving.batch.scoring import BatchScorer, Graphs, Outcome
from fedsilo_serving.batch.table import WRITERS, make_table
from fedsilo_serving.model.release import Release, default_cache

# Work is handed out in parts, so that a million images are not a million futures.
_PART = 256

Progress = Callable[[int, int], object]


def run_batch(
    models: Sequence[Path],
    source: DataSource,
    out: Path,
    spark: str | None = None,
    on_progress: Progress = lambda done, total: None,
) -> tuple[int, int]:
    """Returns how many images were scored, and how many could not be."""
    if out.suffix.lower() not in WRITERS or out.is_dir():
        raise FedsiloError(f"--out must name a .csv or a .parquet file, and {out} is neither.")
    if out.exists() and source.path.exists() and out.samefile(source.path):
        raise FedsiloError(f"{out} is the manifest. Give another --out.")
    score: Callable[[Graphs, Sequence[Item]], list[Outcome]] = partial(_score_here, on_progress)
    if spark:
        from fedsilo_serving.batch.spark import score_on_spark

        score = partial(score_on_spark, spark)
    releases = _named(models)
    items = list_items(source)
    # Opened first, so that a folder that cannot be written costs no hours of work.
    with replacing(out) as file:
        graphs = [(each.config, each.graph(default_cache())) for each in releases.values()]
        outcomes = score(graphs, items)
        WRITERS[out.suffix.lower()](make_table(releases, items, outcomes), file)
    failed = sum(outcome.error is not None for outcome in outcomes)
    return len(items) - failed, failed


def _named(models: Sequence[Path]) -> dict[str, Release]:
    """By their folders. A run's model is called after the run."""
    releases: dict[str, Release] = {}
    for model in models:
        folder = model.absolute()
        name = folder.parent.name if folder.name == "model" else folder.name
        while name in releases:
            name += "+"
        releases[name] = Release.read(model)
    return releases


def _score_here(on_progress: Progress, graphs: Graphs, items: Sequence[Item]) -> list[Outcome]:
    scorer = BatchScorer(graphs)
    outcomes: list[Outcome] = []
    with ThreadPoolExecutor(os.process_cpu_count(), thread_name_prefix="score") as pool:
        for part in batched(items, _PART):
            outcomes += pool.map(scorer.score, part)
            on_progress(len(outcomes), len(items))
    return outcomes
