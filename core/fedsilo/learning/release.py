"""A released model: a folder that plain timm loads as `local-dir:FOLDER`."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import IO, Any

import safetensors

from fedsilo.digests import Tensors, digest, tensors_digest
from fedsilo.errors import FedsiloError
from fedsilo.files import replacing, write_file
from fedsilo.metrics.decision import Decision
from fedsilo.spec.base import SpecError
from fedsilo.spec.terms import Terms
from fedsilo.tensor_files import write_tensors

WEIGHTS_FILE = "model.safetensors"
CONFIG_FILE = "config.json"
RESULT_FILE = "result.json"
FORMAT_VERSION = 1


def model_digest(frozen_digest: bytes, trained_digest: bytes) -> bytes:
    """In two parts, so that a frozen backbone is hashed once and not every round."""
    return digest("model", frozen_digest, trained_digest)


def digest_of_model(tensors: Tensors, trained: Collection[str]) -> bytes:
    frozen = tensors.keys() - trained
    return model_digest(
        tensors_digest(tensors, frozen), tensors_digest(tensors, tensors.keys() - frozen)
    )


def write_weights(file: IO[bytes], tensors: Tensors, config: Mapping[str, Any]) -> None:
    """With the model's decision and preprocessing, as a later job is handed only this file."""
    decision = Decision.of(config).model_dump_json()
    write_tensors(file, tensors, {"fedsilo": decision, "preprocessing": _preprocessing(config)})


def require_same_preprocessing(weights: Path, config: Mapping[str, Any]) -> None:
    """timm gives each set of published weights its own, and model.name chooses the set."""
    with safetensors.safe_open(weights, "numpy") as file:
        notes = file.metadata()
    if not fits_preprocessing(notes, config):
        raise SpecError(
            "spec.model.startFrom: that model was trained with other preprocessing. "
            "Use the same model.name, with the same tag after the dot."
        )


def fits_preprocessing(notes: Mapping[str, str] | None, config: Mapping[str, Any]) -> bool:
    """Release 0.2.0 noted none."""
    return (notes or {}).get("preprocessing") in (None, _preprocessing(config))


def _preprocessing(config: Mapping[str, Any]) -> str:
    settings = ("interpolation", "mean", "std", "crop_pct", "crop_mode")
    return json.dumps({name: config["pretrained_cfg"][name] for name in settings})


def decision_in(notes: Mapping[str, str] | None) -> Decision:
    return Decision.model_validate_json((notes or {}).get("fedsilo", "{}"))


def read_weights(path: Path) -> tuple[Tensors, Decision]:
    with safetensors.safe_open(path, "numpy") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return tensors, decision_in(file.metadata())


def digest_of_start(tensors: Tensors, decision: Decision) -> bytes:
    weights = tensors_digest(tensors)
    return weights if decision == Decision() else digest(weights, decision.model_dump_json())


def write_model(folder: Path, tensors: Tensors, config: Mapping[str, Any]) -> None:
    with replacing(folder / WEIGHTS_FILE, mode=0o644) as file:
        write_weights(file, tensors, config)
    write_config(folder, config)


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    write_file(folder / CONFIG_FILE, json.dumps(config, indent=2).encode(), mode=0o644)


def read_config(folder: Path) -> dict[str, Any]:
    if missing := [name for name in (CONFIG_FILE, WEIGHTS_FILE) if not (folder / name).is_file()]:
        hint = f" Did you mean {folder / 'model'}?" if (folder / "model").is_dir() else ""
        raise FedsiloError(f"{folder} is not a model: it has no {missing[0]}.{hint}")
    try:
        config: dict[str, Any] = json.loads((folder / CONFIG_FILE).read_bytes())
        if config["fedsilo"]["formatVersion"] > FORMAT_VERSION:
            raise FedsiloError(f"{folder} was made by a newer fedsilo. Upgrade this one.")
    except KeyError, TypeError, ValueError:
        raise FedsiloError(f"{folder / CONFIG_FILE} is damaged, or not fedsilo's.") from None
    return config


def require_fit(config: Mapping[str, Any], terms: Terms) -> None:
    """Refuse to start a job from a model whose outputs mean something else."""
    has = (config["architecture"], config["label_names"])
    if has != (terms.model.name.partition(".")[0], terms.classes):
        raise SpecError(
            f"spec.model.startFrom: that model is a {has[0]} for the classes {', '.join(has[1])}. "
            "Use the same model.name, and the same classes in the same order."
        )
    side = config["pretrained_cfg"]["input_size"][-1]
    if terms.rounds == 0 and terms.model.image_size != side:
        raise SpecError(f"spec.model.imageSize: to score that model as it is, set this to {side}.")
