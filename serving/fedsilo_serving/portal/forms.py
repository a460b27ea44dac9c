"""Reading what a request carries, within limits. A file's name is never looked at."""

import asyncio
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from http import HTTPStatus

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError
from pydantic import BaseModel

from fedsilo.spec.base import SpecError, parse
from fedsilo.spec.portal import Limits
from fedsilo_serving.portal.refusals import Refusal

MOST_TEXT_BYTES = 4096

_IMAGE_FIELD = "image"
_PATIENCE_SECONDS = 300
_HOW = f"Send the images as multipart/form-data, each in a field called {_IMAGE_FIELD}."


@dataclass
class Form:
    images: list[bytes] = field(default_factory=list)
    words: dict[str, str] = field(default_factory=dict)


async def read_form(request: web.Request, limits: Limits, fields: Collection[str] = ()) -> Form:
    if request.content_type != "multipart/form-data":
        raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, _HOW)
    _require_within(limits, request.content_length or 0)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            form = await _read_parts(request, limits, fields)
    except TimeoutError:
        raise Refusal(HTTPStatus.REQUEST_TIMEOUT, "The images took too long to arrive.") from None
    # aiohttp raises each of these for a malformed body, and their texts quote it.
    except ValueError, AssertionError, RuntimeError, HttpProcessingError, ConnectionError:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The form is damaged or cut short. {_HOW}") from None
    if not form.images:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"There is no image. {_HOW}")
    return form


async def _read_parts(request: web.Request, limits: Limits, fields: Collection[str]) -> Form:
    form, parts = Form(), await request.multipart()
    while (part := await parts.next()) is not None:
        if not isinstance(part, BodyPartReader) or part.name not in {_IMAGE_FIELD, *fields}:
            known = ", ".join([_IMAGE_FIELD, *fields])
            raise Refusal(HTTPStatus.BAD_REQUEST, f"The form has an unknown field. Use: {known}.")
        name, content = str(part.name), bytearray()
        if name == _IMAGE_FIELD and len(form.images) == limits.most_images:
            problem = f"Send at most {limits.most_images} images at once."
            raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, problem)
        while not part.at_eof():
            content += await part.read_chunk(1 << 16)
            _require_within(limits, request.content.total_bytes)
        if name == _IMAGE_FIELD:
            form.images.append(bytes(content))
        elif name in form.words or len(content) > MOST_TEXT_BYTES:
            raise Refusal(HTTPStatus.BAD_REQUEST, f"Give {name} once, as a short text.")
        else:
            form.words[name] = content.decode().strip()
    return form


def _require_within(limits: Limits, size: int) -> None:
    if size > limits.most_megabytes * 10**6:
        problem = f"The images are over {limits.most_megabytes} MB together. Send fewer or smaller."
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, problem)


async def read_json[T: BaseModel](request: web.Request, model: type[T]) -> T:
    try:
        return parse(model, json.loads(await request.read()), "The request")
    except ValueError, RecursionError:
        raise Refusal(HTTPStatus.BAD_REQUEST, "The request is not JSON.") from None
    except SpecError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, " ".join(str(error).split())) from None
