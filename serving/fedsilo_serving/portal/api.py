"""The HTTP API, which docs/serving.md describes. Each handler has a signed-in user."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import web

from fedsilo.spec.portal import PortalOptions
from fedsilo_serving.portal.cases import Cases, Feedback, class_named, has_classes, same_images
from fedsilo_serving.portal.datasets import Datasets
from fedsilo_serving.portal.forms import Form, read_form, read_json
from fedsilo_serving.portal.metrics import FEEDBACK, NEW_ANSWERS
from fedsilo_serving.portal.pacing import Pacing
from fedsilo_serving.portal.pictures import preview
from fedsilo_serving.portal.refusals import Refusal, missing
from fedsilo_serving.portal.tables import ID_PATTERN, Case
from fedsilo_serving.portal.tokens import User
from fedsilo_serving.portal.tools import Tools
from fedsilo_serving.portal.views import Json, case_view, upload_view

ROOT = "/api/v1"
USER = web.RequestKey("user", User)


class Api:
    def __init__(
        self, options: PortalOptions, tools: Tools, cases: Cases, datasets: Datasets
    ) -> None:
        self.pacing = Pacing(options.limits.requests_per_minute)
        self._options = options
        self._tools = tools
        self._cases = cases
        self._datasets = datasets
        # An image may take 200 MB once it is decoded, and whoever waits should not hold a thread.
        self._decoding = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        case, uploads = f"/cases/{{case:{ID_PATTERN}}}", "/datasets/{tool}/uploads"
        handlers = (
            ("GET", "/me", self.me),
            ("GET", "/tools", self.list_tools),
            ("POST", "/tools/{tool}/cases", self.open_case),
            ("GET", "/cases", self.list_cases),
            ("GET", case, self.show_case),
            ("DELETE", case, self.remove_case),
            ("PUT", f"{case}/feedback", self.give_feedback),
            ("POST", f"{case}/answers", self.ask_again),
            ("PUT", f"{case}/images", self.keep_images),
            ("DELETE", f"{case}/images", self.drop_images),
            ("GET", f"{case}/images/{{position:[0-9]{{1,2}}}}", self.send_image),
            ("POST", "/previews", self.make_preview),
            ("GET", "/datasets", self.list_datasets),
            ("GET", uploads, self.list_uploads),
            ("POST", uploads, self.upload),
            ("DELETE", f"{uploads}/{{upload:{ID_PATTERN}}}", self.remove_upload),
        )
        return [web.route(method, ROOT + path, handler) for method, path, handler in handlers]

    async def me(self, request: web.Request) -> web.Response:
        user, options = request[USER], self._options
        return web.json_response(
            {
                "user": user.name,
                "curator": user.is_curator,
                "keepDays": options.keep_days,
                "limits": options.limits.model_dump(),
            }
        )

    async def list_tools(self, _: web.Request) -> web.Response:
        return web.json_response({"items": list(map(self._tools.view, self._tools.listed))})

    async def open_case(self, request: web.Request) -> web.Response:
        tool, owner = self._tool(request), request[USER].name
        async with self._form(request) as form:
            answer = await self._tools.ask(tool, form.images)
            case = await asyncio.to_thread(self._cases.open, owner, tool, form.images, answer)
        return web.json_response(case_view(case), status=HTTPStatus.CREATED)

    async def list_cases(self, request: web.Request) -> web.Response:
        before = request.query.get("before")
        if before and not (before.isascii() and before.isalnum()):
            raise missing("case")
        cases = await asyncio.to_thread(self._cases.page, request[USER].name, before)
        return web.json_response({"items": [case_view(case, in_full=False) for case in cases]})

    async def show_case(self, request: web.Request) -> web.Response:
        return web.json_response(case_view(await self._case(request)))

    async def remove_case(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._cases.remove, await self._case(request))
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def give_feedback(self, request: web.Request) -> web.Response:
        case, feedback = await self._case(request), await read_json(request, Feedback)
        case = await asyncio.to_thread(self._cases.give_feedback, case, feedback)
        FEEDBACK.labels(case.tool, "wrong" if feedback.wrong else "right").inc()
        return web.json_response(case_view(case))

    async def ask_again(self, request: web.Request) -> web.Response:
        case = await self._case(request)
        model = self._tools.settled_model(case.tool)
        if not has_classes(case, model.classes):
            problem = "The tool now has other classes than this case had. Make a new case."
            raise Refusal(HTTPStatus.CONFLICT, problem)
        async with self._form(request) as form:
            images = await asyncio.to_thread(same_images, case, form.images)
            if model.version != case.answers[-1].version:
                answer = await self._tools.ask(case.tool, images, model.version)
                case = await asyncio.to_thread(self._cases.add_answer, case, answer)
                NEW_ANSWERS.labels(case.tool).inc()
        return web.json_response(case_view(case))

    async def keep_images(self, request: web.Request) -> web.Response:
        case = await self._case(request)
        async with self._form(request) as form, self._decoding:
            case = await asyncio.to_thread(self._cases.keep_images, case, form.images)
        return web.json_response(case_view(case))

    async def drop_images(self, request: web.Request) -> web.Response:
        case = await asyncio.to_thread(self._cases.drop_images, await self._case(request))
        return web.json_response(case_view(case))

    async def send_image(self, request: web.Request) -> web.FileResponse:
        case, position = await self._case(request), int(request.match_info["position"])
        if position >= len(case.images):
            raise missing("kept image")
        return web.FileResponse(self._datasets.path(case.images[position]))

    async def make_preview(self, request: web.Request) -> web.Response:
        async with self._form(request) as form, self._decoding:
            jpeg = await asyncio.to_thread(preview, form.images[0])
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def list_datasets(self, _: web.Request) -> web.Response:
        def view(name: str) -> Json:
            model, counts = self._tools.models.get(name), self._datasets.class_counts.get(name, {})
            classes = dict.fromkeys(model.classes if model else [], 0) | counts
            return {"name": name, "images": sum(classes.values()), "classes": classes}

        return web.json_response({"items": list(map(view, self._tools.listed))})

    async def list_uploads(self, request: web.Request) -> web.Response:
        dataset, owner = self._tool(request), request[USER].name
        uploads = await asyncio.to_thread(self._datasets.uploads, dataset, owner)
        return web.json_response({"items": list(map(upload_view, uploads))})

    async def upload(self, request: web.Request) -> web.Response:
        dataset, user = self._tool(request), request[USER]
        if not user.is_curator:
            raise Refusal(HTTPStatus.FORBIDDEN, "Only curators may upload labelled images.")
        classes = self._tools.model(dataset).classes
        async with self._form(request, ("label", "patient")) as form, self._decoding:
            label = class_named(form.words.get("label", ""), classes)
            patient = form.words.get("patient", "")
            upload = await asyncio.to_thread(
                self._datasets.upload, dataset, user.name, form.images, label, patient
            )
        return web.json_response(upload_view(upload), status=HTTPStatus.CREATED)

    async def remove_upload(self, request: web.Request) -> web.Response:
        dataset, upload = self._tool(request), request.match_info["upload"]
        await asyncio.to_thread(self._datasets.remove_upload, dataset, request[USER].name, upload)
        return web.Response(status=HTTPStatus.NO_CONTENT)

    def _tool(self, request: web.Request) -> str:
        return self._tools.require(request.match_info["tool"])

    async def _case(self, request: web.Request) -> Case:
        owner, case_id = request[USER].name, request.match_info["case"]
        return await asyncio.to_thread(self._cases.find, owner, case_id)

    @asynccontextmanager
    async def _form(self, request: web.Request, words: Collection[str] = ()) -> AsyncIterator[Form]:
        with self.pacing.uploading(request[USER].name):
            yield await read_form(request, self._options.limits, words)
