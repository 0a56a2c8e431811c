"""Ask an LLM for a JSON object, through the `openai` client or the app's own framework model."""

import json
import re
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Protocol, runtime_checkable

from zifamem.embedding.embedders import openai_client
from zifamem.records.errors import ConfigError, LLMProviderError, LLMUnavailableError, UnusableAnswerError, describe

_OF_THE_FORMAT = re.compile(
    r"response_format|json|schema|\bformat|grammar|structured|unsupported|not support", re.IGNORECASE
)
_LONGEST_WAIT = 86_400


@runtime_checkable
class LLMProvider(Protocol):
    def generate_json(self, *, system: str, user: str) -> dict[str, Any]:
        """The model's answer as a dict. Raises `LLMProviderError` if there is none."""


class OpenAICompatibleProvider:
    """Any server with OpenAI's chat endpoint. Without `api_key`, only OpenAI itself is sent `OPENAI_API_KEY`."""

    def __init__(
        self, *, model: str, api_key: str | None = None, base_url: str | None = None, timeout: float = 60
    ) -> None:
        self.model = model
        self._client = openai_client(api_key, base_url, timeout)
        self._refused: set[str] = set()  # response formats that this server turned out not to have

    def generate_json(self, *, system: str, user: str, schema: dict[str, Any] | None = None) -> dict[str, Any]:
        import openai

        request: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}],
        }
        if self._client().base_url.host == "api.openai.com":
            request["store"] = False
        formats: list[dict[str, Any]] = [{"type": "json_object"}, {"type": "text"}]
        if schema:
            formats.insert(
                0, {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
            )
        refused = set(self._refused)
        for form in formats:
            if form["type"] in refused:
                continue
            try:
                reply = self._client().chat.completions.create(
                    **request, **({} if form["type"] == "text" else {"response_format": form})
                )
            except openai.OpenAIError as error:
                unfit = isinstance(error, openai.BadRequestError | openai.UnprocessableEntityError)
                if not (unfit and form["type"] != "text" and _OF_THE_FORMAT.search(str(error))):
                    raise _failure(error) from error
                refused.add(form["type"])
            else:
                self._refused = refused
                return parse_object(_content(reply))
        raise UnusableAnswerError("The LLM server rejected the request in every response format.")


class _FrameworkProvider:
    def __init__(self, model: Any) -> None:
        self._model = model

    def generate_json(self, *, system: str, user: str) -> dict[str, Any]:
        try:
            if hasattr(self._model, "invoke"):
                # The tag keeps this call out of a LangGraph run's message stream.
                reply = self._model.invoke([("system", system), ("user", user)], {"tags": ["nostream"]})
            else:
                reply = self._model.complete(f"{system}\n\n{user}")
        except Exception as error:  # each model raises its own client's errors
            raise _failure(error) from error
        return parse_object(str(getattr(reply, "text", reply)))


def as_provider(model: object) -> LLMProvider:
    if isinstance(model, LLMProvider):
        return model
    if hasattr(model, "invoke") or hasattr(model, "complete"):
        return _FrameworkProvider(model)
    raise ConfigError("provider must be a LangChain or LlamaIndex model, or have generate_json(system=…, user=…).")


def parse_object(text: str) -> dict[str, Any]:
    """The JSON object in a reply, which may have reasoning, prose or a code fence around it."""
    text = text.rpartition("</think>")[2]
    try:
        parsed: dict[str, Any] = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        raise UnusableAnswerError("The LLM's reply was not a whole JSON object.") from None
    return parsed


def _failure(error: Exception) -> LLMProviderError:
    """Whose fault it is decides what is tried next. A timeout or a server error may be either's."""
    status, name = getattr(error, "status_code", None), type(error).__name__
    message = f"The LLM call failed ({describe(error)})."
    if status in (400, 413, 422):
        return UnusableAnswerError(message)
    if status in (None, 408, 500, 504) and "Connect" not in name:
        return LLMProviderError(message)
    return LLMUnavailableError(
        message, _wait(getattr(getattr(error, "response", None), "headers", {}).get("retry-after", ""))
    )


def _wait(retry_after: str) -> float:
    if moment := parsedate_tz(retry_after):
        return min(mktime_tz(moment) - time.time(), _LONGEST_WAIT)
    return min(float(retry_after), _LONGEST_WAIT) if re.fullmatch(r"\d+(?:\.\d+)?", retry_after) else 0


def _content(reply: Any) -> str:
    """Servers answer 200 with all sorts of things, and the client passes them on unchecked."""
    try:
        choice = reply.choices[0]
        content, finish = choice.message.content, choice.finish_reason
    except (AttributeError, IndexError, TypeError):
        raise LLMProviderError("The LLM server's response was malformed.") from None
    if finish == "length":
        raise UnusableAnswerError("The LLM's reply was cut off.")
    if not isinstance(content, str) or not content or finish == "content_filter":
        raise UnusableAnswerError("The LLM refused, or said nothing.")
    return content
