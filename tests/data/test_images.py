import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data.pictures import encoded, quick
from fedsilo.data.errors import BadImage
from fedsilo.data.images import decode_image, verify_image

FORMATS = ["PNG", "JPEG", "TIFF", "BMP", "WEBP"]
PINK = (204, 102, 153)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8))


@pytest.mark.parametrize(
    ("format", "mode"),
    [(format, "RGB") for format in FORMATS]
    + [("PNG", "P"), ("PNG", "RGBA"), ("JPEG", "CMYK"), ("TIFF", "CMYK"), ("BMP", "P")],
)
def test_colour_survives_every_format_and_mode(format, mode):
    image = decode_image(encoded(Image.new("RGB", (8, 6), PINK).convert(mode), format))
    assert (image.mode, image.size) == ("RGB", (8, 6))
    assert image.getpixel((3, 3)) == pytest.approx(PINK, abs=3)


@pytest.mark.parametrize(("format", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2")])
def test_sixteen_bits_are_scaled_not_clipped(format, dtype):
    content = encoded(Image.fromarray(np.array([[0, 257, 32896, 65535]], dtype=dtype)), format)
    assert np.asarray(decode_image(content))[0, :, 1].tolist() == [0, 1, 128, 255]


def test_a_radiograph_with_white_as_zero_is_not_a_negative():
    stored = Image.fromarray(np.array([[0, 65535]], dtype=np.uint16))
    content = encoded(stored, "TIFF", tiffinfo={262: 0})
    assert np.asarray(decode_image(content))[0, :, 0].tolist() == [255, 0]


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparent_parts_are_white(mode):
    assert decode_image(encoded(Image.new(mode, (2, 2)))).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied_once(format):
    stored = Image.new("RGB", (32, 16))
    stored.paste("white", (0, 0, 16, 16))
    exif = Image.Exif()
    exif[274] = 6
    image = decode_image(encoded(stored, format, exif=exif))
    assert image.size == (16, 32)
    assert image.getpixel((8, 4))[0] > 240 > 15 > image.getpixel((8, 28))[0]


def claiming(side):
    """A PNG that is all header."""
    content = encoded(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def pages(second, **options):
    return encoded(NOISE, "TIFF", save_all=True, append_images=[second], **options)


REFUSED = {
    "empty": b"",
    "not a PNG": b"<html>Not found</html>",
    "convert it": encoded(NOISE, "GIF"),
    "DICOM": bytes(128) + b"DICM" + bytes(64),
    "whole slide": pages(NOISE.reduce(4), description="Aperio Image Library"),
    "stack": pages(NOISE),
    "a strip": encoded(Image.new("L", (1, 30_000))),
    "32-bit": encoded(Image.new("F", (2, 2)), "TIFF"),
    "64 million pixels": claiming(9_000),
    "million pixels": claiming(100_000),
}


@pytest.mark.parametrize("read", [decode_image, verify_image])
@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(read, cause):
    with pytest.raises(BadImage, match=cause):
        read(REFUSED[cause])


def test_a_tiff_may_carry_a_preview():
    assert decode_image(pages(NOISE.reduce(4))).tobytes() == NOISE.tobytes()


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_cut_short_is_refused(format):
    content = encoded(NOISE, format)
    with pytest.raises(BadImage, match="damaged"):
        verify_image(content[: len(content) * 9 // 10])


@pytest.mark.filterwarnings("ignore")
@quick
@given(st.sampled_from(FORMATS), st.integers(0, 700), st.binary(min_size=1, max_size=4))
def test_the_quick_check_agrees_with_the_decoder(format, at, damage):
    content = bytearray(encoded(NOISE, format))
    content[at : at + len(damage)] = damage

    def accepts(read):
        try:
            read(bytes(content))
        except BadImage:
            return False
        return True

    assert accepts(verify_image) == accepts(decode_image)
