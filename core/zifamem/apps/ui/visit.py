"""One request: whose memory it is for, and how its page is rendered."""

import hashlib
import hmac
import inspect
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cache, cached_property
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import quote, unquote, urlencode

from fastapi import Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from zifamem.apps.ui.words import CATEGORIES, NOTICES, SPEAKERS, field_of
from zifamem.memory import ZifaMemory
from zifamem.privacy.review import Review
from zifamem.records.inputs import check_id
from zifamem.records.kinds import Kind
from zifamem.records.memories import MemoryRecord
from zifamem.text.secrets import conceal

_FORM_COOKIE, _NOTICE_COOKIE = "zifamem_form", "zifamem_notice"
_OUR_PATH = re.compile(r"/[a-z]+(?:/\d+)?(?:\?[\w%=&+.~-]*)?")
_Item = TypeVar("_Item")

PageNumber = Annotated[int, Query(ge=0, le=10**6)]


class Page(Generic[_Item]):
    """One page of a list. A number past the end, as after hiding the last item, gives the last page."""

    def __init__(self, items: Sequence[_Item], number: int, size: int = 30) -> None:
        self.total, self.number = len(items), max(0, min(number, (len(items) - 1) // size))
        self.start = self.number * size
        self.items = items[self.start : self.start + size]
        self.has_more = self.start + size < self.total


@dataclass(frozen=True)
class Visit:
    request: Request
    memory: ZifaMemory
    user_id: str
    agent_id: str
    agents: list[str]

    @property
    def ids(self) -> dict[str, Any]:
        return {"user_id": self.user_id, "agent_id": self.agent_id}

    @property
    def review(self) -> Review:
        return self.memory.review(**self.ids)

    @cached_property
    def zone(self) -> tzinfo:
        return self.review.zone()

    @property
    def scope(self) -> dict[str, str]:
        """The query parameters that every link keeps."""
        return {**({} if self.request.app.state.current_user else {"user": self.user_id}), "agent": self.agent_id}

    @property
    def place(self) -> str:
        """This list and the place in it, for a later page to come back to."""
        kept = {
            name: value
            for name, value in self.request.query_params.items()
            if name in ("q", "category", "show", "page")
        }
        path = self.request.url.path.removeprefix(root_of(self.request)).rstrip("/") or "/memories"
        return f"{path}?{urlencode(kept)}"

    @property
    def back(self) -> str:
        asked = self.request.query_params.get("back", "")
        return asked if _OUR_PATH.fullmatch(asked) else ""

    def url(self, path: str, **query: Any) -> str:
        path, _, kept = path.partition("?")
        given = urlencode(self.scope | {key: value for key, value in query.items() if value})
        return f"{root_of(self.request)}{path}?{'&'.join(filter(None, [kept, given]))}"

    def said_url(self, turn: int, agent_id: str = "") -> str:
        return self.url(f"/said/{turn}", agent=agent_id)

    def day(self, at: datetime) -> str:
        local = at.astimezone(self.zone)
        return f"{local.day} {local:%b %Y}"

    def time(self, at: datetime) -> str:
        return f"{at.astimezone(self.zone):%H:%M}"

    def page(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        identity = self.memory.list_memories(**self.ids, category="user_identity")
        name = next((memory.value for memory in reversed(identity) if memory.kind == Kind.NAME), "")
        consent = self.memory.get_consent(self.user_id)
        return render(self.request, template, status, self.user_id, visit=self, name=name, consent=consent, **values)

    def done(self, path: str, notice: str, **query: Any) -> RedirectResponse:
        """The notice goes in a cookie that is shown once, so no link or reload can make the page say it."""
        response = RedirectResponse(self.url(path, **query), 303)
        response.set_cookie(
            _NOTICE_COOKIE, f"{version_of(self.user_id)}{quote(notice)}", 60, httponly=True, samesite="lax"
        )
        return response

    def own(self, memory_id: str) -> MemoryRecord:
        if record := self.memory.get_memory(memory_id, user_id=self.user_id):
            return record
        raise HTTPException(404)


def version_of(*shown: object) -> str:
    """Goes into a form, so that one sent from an outdated page can be told."""
    return hashlib.sha256(ascii(shown).encode()).hexdigest()[:16]


async def _visit(request: Request) -> Visit:
    state, asked = request.app.state, request.query_params.get("user")
    user: Any = asked
    if state.current_user:
        user = await run_in_threadpool(state.current_user, request)
        user = await user if inspect.isawaitable(user) else user
        if user is None:
            raise HTTPException(401)
    if user in (None, ""):
        raise HTTPException(404)
    user = check_id(user, "user_id")
    if asked not in (None, user):
        raise HTTPException(404)
    if request.method == "POST":
        await _check_form(request, user)
    agents = (await state.memory.alist_users(user_id=user)).get(user, ["default"])
    agent = request.query_params.get("agent", "")
    return Visit(request, state.memory, user, agent if agent in agents else agents[0], agents)


CurrentVisit = Annotated[Visit, Depends(_visit)]


def _form_token(secret: str, user_id: str) -> str:
    """Another site can't read the cookie's secret, and a page that was opened for one user can't act for the next."""
    return hmac.new(secret.encode(), user_id.encode(), "sha256").hexdigest()


async def _check_form(request: Request, user_id: str) -> None:
    sent, secret = str((await request.form()).get("form_token", "")), request.cookies.get(_FORM_COOKIE, "")
    foreign = request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none")
    if foreign or not secret or not secrets.compare_digest(sent.encode(), _form_token(secret, user_id).encode()):
        raise HTTPException(403)


def root_of(request: Request) -> str:
    return str(request.scope.get("root_path", "")).rstrip("/")


def render(request: Request, template: str, status: int = 200, user_id: str = "", **values: Any) -> HTMLResponse:
    secret, notice = (
        request.cookies.get(_FORM_COOKIE) or secrets.token_urlsafe(24),
        request.cookies.get(_NOTICE_COOKIE, ""),
    )
    shared = {
        "root": root_of(request),
        "form_token": _form_token(secret, user_id),
        "notice": NOTICES.get(unquote(notice.removeprefix(version_of(user_id)))),
        "problem": "",
        "visit": None,
    }
    page = _templates().get_template(f"{template}.html").render(shared | values, here=template)
    response = HTMLResponse(page, status)
    response.set_cookie(_FORM_COOKIE, secret, httponly=True, samesite="lax", secure=request.url.scheme == "https")
    if notice:
        response.delete_cookie(_NOTICE_COOKIE)
    return response


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("zifamem.apps.ui"), autoescape=True, undefined=StrictUndefined, auto_reload=False
    )
    environment.filters |= {"concealed": conceal, "field": field_of}
    environment.globals.update(categories=CATEGORIES, speakers=SPEAKERS, version_of=version_of)
    return environment
