"""One store, searched through each vector index in turn. Only `vectors` changes, and nothing is embedded again.

python examples/backend_swap.py
"""

import tempfile
from pathlib import Path

from zifamem import ZifaMemory


def run(folder: Path) -> None:
    store = folder / "memory.db"
    with ZifaMemory(store=store) as memory:
        for text in ("I'm allergic to shellfish.", "I play the violin.", "My tax return is due on Friday."):
            memory.record_turn(user_id="mira", session_id="monday", speaker="user", text=text)

    for vectors in ("builtin", f"chroma:///{folder}/chroma", f"qdrant:///{folder}/qdrant"):
        with ZifaMemory(store=store, vectors=vectors) as memory:
            memory.flush()  # Optional. The index fills in the background, and recall uses the record until it has.
            best = memory.recall(user_id="mira", query="Should I order the prawns?")[0]
            print(f"{vectors.partition(':')[0]:8}{best.score:.2f}  {best.text}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch))
