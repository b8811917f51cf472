"""The console's routes: the page's files, and the JSON interface that docs/console.md describes."""

import io
import json
import mimetypes
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from wakeline.console import views
from wakeline.console.chart import chart, coast
from wakeline.console.guard import Guard
from wakeline.console.live import Live
from wakeline.console.queries import (
    FilterQuery,
    LiveQuery,
    PassageQuery,
    RecordQuery,
    Review,
    ReviewRemoval,
    SoundscapeQuery,
    TimelineQuery,
    limited_body,
    read,
)
from wakeline.console.sound import audible, clip_path
from wakeline.console.soundscape import spectrogram_view, statistics_view
from wakeline.console.tiles import named_tiles
from wakeline.console.timeline import timeline
from wakeline.jobs.exports.training import write_training
from wakeline.nodes.store import Fields, Store
from wakeline.nodes.store.reviews import StaleReviewError
from wakeline.nodes.store.station import station
from wakeline.pipeline.errors import InputError

STATIC = Path(__file__).with_name("static")
LARGEST_BODY_BYTES = 32 << 10
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


def make_app(folder: Path, live: Live, token: str | None = None) -> Starlette:
    """The console on the store in `folder`, which a run may have yet to make."""
    tiles = named_tiles()
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which no browser runs as a module

    def on_store(answer: Callable[[Store, Request], Fields | Response]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            with Store(folder) as store:
                found = answer(store, request)
            return found if isinstance(found, Response) else _json(found)

        return endpoint

    def on_passage(view: Callable[[Store, Fields], Fields]) -> Callable[[Request], Response]:
        return on_store(lambda store, request: view(store, _found(store, request)))

    def state() -> Fields:
        """The store's account of its station, as this console's own run or as another command's."""
        found = station(folder)
        if live.run_pid is None:
            if found["state"] == "ended":
                return found | {"state": "none", "run": None}
            return found | {"state": "elsewhere"} if found["state"] == "running" else found
        own = found["run"] and found["run"]["pid"] == live.run_pid
        return found if own else {"state": "starting", "run": None, "troubles": []}

    def now(request: Request) -> Response:
        asked, found = read(LiveQuery, request.query_params), state()
        try:
            with Store(folder) as store:
                stored = views.under_way(store)
        except InputError:
            if found["state"] not in ("starting", "running"):
                raise
            stored = {"passages": [], "contacts": [], "latest": []}
        of_station = {"state": found["state"], "troubles": found["troubles"]}
        return _json(of_station | live.view(asked.after, asked.offset, asked.limit) | stored)

    def health(request: Request) -> Response:
        return _json({"store": folder.absolute().name, "temporary": live.temporary} | state())

    async def put_review(request: Request) -> Response:
        review = read(Review, await _body(request), "review")
        return await run_in_threadpool(on_store(lambda store, _: _review(store, request, review)), request)

    # Only these names are ever opened, so no request can name another file.
    files = {f"/{path.relative_to(STATIC).as_posix()}": path for path in STATIC.rglob("*") if path.is_file()}
    files["/"] = files.pop("/index.html")
    routes = [
        Route("/api/live", now),
        Route("/api/health", health),
        Route("/api/summary", on_store(_summary)),
        Route("/api/timeline", on_store(_timeline)),
        Route("/api/passages", on_store(_passages)),
        Route("/api/passages/{id:path}/review", put_review, methods=["PUT"]),
        Route("/api/passages/{id:path}/review", on_store(_review), methods=["DELETE"]),
        Route("/api/passages/{id:path}/audio", on_store(_audio)),
        Route("/api/passages/{id:path}/neighbours", on_store(_neighbours)),
        Route("/api/passages/{id:path}/pictures", on_passage(views.pictures)),
        Route("/api/passages/{id:path}", on_passage(views.detail)),
        Route("/api/soundscape", on_store(_soundscape)),
        Route("/api/soundscape/statistics", on_store(_soundscape_statistics)),
        Route("/api/chart", on_store(chart)),
        Route("/api/chart/coast", on_store(coast)),
        Route("/api/chart/tiles", lambda request: _json(tiles._asdict() if tiles else {})),
        Route("/api/contacts/{id}", on_store(_contact)),
        Route("/api/records/{type}", on_store(_records)),
        Route("/api/reviews.zip", on_store(_training)),
        Route("/report", on_store(_report)),
        *(Route(name, lambda request: FileResponse(files[request.scope["path"]])) for name in files),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Guard, token=token, tiles=tiles)],
        exception_handlers={HTTPException: _error, InputError: _error, ClientDisconnect: _error},
    )
    app.router.redirect_slashes = False
    return app


def _json(value: Any, status: int = 200) -> Response:
    # As ASCII, since a file's name may hold bytes that are no text.
    return Response(json.dumps(value, allow_nan=False), status, media_type="application/json")


def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    return _json({"error": str(error)}, 503)


async def _body(request: Request) -> dict[str, Any]:
    body = await limited_body(request, LARGEST_BODY_BYTES)
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise HTTPException(400, 'a review is a JSON object, such as {"verdict": "confirmed"}')
    return value


def _found(store: Store, request: Request) -> Fields:
    passage = store.passage(request.path_params["id"])
    if passage is None:
        raise HTTPException(404, "this store has no such passage")
    return passage


def _summary(store: Store, request: Request) -> Fields:
    return views.summary(store, read(FilterQuery, request.query_params).where())


def _timeline(store: Store, request: Request) -> Fields:
    asked = read(TimelineQuery, request.query_params)
    return timeline(store, asked.where(), asked.offset, asked.limit, asked.zone)


def _soundscape(store: Store, request: Request) -> Fields:
    asked = read(SoundscapeQuery, request.query_params)
    return spectrogram_view(store, asked.where(), asked.calibrated)


def _soundscape_statistics(store: Store, request: Request) -> Fields:
    asked = read(SoundscapeQuery, request.query_params)
    return statistics_view(store, asked.where(), asked.calibrated)


def _passages(store: Store, request: Request) -> Fields:
    asked = read(PassageQuery, request.query_params)
    where = asked.where()
    items = store.passages(where, sort=asked.sort, descending=asked.descending, limit=asked.limit, offset=asked.offset)
    return {"total": store.count(where), "offset": asked.offset, "limit": asked.limit, "items": list(items)}


def _records(store: Store, request: Request) -> Fields:
    asked, kind = read(RecordQuery, request.query_params), request.path_params["type"]
    sql = "SELECT count(*) FROM records WHERE type = ? AND time >= ? AND time < ?"
    (total,) = next(store.query(sql, [kind, asked.since, asked.until]))
    items = [views.with_rivals(store, one) for one in store.records(kind, descending=True, **asked.model_dump())]
    return {"total": total, "offset": asked.offset, "limit": asked.limit, "items": items}


def _review(store: Store, request: Request, review: Review | None = None) -> Fields | Response:
    passage = _found(store, request)
    removal = {"verdict": None, "replaces": read(ReviewRemoval, request.query_params).replaces}
    try:
        store.review(passage["id"], **(review.of(passage) if review else removal))
    except StaleReviewError as error:
        return _json({"error": str(error), "review": _found(store, request)["review"]}, 409)
    return _found(store, request)


def _neighbours(store: Store, request: Request) -> Fields:
    asked = read(PassageQuery, request.query_params)
    return store.neighbours(_found(store, request)["id"], asked.where(), sort=asked.sort, descending=asked.descending)


def _contact(store: Store, request: Request) -> Fields:
    contact = views.contact(store, request.path_params["id"])
    if contact is None:
        raise HTTPException(404, "this store has no such contact")
    return views.with_rivals(store, contact)


def _audio(store: Store, request: Request) -> Response:
    path = clip_path(store.folder, _found(store, request))
    if path is None:
        raise HTTPException(404, "the store has no clip of this passage")
    return Response(audible(path), media_type="audio/wav")


def _training(store: Store, request: Request) -> Response:
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in write_training(store, Path(folder)):
            archive.write(path, path.name)
    headers = {"Content-Disposition": 'attachment; filename="reviews.zip"'}
    return Response(packed.getvalue(), headers=headers, media_type="application/zip")


def _report(store: Store, request: Request) -> Response:
    from wakeline.console.report import render

    asked = read(FilterQuery, request.query_params)
    return HTMLResponse(
        render(store, asked.where(), zone=asked.zone), headers={"Content-Security-Policy": REPORT_POLICY}
    )
