"""Filling the report's template from result.json."""

from collections import Counter
from statistics import fmean
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedsilo_cli.report import charts, tables
from fedsilo_cli.report.tables import counted

Result = dict[str, Any]


def render_report(result: Result) -> str:
    environment = Environment(
        loader=PackageLoader("fedsilo_cli.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(tables=tables, counted=counted)
    runs = tables.scored_runs(result.get("scores") or {})
    recorded = {"federated": result["rounds"], **(result.get("curves") or {})}
    histories = {run: recorded[run] for run in tables.RUNS if recorded.get(run)}
    return environment.get_template("report.html").render(
        result=result,
        runs=runs,
        federated=runs.get("federated"),
        job=_job_facts(result),
        traffic=_traffic_facts(result),
        learning_curves=charts.learning_curves(histories, result.get("modelRound")),
        histories=histories,
        roc_curves=charts.roc_curves(runs) if runs else [],
        rounds_joined=Counter(name for entry in result["rounds"] for name in entry["contributors"]),
    )


def _job_facts(result: Result) -> dict[str, str]:
    spec = result["spec"]
    training = spec.get("training") or {}
    facts = {
        "Data set": spec["dataset"],
        "Classes": len(spec["classes"]),
        "Model": spec["model"]["name"],
        "Layers trained": spec["model"].get("train"),
        "Strategy": (spec.get("strategy") or {}).get("name"),
        "Rounds done": f"{len(result['rounds'])} of {spec['rounds']}",
        "Model kept from round": result.get("modelRound"),
        "Local epochs": training.get("localEpochs"),
        "Batch size": training.get("batchSize"),
        "Learning rate": training.get("learningRate"),
        "Seed": result.get("seed"),
        "Time": _duration(result["seconds"]),
    }
    return {label: str(value) for label, value in facts.items() if value is not None}


def _traffic_facts(result: Result) -> dict[str, str]:
    facts = {"Numbers in an update": tables.whole(result["values"])}
    for label, key, show in (
        ("Sent by a silo in a round", "bytesUpPerSilo", _size),
        ("Received by a silo in a round", "bytesDownPerSilo", _size),
        ("Time for a round", "seconds", _duration),
    ):
        if values := [entry[key] for entry in result["rounds"] if entry.get(key) is not None]:
            facts[label] = show(fmean(values))
    if retried := sum(entry.get("attempts", 1) > 1 for entry in result["rounds"]):
        facts["Rounds that were retried"] = str(retried)
    return facts


def _size(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return counted(round(count), "byte")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds:.2f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
