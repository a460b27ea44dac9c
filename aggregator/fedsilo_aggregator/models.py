"""The two models that the aggregator ever holds: the one it hands out, and the released one."""

from pathlib import Path

import safetensors.numpy
from safetensors import SafetensorError

from fedsilo.digests import tensors_digest
from fedsilo.files import write_file
from fedsilo.learning.release import digest_of_model, serialise, write_model
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.plan import Census
from fedsilo.spec.settings import AggregatorSettings

START_FILE = "start.safetensors"


def prepare_start(settings: AggregatorSettings) -> bytes:
    """Make the starting model if the aggregator supplies it, and return its digest."""
    model, path = settings.terms.model, settings.state / START_FILE
    if model.weights == "pretrained":
        return b""
    if not path.exists():
        # Only this case needs torch, and its memory.
        from fedsilo.learning.network import Network
        from fedsilo.learning.weights import find_weights

        weights = find_weights(model.name, settings.weights) if model.weights == "relayed" else None
        write_file(path, serialise(Network(settings.terms, pretrained=weights).whole()))
    return tensors_digest(safetensors.numpy.load_file(path))


def accept_model(upload: Path, certified_digest: bytes, census: Census, folder: Path) -> None:
    """One silo sends the model, so it counts only if it is the one that a threshold signed."""
    try:
        tensors = safetensors.numpy.load_file(upload)
    except (SafetensorError, FileNotFoundError, TypeError):
        raise ProtocolViolation("the model is not a safetensors file") from None
    if digest_of_model(tensors, {field.name for field in census.trained}) != certified_digest:
        raise ProtocolViolation("the model is not the one that the silos signed")
    write_model(folder, tensors, census.config)
