"""Talk to a companion that remembers you between runs, on any OpenAI-compatible endpoint.

python examples/terminal_chat.py --model llama3.2 --base-url http://localhost:11434/v1
python examples/terminal_chat.py --model gpt-4.1-mini        # with OPENAI_API_KEY set

Type /memories to see what it knows, and /quit to leave.
"""

import argparse
import os
from uuid import uuid4

from openai import OpenAI, OpenAIError

from zifamem import ZifaMemory


def chat(client: OpenAI, model: str, memory: ZifaMemory, user: str) -> None:
    ids = {"user_id": user, "session_id": uuid4()}
    window: list[dict[str, str]] = []
    while (text := input("you: ").strip()) != "/quit":
        if text == "/memories":
            print("\n".join(f"  {item.text}" for item in memory.list_memories(user_id=user)) or "  Nothing yet.")
        elif text:
            memory.record_turn(**ids, speaker="user", text=text)
            window = [*window[-19:], {"role": "user", "content": text}]
            context = memory.get_context(**ids, query=text, skip_l1=True, visible=[item["content"] for item in window])
            system = {"role": "system", "content": f"You are a warm companion. Be brief.\n\n{context.to_prompt()}"}
            try:
                reply = (
                    client.chat.completions.create(model=model, messages=[system, *window]).choices[0].message.content
                    or ""
                )
            except OpenAIError as error:
                print(f"(The model did not answer: {error})")
                continue
            print(f"companion: {reply}")
            memory.record_turn(**ids, speaker="agent", text=reply, used=context.memory_ids)
            window.append({"role": "assistant", "content": reply})
    memory.end_session(**ids)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--user", default="me")
    parser.add_argument("--store", help="by default, ./.zifamem/memory.db")
    options = parser.parse_args()
    openai = OpenAI(base_url=options.base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"), timeout=120)
    with ZifaMemory(store=options.store) as opened:
        try:
            chat(openai, options.model, opened, options.user)
        except (EOFError, KeyboardInterrupt):
            print()
