"""`fedsilo-serving adapter SETTINGS`: a third party's model, by the Open Inference Protocol."""

import asyncio
import json
import logging
from http import HTTPStatus
from pathlib import Path

import aiohttp
import numpy as np
from numpy.typing import NDArray

from fedsilo.data.images import decode_image
from fedsilo.errors import FedsiloError
from fedsilo.program import run_program
from fedsilo.spec.serving import AdapterSettings
from fedsilo_serving import metrics
from fedsilo_serving.answers import Reason, Refused, ServedModel
from fedsilo_serving.model.preprocessing import Prepared, Preprocessor
from fedsilo_serving.model.scoring import Scored, softmax
from fedsilo_serving.replica import Replica, Version
from fedsilo_serving.transport import bearer, body

log = logging.getLogger(__name__)

_AT_ONCE = 4
_READY_SECONDS = 1
_MAX_RESPONSE_BYTES = 16 * 2**20


class ThirdParty:
    """Only numbers are taken from the server, so no text of its own can reach a user."""

    def __init__(self, settings: AdapterSettings, session: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._session = session
        self._url = f"{settings.url.rstrip('/')}/v2/models/{settings.model}"
        if settings.version:
            self._url += f"/versions/{settings.version}"
        steps = settings.preprocessing
        size = {"input_size": (3, steps.size, steps.size)}
        self._preprocessor = Preprocessor(steps.model_dump(by_alias=False) | size)
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def problem(self) -> str | None:
        """Why the model is not ready."""
        patience = aiohttp.ClientTimeout(total=10)
        try:
            url = f"{self._url}/ready"
            async with self._session.get(url, timeout=patience, allow_redirects=False) as response:
                return None if response.status == HTTPStatus.OK else f"status {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return str(error) or "no answer"

    async def score(self, content: bytes) -> Scored:
        """One image to a call, since many servers' models take no more."""
        async with self._slots:
            image, request = await asyncio.to_thread(self._request, content)
            try:
                return Scored(self._probabilities(await self._infer(request)), image.box)
            except aiohttp.ClientError, TimeoutError:
                raise Refused(Reason.UNAVAILABLE) from None
            except ValueError as error:
                log.error("%s/infer: %s", self._url, error)
                raise Refused(Reason.FAILED) from None

    def _request(self, content: bytes) -> tuple[Prepared, bytes]:
        image = self._preprocessor.prepare(decode_image(content))
        tensor = {
            "name": self._settings.input,
            "datatype": "FP32",
            "shape": [1, *image.pixels.shape],
            "data": image.pixels.ravel().tolist(),
        }
        wanted = {"outputs": [{"name": self._settings.output}]} if self._settings.output else {}
        return image, json.dumps({"inputs": [tensor], **wanted}, separators=(",", ":")).encode()

    async def _infer(self, request: bytes) -> bytearray:
        async with self._session.post(
            f"{self._url}/infer",
            data=body(request),
            headers={"Content-Type": "application/json"},
            allow_redirects=False,
        ) as response:
            if response.status != HTTPStatus.OK:
                # Not its message, which may quote the pixels.
                raise ValueError(f"status {response.status}. Check input and preprocessing.size.")
            content = bytearray()
            async for piece in response.content.iter_any():
                content += piece
                if len(content) > _MAX_RESPONSE_BYTES:
                    raise ValueError("the response is too long. Set output.")
            return content

    def _probabilities(self, response: bytearray) -> NDArray[np.float64]:
        settings = self._settings
        try:
            outputs = json.loads(response)["outputs"]
            chosen = [output for output in outputs if settings.output in (None, output["name"])]
            numbers = np.array(chosen[0]["data"], np.float64).ravel()
        except LookupError, TypeError, ValueError, RecursionError:
            raise ValueError("the response has no such output of numbers. Check output.") from None
        if len(numbers) != len(settings.classes) or not np.isfinite(numbers).all():
            raise ValueError("the output is not one finite number for each class. Check classes.")
        are_shares = numbers.min() >= 0 and abs(numbers.sum() - 1) < 0.01
        if settings.output_kind == "logits":
            return softmax(numbers)
        if not are_shares:
            raise ValueError("the output does not add up to 1. Check outputKind.")
        return np.asarray(numbers / numbers.sum())


def read_server_token(path: Path) -> str:
    token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise FedsiloError(f"{path} must hold only the server's token, on one line and in UTF-8.")
    return token


async def serve(settings: AdapterSettings) -> None:
    replica = Replica(settings)
    metrics.serve_metrics(settings.metrics_port, "adapter")
    token = settings.server_token_file
    headers = bearer(read_server_token(token)) if token else {}
    served = ServedModel(
        version="/".join(filter(None, (settings.model, settings.version))),
        architecture="third party",
        classes=settings.classes,
    )
    async with aiohttp.ClientSession(headers=headers) as session, replica.listening():
        server = ThirdParty(settings, session)
        version = Version(served, server.score)
        known = None
        while True:
            problem = await server.problem()
            if problem and problem != known:
                log.warning("%s at %s is not ready: %s", served.version, settings.url, problem)
            known = problem
            replica.offer(None if problem else version)
            await asyncio.sleep(_READY_SECONDS)


def main() -> None:
    run_program("Serve a third party's model to the scheduler.", AdapterSettings, serve)
