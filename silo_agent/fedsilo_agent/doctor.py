"""Checks all that an agent needs, and gives the fix for what fails. It changes nothing."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from fedsilo.data.check import check_data
from fedsilo.data.exclusion import read_exclusion
from fedsilo.errors import FedsiloError
from fedsilo.identity.fingerprint import fingerprint
from fedsilo.identity.signing import load_signing_key
from fedsilo.spec.settings import AgentSettings, Dataset
from fedsilo_agent.doctor_network import Finding, check_network
from fedsilo_agent.folder import JobFolder
from fedsilo_agent.identity import Identity

_FEWEST_FREE_BYTES = 2 << 30


def examine(settings: AgentSettings) -> Iterator[Finding]:
    yield from check_network(settings)
    yield from _show_fingerprint(settings)
    for name, dataset in settings.datasets.items():
        yield _check_data(name, dataset)
    yield _check_weights(settings)
    yield _check_disk(settings)
    yield _check_gpu()


def _show_fingerprint(settings: AgentSettings) -> Iterator[Finding]:
    # The agent makes the key at its first start. Other faults are the certificate check's to tell.
    with suppress(FedsiloError, OSError):
        if (path := Identity(settings).signing_key_file).exists():
            key = load_signing_key(path).public_key().public_bytes_raw()
            yield Finding("identity", f"fingerprint {fingerprint(key)}")


def _check_data(name: str, dataset: Dataset) -> Finding:
    fix = f"Run: fedctl data check {dataset.path}"
    try:
        check = check_data(dataset)
        exclusion = dataset.exclude and read_exclusion(dataset.exclude, dataset, None)
    except (FedsiloError, OSError) as error:
        return Finding("data", f"{name}: {error}", "Correct the path, or the volume's permissions.")
    if reason := check.refusal():
        return Finding("data", f"{name}: {reason}", fix)
    found = f"{name}: {len(check.samples):,} usable images"
    if exclusion:
        found += f", of which {len(check.samples) - len(exclusion.apply(check.samples)):,} excluded"
        if exclusion.unmatched:
            found += f"; {len(exclusion.unmatched)} entries of the list match no patient"
            found += f", such as {exclusion.unmatched[0]!r}"
    return Finding("data", found)


def _check_weights(settings: AgentSettings) -> Finding:
    source = settings.weights
    if source.folder and not source.folder.is_dir():
        return Finding("weights", f"{source.folder} is no folder", "Mount it, or unset it.")
    charters = []
    for job in JobFolder.all(settings.state):
        # `fedctl agent jobs` names a job whose charter cannot be read.
        with suppress(FedsiloError):
            charters.append(None if job.has_ended else job.read_charter())
    needed = {c.terms.model.name for c in charters if c and not c.message.start_digest}
    for model in sorted(needed):
        # Importing timm takes seconds, and only an open job needs it.
        from fedsilo.learning.weights import find_weights

        try:
            find_weights(model, source)
        except FedsiloError as error:
            problem, _, fix = str(error).rpartition(". ")
            return Finding("weights", problem, fix)
    mounted = sorted(p.stem for p in source.folder.glob("*.safetensors")) if source.folder else []
    downloads = "downloads are on" if source.download else "downloads are off"
    return Finding(
        "weights", f"at hand: {', '.join(sorted({*mounted, *needed})) or 'none'}; {downloads}"
    )


def _check_disk(settings: AgentSettings) -> Finding:
    folder = next(
        path for path in (settings.state, *settings.state.absolute().parents) if path.exists()
    )
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        fix = "Give the agent's user a writable, lasting volume there."
        return Finding("disk", f"cannot write to {folder}: {error.strerror}", fix)
    free = shutil.disk_usage(folder).free
    found = f"{free / 2**30:,.1f} GiB free at {folder}"
    if free < _FEWEST_FREE_BYTES:
        return Finding("disk", found, "Enlarge the volume, or delete the features folder in it.")
    return Finding("disk", found)


def _check_gpu() -> Finding:
    import torch

    if torch.cuda.is_available():
        return Finding("gpu", torch.cuda.get_device_name())
    if not shutil.which("nvidia-smi"):
        return Finding("gpu", "none; training runs on the CPU")
    if torch.version.cuda is None:
        return Finding("gpu", "there is a driver, and torch is a CPU build", "Use the CUDA image.")
    fix = f"Install a driver for CUDA {torch.version.cuda}, and request nvidia.com/gpu for the pod."
    return Finding("gpu", "there is a driver, and torch finds no usable GPU", fix)
