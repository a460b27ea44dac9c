"""The coordinator's labelled set as one file, which silos know by its hash.

It holds pixels at the model's size and class numbers: no name, patient id or metadata.
"""

import hashlib
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from safetensors import SafetensorError, safe_open

from fedsilo.data.images import decode_image
from fedsilo.data.sample import OWN_GROUP, Sample, Split
from fedsilo.errors import ReportableError
from fedsilo.files import write_file
from fedsilo.tensor_files import save_tensors

MOST_BYTES = 2 << 30
_FORMAT = {"formatVersion": "1"}


def _side(config: Mapping[str, Any]) -> int:
    """What timm resizes to before it crops, so that a silo's crop changes nothing more."""
    published = config["pretrained_cfg"]
    return math.floor(float(published["input_size"][-1] / (published["crop_pct"] or 0.875)))


def pack(samples: Sequence[Sample], config: Mapping[str, Any], path: Path) -> None:
    side, published = _side(config), config["pretrained_cfg"]
    if 3 * side * side * len(samples) > MOST_BYTES:
        raise ReportableError(
            f"The coordinator's {len(samples):,} images come to over {MOST_BYTES >> 30} GiB at "
            f"{side} px, which is too much to share. Use fewer, or a smaller model.imageSize."
        )
    filtering = Image.Resampling[published["interpolation"].upper()]
    ordered = sorted(samples, key=lambda sample: sample.digest)
    pixels = np.empty((len(ordered), side, side, 3), np.uint8)
    for row, sample in enumerate(ordered):
        image = decode_image(Path(sample.path).read_bytes())
        if published["crop_mode"] == "squash":
            image = image.resize((side, side), filtering)
        pixels[row] = np.asarray(ImageOps.fit(image, (side, side), filtering))
    labels = np.array([config["label_names"].index(sample.label) for sample in ordered], np.int64)
    save_tensors(path, {"pixels": pixels, "labels": labels}, _FORMAT)


def unpack(path: Path, config: Mapping[str, Any], folder: Path) -> list[Sample]:
    """Writes each image to `folder`, so that it is read and cached like any other."""
    side, classes = _side(config), config["label_names"]
    try:
        with safe_open(path, "numpy") as file:
            pixels, labels = file.get_slice("pixels"), file.get_tensor("labels")
            fits = (
                file.metadata() == _FORMAT
                and (pixels.get_dtype(), labels.dtype, labels.ndim) == ("U8", np.int64, 1)
                and pixels.get_shape() == [len(labels), side, side, 3]
                and np.isin(labels, range(len(classes))).all()
            )
            if fits:
                return [_sample(pixels[row], classes[n], folder) for row, n in enumerate(labels)]
    except SafetensorError, TypeError:
        pass
    raise ReportableError("The coordinator's labelled set does not fit the job.")


def _sample(pixels: Any, label: str, folder: Path) -> Sample:
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG", compress_level=0)
    digest = hashlib.sha256(content.getvalue()).hexdigest()
    write_file(path := folder / f"{digest}.png", content.getvalue(), durable=False)
    return Sample(str(path), label, OWN_GROUP + digest, split=Split.TRAIN, digest=digest)
