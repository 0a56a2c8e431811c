from llama_index.core.base.llms.types import ChatMessage, ChatResponse, CompletionResponse, LLMMetadata, ToolCallBlock
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.llms.llm import ToolSelection
from pydantic import Field


class ScriptedLLM(FunctionCallingLLM):
    """Gives its replies in turn, and then says "Noted"."""

    replies: list = Field(default_factory=list)
    prompts: list = Field(default_factory=list)

    @property
    def metadata(self):
        return LLMMetadata(is_function_calling_model=True, is_chat_model=True, context_window=100_000)

    @property
    def last_prompt(self):
        return "\n".join(message.content or "" for message in self.prompts[-1])

    def chat(self, messages, **options):
        self.prompts.append(list(messages))
        reply = self.replies.pop(0) if self.replies else f"Noted, number {len(self.prompts)}."
        message = ChatMessage(reply, role="assistant") if isinstance(reply, str) else reply
        return ChatResponse(message=message, delta=message.content)

    def stream_chat(self, messages, **options):
        yield self.chat(messages)

    async def achat(self, messages, **options):
        return self.chat(messages)

    async def astream_chat(self, messages, **options):
        async def stream():
            yield self.chat(messages)

        return stream()

    def complete(self, prompt, **options):
        return CompletionResponse(text=self.chat([ChatMessage(prompt)]).message.content)

    async def acomplete(self, prompt, **options):
        return self.complete(prompt)

    def stream_complete(self, prompt, **options):
        yield self.complete(prompt)

    async def astream_complete(self, prompt, **options):
        raise NotImplementedError

    def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, **options):
        return {"messages": chat_history}

    def get_tool_calls_from_response(self, response, **options):
        return [
            ToolSelection(tool_id=block.tool_call_id, tool_name=block.tool_name, tool_kwargs=block.tool_kwargs)
            for block in response.message.blocks
            if isinstance(block, ToolCallBlock)
        ]


def calls(tool, **arguments):
    return ChatMessage(
        role="assistant", blocks=[ToolCallBlock(tool_call_id=f"call-{tool}", tool_name=tool, tool_kwargs=arguments)]
    )
