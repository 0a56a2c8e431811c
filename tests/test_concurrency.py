from concurrent.futures import ThreadPoolExecutor

from helpers import known, memory_about, prompt, recalled, run_python, said, say

WRITER = """
from helpers import say
from zifamem import ZifaMemory
with ZifaMemory(store=sys.argv[1]) as memory:
    for number in range(50):
        say(memory, f"note {number} from {sys.argv[2]}", session=sys.argv[2])
        say(memory, "I keep bees.", session="shared", turn_id=f"shared-{number}")
    memory.end_session(user_id="u", session_id="shared")
    assert memory.flush() == []
"""
FORKER = """
import os, threading
from helpers import recalled, say
from zifamem import ZifaMemory
memory, stop = ZifaMemory(store=sys.argv[1]), threading.Event()
say(memory, "I keep bees.")
def busy():
    while not stop.is_set():
        recalled(memory, "bees")
thread = threading.Thread(target=busy)
thread.start()
closed, tell = os.pipe()
children = []
for number in range(3):
    if not (child := os.fork()):
        say(memory, f"child {number} before")
        os.read(closed, 1)
        say(memory, f"child {number} after")
        os._exit(not recalled(memory, "bees") or bool(memory.flush()))
    children.append(child)
stop.set()
thread.join()
say(memory, "parent")
memory.close()
os.write(tell, b"...")
print([os.waitpid(child, 0)[1] for child in children])
"""


def test_processes_can_start_migrate_and_write_to_one_user_at_once(open_memory, store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: run_python(WRITER, store, name), "abcd"))
    memory = open_memory()
    assert len(set(said(memory))) == 201
    assert len(said(memory)) == 250
    assert memory_about(memory, "bees").mentions == 50


def test_nothing_breaks_after_a_fork(open_memory, store):
    assert run_python(FORKER, store, timeout=120) == "[0, 0, 0]\n"
    assert len(said(open_memory())) == 8


def test_threads_can_share_one_memory(open_memory):
    memory = open_memory(background=True)

    def chat(user):
        for number in range(10):
            say(memory, f"I'm {20 + user} years old.", "I keep bees.", user=user % 2, session=user)
            assert "bees" in prompt(memory, "bees", user=user % 2)
            say(memory, f"passing remark {number}", user=f"solo {user}")
            memory.erase_user(f"solo {user}") if number % 5 == 4 else recalled(memory, "remark", user=f"solo {user}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(chat, range(4)))
    assert [(len(said(memory, user)), len(known(memory, user))) for user in (0, 1)] == [(40, 2)] * 2
