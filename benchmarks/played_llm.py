"""Score the LLM mode with answers that a model wrote into files, replayed through the real client.

    python benchmarks/played_llm.py cases|chat FILE WORK

Each run writes the requests that have no answer yet to WORK/requests.txt. Have a model that has not seen FILE answer
them in a new WORK/answers-*.txt, one a line after its id. Later requests depend on earlier answers, so run it again
until none is left. For chat, the last run also writes the sheet that judged.py scores.
"""

import argparse
import hashlib
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from llama_index.core.utils import get_tokenizer

from common import read_answers
from judged import write_sheet
from zifamem.apps.evaluation import evaluate


class StandIn(ThreadingHTTPServer):
    def __init__(self, work: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers = read_answers(work, "answers-*.txt")
        self.system, self.asked = "", dict[str, str]()


class _Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_POST(self) -> None:
        system, user = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        key = hashlib.sha256(user["content"].encode()).hexdigest()[:8]
        self.server.system, self.server.asked[key] = system["content"], user["content"]
        answer = self.server.answers.get(key)
        body = json.dumps({"choices": [{"finish_reason": "stop", "message": {"content": answer}}]}).encode()
        self.send_response(200 if answer else 503)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: object) -> None:
        pass


def report_cost(server: StandIn) -> None:
    tokenize = get_tokenizer()
    turns = sum(len(json.loads(request)["turns"]) for request in server.asked.values())
    sent = [len(tokenize(server.system + request)) for request in server.asked.values()]
    answered = [len(tokenize(server.answers[key])) for key in server.asked]
    calls, tokens_in, tokens_out = (100 * total / turns for total in (len(sent), sum(sent), sum(answered)))
    print(f"for 100 turns: {calls:.1f} calls, {tokens_in:.0f} tokens in and {tokens_out:.0f} out")
    print(f"the longest exchange: {max(map(sum, zip(sent, answered, strict=True)))} tokens")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("protocol", choices=["cases", "chat"])
    parser.add_argument("file", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    logging.getLogger("zifamem").setLevel(logging.ERROR)
    with StandIn(options.work) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        scores = evaluate(options.protocol, options.file, extractor="openai:played", llm_base_url=url)
        if options.protocol == "chat" and server.asked.keys() <= server.answers.keys():
            write_sheet(options.file, options.work, extractor="openai:played", llm_base_url=url)
        server.shutdown()
    waiting = [f"{key} {request}" for key, request in server.asked.items() if key not in server.answers]
    text = "\n".join(["=== The system prompt", server.system, "", "=== The requests", *waiting])
    (options.work / "requests.txt").write_text(text, encoding="utf-8")
    if waiting:
        return print(f"{len(waiting)} requests need answers")
    print(*scores[0].failures, *(f"{score.measure}: {score.value:.3f} of {score.count}" for score in scores), sep="\n")
    return report_cost(server)


if __name__ == "__main__":
    main()
