"""The station's requests, from which FastAPI also makes the OpenAPI description."""

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi import Path as InPath
from fastapi.responses import FileResponse, JSONResponse, Response, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, StringConstraints
from starlette.requests import ClientDisconnect

from texgauge import __version__
from texgauge.core.types import Row
from texgauge.io.tables import Csv
from texgauge.station.line import Product, Station
from texgauge.station.log import now, timestamp
from texgauge.station.teaching import Teaching
from texgauge.station.work import Judged

#: An upload must be complete within this many seconds.
UPLOAD_SECONDS = 60
#: All uploads that are under way or waiting may together hold this many of the largest size.
_BODIES = 16
_FOUND, _MAX_NAME = 50, 200
_PAGE = Path(__file__).with_name("page")
_TABLES = {
    "log": (
        "id checked_at product part verdict reason message score threshold defects tolerances "
        "image_sha256 reference_sha256 source version overruled_to overruled_by overruled_at "
        "overruled_why"
    ),
    "overrules": "id verdict_id at verdict who why",
    "events": "id at product kind message who reference_sha256",
}

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
_Id = Annotated[int, InPath(ge=1, lt=2**63)]


class Defect(BaseModel):
    """The box is in pixels from the top left."""

    kind: str
    x: int
    y: int
    width: int
    height: int
    area: int
    length: float
    area_mm2: float | None
    length_mm: float | None
    delta_e: float
    delta_e00: float
    score: float


class Answer(BaseModel):
    """Let a part go on only if `verdict` is `pass`. `id` is null if it could not be logged."""

    id: int | None
    verdict: Literal["pass", "fail", "not_inspected"]
    reason: str | None
    message: str | None
    score: float | None
    threshold: float | None
    defects: list[Defect]
    product: str
    part: str | None
    checked_at: str
    image_sha256: str | None
    reference_sha256: str


class Overrule(BaseModel):
    verdict: Literal["pass", "fail"]
    who: _Text
    why: _Text


class Switch(BaseModel):
    reference_sha256: _Text
    who: _Text


class Intake:
    """Receives parts and has them checked, within the limits. Only the event loop counts."""

    def __init__(self, station: Station) -> None:
        self._station, self._parts, self._bytes = station, 0, 0
        self._room = station.jobs + station.limits.max_waiting
        self.threads = ThreadPoolExecutor(self._room)

    async def answer(self, request: Request, product: Product, part: str | None) -> Response:
        chunks: list[bytes] = []
        try:
            status, refused = await self._receive(request, chunks)
            if not refused and not self._station.is_warm:
                status, refused = 503, Judged.refused("starting", "the station is warming up")
            elif not refused and self._parts >= self._room:
                status, refused = (
                    503,
                    Judged.refused("busy", "too many parts are waiting; see --max-waiting"),
                )
            if refused:
                row = await asyncio.to_thread(self._station.record, product, part, refused)
            else:
                row = await self._checked(product, part, b"".join(chunks))
        except OSError as error:
            status, row = (
                503,
                Judged.refused("error", str(error)).cells | {"defects": [], "checked_at": now()},
            )
            row |= {"product": product.name, "part": part, "reference_sha256": product.setup.sha256}
        finally:
            self._bytes -= sum(map(len, chunks))
        return JSONResponse({name: row.get(name) for name in Answer.model_fields}, status)

    async def _receive(self, request: Request, chunks: list[bytes]) -> tuple[int, Judged | None]:
        """Fill `chunks`. Return the status, and any refusal."""
        limits, size = self._station.limits, 0
        if int(request.headers.get("content-length", 0)) > limits.body:
            return 413, Judged.refused("too_large", limits.too_large)
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    size, self._bytes = size + len(chunk), self._bytes + len(chunk)
                    if size > limits.body:
                        return 413, Judged.refused("too_large", limits.too_large)
                    if self._bytes > _BODIES * limits.body:
                        return 503, Judged.refused("busy", "too many large images are on their way")
        except (TimeoutError, ClientDisconnect):
            return 408, Judged.refused("missed", "its image did not arrive whole")
        return 200, None

    async def _checked(self, product: Product, part: str | None, image: bytes) -> Row:
        def check() -> Row:
            return self._station.record(product, part, self._station.judge(product, image), image)

        self._parts += 1
        try:
            return await asyncio.wrap_future(self.threads.submit(check))
        finally:
            self._parts -= 1


def application(station: Station, intake: Intake, teachings: Mapping[str, Teaching]) -> FastAPI:
    app = FastAPI(title="texgauge station", version=__version__, docs_url=None, redoc_url=None)
    app.mount("/page", StaticFiles(directory=_PAGE))

    def product_named(name: str | None) -> Product:
        if name is None and len(station.products) == 1:
            (name,) = station.products
        if name is None or name not in station.products:
            raise HTTPException(404, f"Name the product as one of: {', '.join(station.products)}.")
        return station.products[name]

    def verdict_of(number: int) -> Row:
        if not (rows := station.log.verdicts("v.id = ?", number)):
            raise HTTPException(404, "There is no such verdict.")
        return rows[0]

    @app.exception_handler(ValueError)
    @app.exception_handler(OSError)
    def refused(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 503 if isinstance(error, OSError) else 409)

    image = {
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    }
    failures = {408: "The upload broke off", 413: "Too large", 503: "Busy, starting, or not logged"}

    @app.post(
        "/check",
        response_model=Answer,
        openapi_extra={
            "requestBody": image | {"required": True},
            "parameters": [
                {"name": name, "in": "query", "schema": {"type": "string", "maxLength": _MAX_NAME}}
                for name in ("product", "part")
            ],
        },
        responses={
            404: {"description": "No such product"},
            **{code: {"description": text, "model": Answer} for code, text in failures.items()},
        },
    )
    async def check(request: Request) -> Response:
        """Judge the image file in the body. The verdict is on the disk before it is sent."""
        # FastAPI's own reading of parameters would add to every part's time.
        product, part = map(request.query_params.get, ("product", "part"))
        if len(part or "") > _MAX_NAME:
            raise HTTPException(422, f"A part's name may have {_MAX_NAME} characters.")
        return await intake.answer(request, product_named(product), part)

    @app.get("/health", responses={503: {"description": "It cannot check parts now"}})
    def health() -> Response:
        """Say whether it is ready to check."""
        trouble = station.trouble
        references = {name: own.setup.sha256 for name, own in station.products.items()}
        state = {"ready": not trouble, "message": trouble or station.folder_trouble}
        return JSONResponse(
            state | {"products": references, "version": __version__}, 503 if trouble else 200
        )

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @app.get("/state")
    def state(product: str | None = None) -> Response:
        """Give all that the live page shows; by default of the first product."""
        own = product_named(product or next(iter(station.products)))
        return JSONResponse(station.state(own) | {"teaching": teachings[own.name].proposal})

    @app.get("/verdicts")
    def verdicts(
        product: str | None = None,
        part: Annotated[str | None, Query(description="Its name, or the start of that")] = None,
        since: datetime | None = None,
        until: datetime | None = None,
        before: Annotated[int | None, Query(ge=1, lt=2**63, description="An id")] = None,
    ) -> Response:
        """Find the latest 50 verdicts that fit. A time without a zone is in UTC."""
        conditions = {
            "+product = ?": product,
            "part >= ?": part or None,
            "part < ?": f"{part}\U0010ffff" if part else None,
            "checked_at >= ?": since and timestamp(since),
            "checked_at <= ?": until and timestamp(until),
            "id < ?": before,
        }
        return JSONResponse(station.log.search(conditions, _FOUND))

    @app.get("/verdicts/{id}/picture", response_class=Response)
    async def picture(id: _Id) -> Response:
        """Show the part as a JPEG, with its defects outlined."""
        if not (data := await asyncio.wrap_future(station.painting.submit(station.picture, id))):
            raise HTTPException(404, "Its picture was not kept.")
        return Response(data, media_type="image/jpeg")

    @app.get("/verdicts/{id}/image", response_class=Response)
    def original(id: _Id) -> Response:
        """Give the file as it was received."""
        for row in station.log.rows("SELECT image FROM pictures WHERE verdict_id = ?", id):
            return Response(row["image"], media_type="application/octet-stream")
        raise HTTPException(404, "Its picture was not kept.")

    @app.post("/verdicts/{id}/overrule")
    def overrule(id: _Id, decision: Overrule) -> Response:
        """Record an operator's own verdict beside the station's."""
        station.log.overrule(verdict_of(id)["id"], decision.verdict, decision.who, decision.why)
        return JSONResponse(verdict_of(id))

    @app.post("/teach", status_code=202)
    def teach(product: str | None = None) -> dict[str, Any]:
        """Begin to learn from the overruled parts. `/state` then shows the proposal."""
        (teaching := teachings[product_named(product).name]).start()
        return teaching.proposal

    @app.post("/switch", status_code=204)
    def switch(wanted: Switch, product: str | None = None) -> None:
        """Use the proposed reference, which is named by its hash."""
        teachings[product_named(product).name].accept(wanted.reference_sha256, wanted.who)

    @app.post("/undo", status_code=204)
    def undo(unwanted: Switch, product: str | None = None) -> None:
        """Go back from the reference in use, which is named by its hash, to the one before."""
        teachings[product_named(product).name].undo(unwanted.reference_sha256, unwanted.who)

    @app.get("/references/{sha256}", response_class=Response)
    def reference(sha256: str) -> Response:
        """Give the file of any reference that was used, for `texgauge check`."""
        for row in station.log.rows("SELECT data FROM reference_files WHERE sha256 = ?", sha256):
            return Response(row["data"], media_type="application/zip")
        raise HTTPException(404, "There is no such reference.")

    for name in _TABLES:
        app.get(f"/{name}.csv", name=f"{name} as CSV", response_class=Response)(
            _export(station, name)
        )
    return app


def _export(station: Station, name: str) -> Callable[[], Response]:
    table = Csv(dict.fromkeys(_TABLES[name].split(), str))

    def lines() -> Iterator[bytes]:
        yield table.header
        for rows in station.log.batches("verdicts" if name == "log" else name):
            yield table.encode(
                {n: json.dumps(x) if isinstance(x, list | dict) else x for n, x in row.items()}
                for row in rows
            )

    return lambda: StreamingResponse(lines(), media_type="text/csv")
