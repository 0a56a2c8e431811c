"""Commands that only read."""

import json
from pathlib import Path
from typing import Annotated

import typer

from zifamem.apps.cli.options import Agent, AnyUser, AsJson, Config, Store, User, Where, key_values, open_memory
from zifamem.apps.cli.output import print_json, print_table, print_text
from zifamem.records.errors import InvalidInputError
from zifamem.records.inputs import DEFAULT_TOKENS

app = typer.Typer()


@app.command()
def inspect(
    user: AnyUser = None,
    agent: Agent = "default",
    history: Annotated[bool, typer.Option("--history", help="Include what is no longer true.")] = False,
    where: Where = None,
    store: Store = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """List the store's users, or one user's memories."""
    with open_memory(store, config) as memory:
        if user is None:
            users = memory.list_users()
            return (
                print_json(users)
                if as_json
                else print_table(["user", "agents"], [(name, ", ".join(agents)) for name, agents in users.items()])
            )
        memories = memory.list_memories(user_id=user, agent_id=agent, history=history, where=key_values(where))
        if as_json:
            return print_json({"profile": memory.get_profile(user_id=user, agent_id=agent), "memories": memories})
    rows = [
        (item.memory_id, item.said_at.date(), item.category, item.status, f"{item.strength:.2f}", item.text)
        for item in memories
    ]
    return print_table(["id", "said", "category", "status", "strength", "memory"], rows)


@app.command()
def recall(
    query: str,
    user: User,
    agent: Agent = "default",
    top_k: int = 10,
    where: Where = None,
    store: Store = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Search a user's memories and turns."""
    with open_memory(store, config) as memory:
        results = memory.recall(user_id=user, agent_id=agent, query=query, top_k=top_k, where=key_values(where))
    if as_json:
        return print_json(results)
    rows = [
        (f"{found.score:.2f}", found.said_at.date(), "memory" if found.memory else "turn", found.text)
        for found in results
    ]
    return print_table(["score", "said", "from", "text"], rows)


@app.command()
def context(
    query: str,
    user: User,
    agent: Agent = "default",
    session: str | None = None,
    max_tokens: int = DEFAULT_TOKENS,
    store: Store = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Print the context that a model would be given for a message."""
    with open_memory(store, config) as memory:
        found = memory.get_context(user_id=user, agent_id=agent, query=query, session_id=session, max_tokens=max_tokens)
    return (
        print_json({"prompt": found.to_prompt(), "memory_ids": found.memory_ids})
        if as_json
        else print_text(found.to_prompt())
    )


@app.command()
def export(
    user: User,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new file. By default, standard output.")
    ] = None,
    store: Store = None,
    config: Config = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Write all that is held about a user, as JSON."""
    with open_memory(store, config) as memory:
        data = memory.export_user(user)
    if not data["agents"]:
        raise InvalidInputError("The store has no such user. `zifamem inspect` lists them.")
    if output is None:
        return print_json(data)
    try:
        output.touch(mode=0o600, exist_ok=False)
        output.write_text(json.dumps(data, indent=2, ensure_ascii=False), encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InvalidInputError(f"Cannot write {output}: {error.strerror}.") from None
    return None
