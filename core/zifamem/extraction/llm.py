"""The LLM extractor. The local model reads each turn at once, and the LLM later has the last word."""

from zifamem.extraction.llm_answer import Answer, read_answer
from zifamem.extraction.llm_request import SCHEMA, Chunk, system_prompt
from zifamem.extraction.local import HeuristicMemoryExtractor
from zifamem.extraction.providers import OpenAICompatibleProvider, as_provider


class LLMMemoryExtractor(HeuristicMemoryExtractor):
    """Extracts locally at once, and with an LLM in the background: about one call for every 20 turns.

    `provider` is an `LLMProvider`, or a LangChain or LlamaIndex model.
    """

    def __init__(self, provider: object) -> None:
        self.provider = as_provider(provider)

    def read(self, chunk: Chunk, instructions: str) -> Answer:
        options = {"schema": SCHEMA} if isinstance(self.provider, OpenAICompatibleProvider) else {}
        answer = self.provider.generate_json(system=system_prompt(instructions), user=chunk.as_json(), **options)
        return read_answer(answer, chunk)
