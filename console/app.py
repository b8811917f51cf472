"""The console's routes: the page's files, and the JSON interface that docs/console.md describes."""

import io
import json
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
from wakeline.console.guard import Guard
from wakeline.console.live import Live
from wakeline.console.requests import Choice, LiveQuery, PassageQuery, RecordQuery, Review, TimelineQuery, read
from wakeline.console.sound import audible, clip_path
from wakeline.jobs.exports.training import write_training
from wakeline.nodes.store import Fields, Store
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.status import running_graphs

STATIC = Path(__file__).with_name("static")
LARGEST_BODY_BYTES = 32 << 10
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


def make_app(folder: Path, live: Live, token: str | None = None) -> Starlette:
    """The console on the store in `folder`, which a run may have yet to make."""

    def on_store(answer: Callable[[Store, Request], Fields | Response]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            with Store(folder) as store:
                found = answer(store, request)
            return found if isinstance(found, Response) else _json(found)

        return endpoint

    def run() -> tuple[str, Fields | None]:
        others = running_graphs(folder) if live.state == "none" else []
        return ("elsewhere", others[-1]) if others else (live.state, live.health)

    def now(request: Request) -> Response:
        asked = read(LiveQuery, request.query_params)
        try:
            with Store(folder) as store:
                stored = views.under_way(store)
        except InputError:
            if live.state not in ("starting", "running"):
                raise
            stored = {"passages": [], "contacts": [], "latest": []}
        return _json({"state": run()[0]} | live.view(asked.after, asked.offset, asked.limit) | stored)

    def health(request: Request) -> Response:
        state, figures = run()
        return _json({"store": folder.absolute().name, "temporary": live.temporary, "state": state, "run": figures})

    async def put_review(request: Request) -> Response:
        review = read(Review, await _body(request), "review")
        return await run_in_threadpool(on_store(lambda store, _: _review(store, request, review)), request)

    # Only these names are ever opened, so no request can name another file.
    files = {f"/{path.relative_to(STATIC)}": path for path in STATIC.rglob("*") if path.is_file()}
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
        Route("/api/passages/{id:path}", on_store(lambda store, request: views.detail(store, _found(store, request)))),
        Route("/api/records/{type}", on_store(_records)),
        Route("/api/reviews.zip", on_store(_training)),
        Route("/report", on_store(_report)),
        *(Route(name, lambda request: FileResponse(files[request.scope["path"]])) for name in files),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Guard, token=token)],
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
    body = b""
    async for part in request.stream():
        body += part
        if len(body) > LARGEST_BODY_BYTES:
            raise HTTPException(413, f"a review holds at most {LARGEST_BODY_BYTES >> 10} KiB")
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
    return views.summary(store, read(Choice, request.query_params).where())


def _timeline(store: Store, request: Request) -> Fields:
    asked = read(TimelineQuery, request.query_params)
    return views.timeline(store, asked.where(), asked.offset, asked.limit)


def _passages(store: Store, request: Request) -> Fields:
    asked = read(PassageQuery, request.query_params)
    where = asked.where()
    items = store.passages(where, sort=asked.sort, descending=asked.descending, limit=asked.limit, offset=asked.offset)
    return {"total": store.count(where), "offset": asked.offset, "limit": asked.limit, "items": list(items)}


def _records(store: Store, request: Request) -> Fields:
    asked, kind = read(RecordQuery, request.query_params), request.path_params["type"]
    sql = "SELECT count(*) FROM records WHERE type = ? AND time >= ? AND time < ?"
    (total,) = next(store.query(sql, [kind, asked.since, asked.until]))
    items = store.records(kind, descending=True, **asked.model_dump())
    return {"total": total, "offset": asked.offset, "limit": asked.limit, "items": list(items)}


def _review(store: Store, request: Request, review: Review | None = None) -> Fields:
    passage = _found(store, request)
    if review is None:
        store.review(passage["id"], None)
    else:
        # What was confirmed is written down, since a passage under way may yet be read another way.
        values = passage if review.verdict == "confirmed" else review.model_dump()
        propeller = {name: values[name] for name in ("shaft_hz", "blades")}
        store.review(passage["id"], review.verdict, vessel=review.vessel or None, note=review.note or None, **propeller)
    return _found(store, request)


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

    where = read(Choice, request.query_params).where()
    return HTMLResponse(render(store, where), headers={"Content-Security-Policy": REPORT_POLICY})
