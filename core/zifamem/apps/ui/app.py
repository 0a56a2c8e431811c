"""The review page as an ASGI app: mounted behind a product's login, or on loopback behind a token."""

import secrets
import socket
import webbrowser
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from zifamem.apps.ui import controls, conversations, memories, timeline, why
from zifamem.apps.ui.visit import CurrentVisit, Page, PageNumber, render
from zifamem.apps.ui.words import NOTICES, PROBLEMS
from zifamem.memory import ZifaMemory
from zifamem.records.errors import ConfigError, CopyRemainsError, InvalidInputError, StoreError

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'self'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_USERS_SHOWN = 100


def review_app(memory: ZifaMemory, *, current_user: Callable[[Request], Any]) -> FastAPI:
    """One user's page, to mount in your app.

    `current_user` gives a request's user id, or None if no one is signed in.
    """
    if not callable(current_user):
        raise ConfigError("current_user must be your function from a request to its user's id.")
    app = _build(memory, current_user, None)

    @app.get("/")
    def home(visit: CurrentVisit) -> Response:
        return memories.memories(visit)

    return app


def operator_app(memory: ZifaMemory, token: str) -> FastAPI:
    """Every user's page, for whoever holds the token."""
    app = _build(memory, None, token)

    @app.get("/")
    def users(request: Request, q: str = "", page: PageNumber = 0) -> Response:
        found = [user for user in memory.list_users() if q.lower() in user.lower()]
        return render(request, "users", found=Page(found, page, _USERS_SHOWN), q=q)

    return app


def serve(memory: ZifaMemory, port: int, *, open_browser: bool = False) -> None:
    token = secrets.token_urlsafe(24)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError):
        raise ConfigError(f"Cannot listen on port {port}. Choose another with --port.") from None
    link = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
    print(f"Open {link}\nPress Ctrl+C to stop.", flush=True)
    if open_browser:
        webbrowser.open(link)
    # No access log: a search is in its URL.
    uvicorn.Server(uvicorn.Config(operator_app(memory, token), access_log=False, log_level="warning")).run([listener])


def _build(memory: ZifaMemory, current_user: Callable[[Request], Any] | None, token: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.memory, app.state.current_user = memory, current_user
    for pages in (memories, conversations, timeline, why, controls):
        app.include_router(pages.router)
    style = files("zifamem.apps.ui").joinpath("templates/style.css").read_text(encoding="utf-8")

    @app.get("/style.css")
    async def stylesheet() -> Response:
        return Response(style, media_type="text/css")

    @app.middleware("http")
    async def guard(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        cookie = f"zifamem_token_{request.url.port}"  # cookies aren't kept apart by port
        offered = request.query_params.get("token") or request.cookies.get(cookie, "")
        if token and not secrets.compare_digest(offered.encode(), token.encode()):
            response = Response("Open the link that `zifamem ui` printed.", 401, media_type="text/plain")
        else:
            response = await call_next(request)
            if token:
                response.set_cookie(cookie, token, httponly=True, samesite="strict")
        response.headers.update(_HEADERS)
        return response

    for kind in (HTTPException, RequestValidationError, InvalidInputError, StoreError, CopyRemainsError):
        app.add_exception_handler(kind, _problem)
    return app


def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, CopyRemainsError):
        return render(request, "problem", 202, title="Almost done", message=NOTICES["copy remains"])
    status = 503 if isinstance(error, StoreError) else getattr(error, "status_code", 404)
    status = status if status in PROBLEMS else 404
    title = {401: "Please sign in", 403: "That page is out of date", 404: "Nothing here"}.get(
        status, "Please try again"
    )
    return render(request, "problem", status, title=title, message=PROBLEMS[status])
