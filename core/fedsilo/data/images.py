"""The one image decoder: checks, training, evaluation and serving all see the same pixels."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import (
    BITSPERSAMPLE,
    IMAGEDESCRIPTION,
    PHOTOMETRIC_INTERPRETATION,
    TiffImageFile,
)

from fedsilo.data.errors import BadImage
from fedsilo.files import is_present

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp"})
MAX_PIXELS = 64_000_000
MAX_BYTES = 512 * 2**20
# Scaling a longer strip by its short side would take memory without bound.
MAX_ASPECT = 100

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_OTHER_FORMAT = "not a PNG, JPEG, TIFF, BMP or WebP image; convert it to one of these"
_DICOM = "a DICOM file; export it as PNG with the window and level that you read it at"
_SLIDE = "a whole slide; cut it into tiles first, for example with QuPath or OpenSlide"
_TOO_LARGE = f"over {MAX_PIXELS // 10**6} million pixels; shrink it, or tile it if it is a slide"

# Known by name, so that a folder of them gets advice and gigabytes are not read in vain.
UNSUPPORTED_SUFFIXES = {
    **dict.fromkeys((".dcm", ".dicom"), _DICOM),
    **dict.fromkeys((".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vsi", ".bif", ".czi"), _SLIDE),
    **dict.fromkeys((".gif", ".heic", ".heif", ".avif", ".jp2", ".jxl", ".nii"), _OTHER_FORMAT),
}


def read_image_file(name: str) -> bytes:
    """Raises BadImage for what is plainly no image, before it is read."""
    path = Path(name)
    if advice := UNSUPPORTED_SUFFIXES.get(path.suffix.lower()):
        raise BadImage(advice)
    try:
        if not (is_present(path) and path.is_file()):
            raise BadImage("a broken link, or not a plain file")
        if path.stat().st_size > MAX_BYTES:
            raise BadImage(f"over {MAX_BYTES >> 20} MiB; shrink it, or tile it if it is a slide")
        return path.read_bytes()
    except OSError as error:
        raise BadImage(f"cannot be read ({error.strerror})") from None


def decode_image(content: bytes) -> Image.Image:
    """Decode to upright 8-bit RGB, or raise BadImage."""
    with _opened(content) as image:
        return _to_rgb(image)


def verify_image(content: bytes) -> None:
    """Raise BadImage where `decode_image` would, at less cost."""
    with _opened(content) as image:
        # A JPEG at an eighth of its size still has all of its data read.
        image.draft(None, (1, 1))
        _to_rgb(image)


@contextmanager
def _opened(content: bytes) -> Iterator[Image.Image]:
    if not content:
        raise BadImage("the file is empty")
    if content[128:132] == b"DICM":
        raise BadImage(_DICOM)
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            _require_one_picture(image)
            yield image
    except BadImage:
        raise
    except UnidentifiedImageError:
        raise BadImage(f"damaged, or {_OTHER_FORMAT}") from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise BadImage(_TOO_LARGE) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise a dozen types for damaged data.
        raise BadImage(f"damaged or cut short ({error})") from None


def _require_one_picture(image: Image.Image) -> None:
    # Regions exported from a slide keep its description, but have one page.
    if (
        isinstance(image, TiffImageFile)
        and image.is_animated
        and "Aperio" in str(image.tag_v2.get(IMAGEDESCRIPTION))
    ):
        raise BadImage(_SLIDE)
    if image.width * image.height > MAX_PIXELS:
        raise BadImage(_TOO_LARGE)
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise BadImage(f"a strip over {MAX_ASPECT} times as long as it is wide; crop it")
    # A camera's JPEG may carry extra pictures, and a TIFF a smaller preview.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        size = image.size
        image.seek(1)
        if image.width >= size[0]:
            raise BadImage("a stack of several pictures; save each as a file of its own")
        image.seek(0)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise BadImage("its signed or 32-bit values have no fixed range; export 8 or 16 bits")
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips everything above 255 to white.
        tags = dict(image.tag_v2) if isinstance(image, TiffImageFile) else {}
        bits = tags.get(BITSPERSAMPLE, (16,))[0]
        grey = np.asarray(image, dtype=np.float32) * (255 / (2**bits - 1))
        # Radiographs are often stored with white as zero, which Pillow heeds only up to 8 bits.
        if tags.get(PHOTOMETRIC_INTERPRETATION) == 0:
            grey = 255 - grey
        image = Image.fromarray(grey.round().astype(np.uint8))
    if image.has_transparency_data:
        # White is what an empty part of a slide looks like.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
