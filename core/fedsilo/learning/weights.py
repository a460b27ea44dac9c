"""Finding a model's pretrained weights. Only safetensors files are read: they hold no code."""

from pathlib import Path

import huggingface_hub
import timm
from timm.models import PretrainedCfg

from fedsilo.errors import ReportableError
from fedsilo.spec.base import SpecError, suggest
from fedsilo.spec.settings import WeightsSource


def pretrained_config(name: str) -> PretrainedCfg:
    architecture = name.partition(".")[0]
    try:
        return timm.models.get_pretrained_cfg(name) or PretrainedCfg()
    except RuntimeError:
        tagged = timm.list_pretrained(f"{architecture}.*")
        fix = suggest(name, tagged) or f"Write {architecture} for the default."
        raise SpecError(f"spec.model.name: timm has no weights {name}. {fix}") from None


def find_weights(name: str, source: WeightsSource) -> Path:
    config = pretrained_config(name)
    full_name = f"{name.partition('.')[0]}.{config.tag}" if config.tag else name
    for stem in (name, full_name):
        if source.folder and (mounted := source.folder / f"{stem}.safetensors").is_file():
            return mounted
    if not config.hf_hub_id:
        near = suggest(name, {tagged.partition(".")[0] for tagged in timm.list_pretrained()})
        raise SpecError(
            f"spec.model.name: timm publishes no weights for {name}. {near} "
            "To train from nothing, set spec.model.weights to random."
        )
    fix = f"Put {name}.safetensors in the weights folder, or set spec.model.weights to relayed."
    if not source.download:
        raise ReportableError(f"The weights of {name} are not here, and downloads are off. {fix}")
    cached = huggingface_hub.try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
    try:
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(config.hf_hub_id, "model.safetensors"))
    except Exception as error:
        raise ReportableError(
            f"Cannot download {config.hf_hub_id} from huggingface.co "
            f"({type(error).__name__}). {fix}"
        ) from error
