"""A model folder's identity, and its ONNX graph."""

import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fedsilo.cluster.stored_model import MANIFEST_FILE, StoredModel
from fedsilo.digests import digest, file_digest
from fedsilo.errors import FedsiloError
from fedsilo.files import user_cache
from fedsilo.learning.release import CONFIG_FILE, WEIGHTS_FILE, read_config
from fedsilo.metrics.decision import Decision
from fedsilo_serving.answers import ServedModel

ONNX_FILE = "model.onnx"
LOGITS = "logits"
HEAT_MAPS = "heat_maps"

# Raise the number when the graph's inputs or outputs change: older files are then made again.
SOURCE_KEY = "fedsilo.source.2"
SEAL_BYTES = 64

_GRAPHS_KEPT = 8


@dataclass(frozen=True)
class Release:
    folder: Path
    config: dict[str, Any]
    served: ServedModel

    @classmethod
    def read(cls, folder: Path) -> Self:
        config = read_config(folder)
        hashes = {name: file_digest(folder / name).hex() for name in (CONFIG_FILE, WEIGHTS_FILE)}
        whole = digest(*hashes.values()).hex()
        try:
            served = ServedModel(
                version=_stored_version(folder, hashes) or whole[:12],
                digest=whole,
                architecture=config["architecture"],
                classes=config["label_names"],
                details=config["fedsilo"],
            )
        except KeyError, ValueError:
            raise FedsiloError(f"{folder / CONFIG_FILE} is damaged, or not fedsilo's.") from None
        Decision.of(config)
        return cls(folder, config, served)

    def ready_graph(self, cache: Path) -> bytes | None:
        """The folder's own ONNX file or the cache's, if it was made from these very weights."""
        return self._graph_in(self.folder / ONNX_FILE) or self._graph_in(self._place_in(cache))

    def graph(self, cache: Path) -> bytes:
        """The one that is ready, or a new export."""
        if found := self.ready_graph(cache):
            return found
        cached = self._place_in(cache)
        # In a process of its own, which takes torch's memory with it when it ends.
        command = [sys.executable, "-P", "-m", "fedsilo_serving.model.export"]
        child = subprocess.run(
            [*command, self.folder, cached], capture_output=True, text=True, errors="replace"
        )
        if child.returncode:
            said = child.stderr.strip().rpartition("\n")[2] if child.returncode > 0 else ""
            raise FedsiloError(said or f"The export of {self.folder} was killed. Is memory short?")
        if not (found := self._graph_in(cached)):
            raise FedsiloError(f"{self.folder} changed while it was being read.")
        for old in sorted(cache.glob("?" * 64 + ".onnx"), key=_written)[:-_GRAPHS_KEPT]:
            old.unlink(missing_ok=True)
        return found

    def seal(self, graph: bytes) -> bytes:
        """How an ONNX file ends that was made from these weights, and is undamaged."""
        return digest(SOURCE_KEY, str(self.served.digest), graph).hex().encode()

    def _place_in(self, cache: Path) -> Path:
        return cache / f"{self.served.digest}.onnx"

    def _graph_in(self, path: Path) -> bytes | None:
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            if content[-SEAL_BYTES:] == self.seal(content[:-SEAL_BYTES]):
                return content
        return None


def default_cache() -> Path:
    return user_cache() / "onnx"


def _written(path: Path) -> float:
    return path.stat().st_mtime


def _stored_version(folder: Path, hashes: dict[str, str]) -> str | None:
    """A model that was changed after it left the store is no longer that version."""
    with suppress(FileNotFoundError, ValueError):
        stored = StoredModel.model_validate_json((folder / MANIFEST_FILE).read_bytes())
        if hashes.items() <= stored.files.items():
            return stored.id
    return None
