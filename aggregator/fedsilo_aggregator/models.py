"""The two models that the aggregator ever holds: the one it hands out, and the released one."""

from pathlib import Path

import safetensors.numpy
from safetensors import SafetensorError

from fedsilo.digests import Tensors, tensors_digest
from fedsilo.files import write_file
from fedsilo.learning.release import digest_of_model, serialise, write_model
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.plan import Census
from fedsilo.spec.settings import AggregatorSettings

START_FILE = "start.safetensors"


def prepare_start(settings: AggregatorSettings) -> bytes | None:
    """The digest of the starting model that the aggregator supplies, or nothing if the silos load
    their own. None while the model of an earlier job is still to be handed over."""
    model, path = settings.terms.model, settings.state / START_FILE
    if model.start_from and not path.exists():
        return None
    if model.weights == "pretrained" and not model.start_from:
        return b""
    if not path.exists():
        # Only this case needs torch, and its memory.
        from fedsilo.learning.network import Network
        from fedsilo.learning.weights import find_weights

        weights = find_weights(model.name, settings.weights) if model.weights == "relayed" else None
        write_file(path, serialise(Network(settings.terms, pretrained=weights).whole()))
    return tensors_digest(_read(path))


def accept_model(upload: Path, certified_digest: bytes, census: Census, folder: Path) -> None:
    """One silo sends the model, so it counts only if it is the one that a threshold signed."""
    tensors = _read(upload)
    if digest_of_model(tensors, {field.name for field in census.trained}) != certified_digest:
        raise ProtocolViolation("the model is not the one that the silos signed")
    write_model(folder, tensors, census.config)


def accept_start(upload: Path, settings: AggregatorSettings) -> bytes:
    digest = tensors_digest(_read(upload))
    upload.replace(settings.state / START_FILE)
    return digest


def _read(path: Path) -> Tensors:
    try:
        return safetensors.numpy.load_file(path)
    except (SafetensorError, FileNotFoundError, TypeError):
        raise ProtocolViolation("the model is not a whole safetensors file") from None
