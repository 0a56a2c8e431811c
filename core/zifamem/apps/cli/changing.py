"""Commands that add and erase."""

from pathlib import Path
from typing import Annotated

import typer

from zifamem.apps.cli.options import Agent, AnyUser, AsJson, Config, Store, User, Yes, confirm, key_values, open_memory
from zifamem.apps.cli.output import print_json, print_text, progress_bar, working
from zifamem.records.errors import InvalidInputError

app = typer.Typer()


@app.command()
def remember(
    text: str,
    user: User,
    agent: Agent = "default",
    category: str | None = None,
    pinned: bool = False,
    expires_at: Annotated[str | None, typer.Option(help="When it stops being true, such as 2027-06-01T18:00.")] = None,
    metadata: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Can be repeated.")] = None,
    store: Store = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Add a memory."""
    from zifamem.transfer.times import read_time

    given = {key: values[0] for key, values in key_values(metadata).items()}
    with open_memory(store, config, create=True) as memory:
        expiry = read_time(expires_at, memory.review(user_id=user, agent_id=agent).zone())
        record = memory.remember(
            user_id=user, agent_id=agent, text=text, category=category, pinned=pinned, metadata=given, expires_at=expiry
        )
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
    """Import our export, a chat log, or a file from ChatGPT, SillyTavern, LangChain or Mem0."""
    if not path.is_file():
        raise InvalidInputError(f"There is no file {path}.")
    with open_memory(store, config, create=True) as memory, progress_bar("Importing") as progress:
        added = memory.import_file(path, user, agent_id=agent, progress=progress)
    return print_json(added) if as_json else print_text(f"Imported {added.turns} turns and {added.memories} memories.")
