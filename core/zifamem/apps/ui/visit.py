"""One request: whose memory it is for, and how its page is rendered."""

import inspect
import secrets
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from zifamem.apps.ui.words import CATEGORIES, NOTICES, SIGNALS, day, second_person
from zifamem.memory import ZifaMemory
from zifamem.records.inputs import check_id
from zifamem.records.memories import MemoryRecord
from zifamem.text.secrets import conceal

FORM_COOKIE = "zifamem_form"


@dataclass(frozen=True, slots=True)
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
    def scope(self) -> dict[str, str]:
        """The query parameters that every link keeps."""
        return {**({} if self.request.app.state.current_user else {"user": self.user_id}), "agent": self.agent_id}

    def url(self, path: str, **query: Any) -> str:
        given = {key: value for key, value in query.items() if value}
        return f"{root_of(self.request)}{path}?{urlencode(self.scope | given)}"

    def page(self, template: str, **values: Any) -> HTMLResponse:
        return render(self.request, template, visit=self, consent=self.memory.get_consent(self.user_id), **values)

    def done(self, path: str, notice: str) -> RedirectResponse:
        return RedirectResponse(self.url(path, done=notice), 303)

    def own(self, memory_id: str) -> MemoryRecord:
        if record := self.memory.get_memory(memory_id, user_id=self.user_id):
            return record
        raise HTTPException(404)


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
        await _check_form(request)
    agents = (await state.memory.alist_users(user_id=user)).get(user, ["default"])
    agent = request.query_params.get("agent", "")
    return Visit(request, state.memory, user, agent if agent in agents else agents[0], agents)


CurrentVisit = Annotated[Visit, Depends(_visit)]


async def _check_form(request: Request) -> None:
    """Another site can make a browser post here, but can't read the cookie that our own forms repeat."""
    sent, kept = str((await request.form()).get("form_token", "")), request.cookies.get(FORM_COOKIE, "")
    foreign = request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none")
    if foreign or not kept or not secrets.compare_digest(sent.encode(), kept.encode()):
        raise HTTPException(403)


def root_of(request: Request) -> str:
    return str(request.scope.get("root_path", "")).rstrip("/")


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    token = request.cookies.get(FORM_COOKIE) or secrets.token_urlsafe(24)
    shared = {
        "root": root_of(request),
        "form_token": token,
        "notice": NOTICES.get(request.query_params.get("done", "")),
        "visit": None,
    }
    response = HTMLResponse(
        _templates().get_template(f"{template}.html").render(shared | values, here=template), status
    )
    response.set_cookie(FORM_COOKIE, token, httponly=True, samesite="lax", secure=request.url.scheme == "https")
    return response


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("zifamem.apps.ui"), autoescape=True, undefined=StrictUndefined, auto_reload=False
    )
    environment.filters |= {"day": day, "you": second_person, "concealed": conceal}
    environment.globals.update(categories=CATEGORIES, signals=SIGNALS)
    return environment
