"""Pictures as the portal keeps and shows them."""

from http import HTTPStatus
from io import BytesIO

from PIL import Image

from fedsilo.data.errors import BadImage
from fedsilo.data.images import decode_image
from fedsilo_serving.portal.refusals import Refusal

_PREVIEW_SIDE = 1600


def unreadable(position: int, cause: object) -> Refusal:
    problem = f"Image {position + 1} cannot be used: {cause}."
    return Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, problem, image=position)


def bare_png(content: bytes, position: int) -> bytes:
    """The pixels that a model sees, without the tags, in which scanners put patients' names."""
    _bare(content, position).save(png := BytesIO(), "PNG", compress_level=1)
    return png.getvalue()


def preview(content: bytes) -> bytes:
    """A JPEG, for formats that browsers cannot show."""
    image = _bare(content, 0)
    image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    image.save(jpeg := BytesIO(), "JPEG", quality=90)
    return jpeg.getvalue()


def _bare(content: bytes, position: int) -> Image.Image:
    try:
        image = decode_image(content)
    except BadImage as error:
        raise unreadable(position, error) from None
    image.info.clear()
    return image
