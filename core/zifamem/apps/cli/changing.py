"""Commands that add and erase."""

from pathlib import Path
from typing import Annotated

import typer

from zifamem.apps.cli.options import Agent, AnyUser, AsJson, Config, Store, User, Yes, confirm, open_memory
from zifamem.apps.cli.output import print_json, print_text, working
from zifamem.records.errors import InvalidInputError

app = typer.Typer()


@app.command()
def remember(
    text: str,
    user: User,
    agent: Agent = "default",
    category: str | None = None,
    pinned: bool = False,
    store: Store = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Add a memory."""
    with open_memory(store, config, create=True) as memory:
        record = memory.remember(user_id=user, agent_id=agent, text=text, category=category, pinned=pinned)
    return print_json(record) if as_json else print(f"Remembered as {record.memory_id} ({record.category}).")


@app.command()
def forget(
    memory_id: str,
    user: AnyUser = None,
    yes: Yes = False,
    store: Store = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Erase one memory for good."""
    with open_memory(store, config) as memory:
        if (record := memory.get_memory(memory_id, user_id=user)) is None:
            raise InvalidInputError("There is no memory with that id. `zifamem inspect --user …` lists them.")
        confirm(f"Erase {record.text!r} for good?", yes=yes)
        memory.forget(memory_id, user_id=user)
    return print_json({"forgotten": memory_id}) if as_json else print("Forgotten.")


@app.command()
def erase(
    user: User,
    session: Annotated[str | None, typer.Option(help="Erase only this session, with --agent.")] = None,
    agent: Annotated[str | None, typer.Option("--agent", help="The session's agent.")] = None,
    yes: Yes = False,
    store: Store = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Erase everything about a user, or one session, for good."""
    if agent and session is None:
        raise InvalidInputError("--agent goes with --session. Without them, the user is erased for every agent.")
    with open_memory(store, config) as memory:
        confirm(
            f"Erase {'everything about' if session is None else f'session {session!r} of'} {user!r} for good?", yes=yes
        )
        with working("Erasing"):
            found = (
                memory.erase_user(user)
                if session is None
                else memory.erase_session(user_id=user, agent_id=agent or "default", session_id=session)
            )
    if not found:
        raise InvalidInputError("The store has no such user or session.")
    return print_json({"erased": user, "session": session}) if as_json else print("Erased.")


@app.command("import")
def import_file(
    path: Path,
    user: AnyUser = None,
    agent: Agent = "default",
    store: Store = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Import an export, the published SDK's JSON store, or a chat log (which needs --user)."""
    if not path.is_file():
        raise InvalidInputError(f"There is no file {path}.")
    with open_memory(store, config, create=True) as memory, working("Importing"):
        added = memory.import_file(path, user, agent_id=agent)
    return print_json(added) if as_json else print_text(f"Imported {added.turns} turns and {added.memories} memories.")
