"""Settings, from arguments, a TOML file and ZIFAMEM_* variables in that order, and the parts that they name."""

import os
import tomllib
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from zifamem.background.vector_index import BUILTIN, VectorIndex, open_index
from zifamem.embedding.embedders import LOCAL_IDENTITY, LocalEmbedder, OpenAIEmbedder, adapt
from zifamem.embedding.encoder import Encoder
from zifamem.embedding.multilingual import shared_multilingual
from zifamem.embedding.space import VectorSpace
from zifamem.extraction.llm import LLMMemoryExtractor
from zifamem.extraction.local import HeuristicMemoryExtractor
from zifamem.extraction.protocol import MemoryExtractor
from zifamem.extraction.providers import OpenAICompatibleProvider
from zifamem.recall.leaning import MoodSetting
from zifamem.records.errors import ConfigError
from zifamem.records.inputs import check_categories, check_zone
from zifamem.records.kinds import MemoryCategory
from zifamem.records.turns import utc_now
from zifamem.storage.stores import DEFAULT_STORE

_PREFIX = "ZIFAMEM_"


def _listed(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


_Categories = Annotated[frozenset[MemoryCategory], BeforeValidator(lambda value: check_categories(_listed(value)))]


class Settings(BaseSettings):
    """docs/configuration.md describes each setting."""

    # In a variable a list is comma-separated, so nothing is decoded as JSON.
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, enable_decoding=False, frozen=True, extra="forbid", defer_build=True
    )

    store: Any = Field(DEFAULT_STORE, repr=False)  # a URL can hold a password
    vectors: Any = BUILTIN
    vectors_api_key: SecretStr | None = None
    vectors_timeout: float = Field(5, gt=0)
    embedder: Any = Field("local", repr=False)
    embedder_base_url: str | None = None
    embedder_api_key: SecretStr | None = None
    on_embedder_change: Literal["error", "reindex"] = "error"
    extractor: Any = Field("local", repr=False)
    llm_base_url: str | None = None
    llm_api_key: SecretStr | None = None
    llm_timeout: float = Field(60, gt=0)
    extraction_instructions: str = Field("", max_length=2000)
    model_dir: Path | None = None
    timezone: Annotated[str, AfterValidator(check_zone)] = "UTC"
    idle_minutes: float = Field(30, gt=0, le=525_600)
    forget_requests: Literal["withdraw", "erase"] = "withdraw"
    blocked_categories: _Categories = frozenset()
    share_across_agents: _Categories = frozenset()
    mood: MoodSetting = "supportive"
    disabled_signals: Annotated[frozenset[str], BeforeValidator(_listed)] = frozenset()
    keep_turns_days: float | None = Field(None, gt=0, le=36_500)
    max_memories: int | None = Field(None, gt=0)
    background: bool = True
    cache_mb: int = Field(128, ge=0)
    reranker: Callable[..., Any] | None = None
    count_tokens: Callable[[str], int] | None = None
    clock: Callable[[], datetime] = utc_now
    on_error: Callable[[Exception], None] | None = None


def load_settings(arguments: dict[str, Any]) -> Settings:
    """An argument of None counts as not given."""
    # pydantic-settings passes over a variable that names no field, which would hide a misspelt one.
    variables = [
        name.removeprefix(_PREFIX).lower()
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and not name.startswith(f"{_PREFIX}TEST_") and value
    ]
    _check_keys(variables, "environment variable", lambda key: _PREFIX + key.upper())
    _check_keys(arguments, "setting", str)
    try:
        return Settings(**{key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        raise ConfigError(f"Invalid setting. {'; '.join(problems)}") from None


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's settings. Its relative paths start from its own folder, so it means the same from anywhere."""
    file = Path(path).expanduser()
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text, which TOML must be. Save it with the UTF-8 encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file} is not valid TOML: {error}.") from None
    _check_keys(values, f"key in {file}", str)
    for key in ("store", "vectors", "model_dir"):
        if isinstance(value := values.get(key), str) and value not in (BUILTIN, ":memory:", ""):
            scheme, slashes, rest = value.rpartition(":///")
            if ("://" not in value and key != "vectors") or (
                scheme in ("sqlite", "chroma", "qdrant") and rest != ":memory:"
            ):
                values[key] = (
                    f"{scheme}{slashes}{file.absolute().parent / Path(rest).expanduser()}" + "/" * rest.endswith("/")
                )
    return values


def _check_keys(keys: Iterable[str], what: str, spell: Callable[[str], str]) -> None:
    if unknown := [key for key in keys if key not in Settings.model_fields]:
        raise ConfigError(
            f"Unknown {what}: {spell(unknown[0])}. Valid ones: {', '.join(map(spell, Settings.model_fields))}."
        )


def build_space(settings: Settings, encoder: Encoder) -> VectorSpace:
    embedder = settings.embedder
    if isinstance(embedder, str):
        if embedder == "local":
            return VectorSpace(LocalEmbedder(encoder), LOCAL_IDENTITY, local=True)
        if embedder == "multilingual":
            folder = settings.model_dir and settings.model_dir.expanduser().absolute()
            return VectorSpace(*adapt(shared_multilingual(folder)), local=False)
        model = _openai_model(embedder, "embedder")
        embedder = OpenAIEmbedder(
            model=model, api_key=_revealed(settings.embedder_api_key), base_url=settings.embedder_base_url
        )
    return VectorSpace(*adapt(embedder), local=False)


def build_extractor(settings: Settings) -> MemoryExtractor:
    extractor = settings.extractor
    if isinstance(extractor, MemoryExtractor):
        return extractor
    if not isinstance(extractor, str):
        raise ConfigError("extractor must be 'local', 'openai:MODEL', LLMMemoryExtractor(model) or a MemoryExtractor.")
    if extractor == "local":
        return HeuristicMemoryExtractor()
    model = _openai_model(extractor, "extractor")
    return LLMMemoryExtractor(
        OpenAICompatibleProvider(
            model=model,
            api_key=_revealed(settings.llm_api_key),
            base_url=settings.llm_base_url,
            timeout=settings.llm_timeout,
        )
    )


def advice_on_languages(settings: Settings) -> str:
    needs = (
        (settings.embedder, "embedder='multilingual' to search it"),
        (settings.extractor, "extractor='openai:MODEL' to learn from it"),
    )
    missing = [advice for setting, advice in needs if setting == "local"]
    return f"Set {', and '.join(missing)}." if missing else ""


def build_index(settings: Settings) -> VectorIndex | None:
    vectors = settings.vectors
    if isinstance(vectors, VectorIndex):
        return vectors
    return open_index(str(vectors), api_key=_revealed(settings.vectors_api_key), timeout=settings.vectors_timeout)


def _openai_model(setting: str, name: str) -> str:
    scheme, _, model = setting.partition(":")
    if scheme != "openai" or not model:
        local = "'local', 'multilingual'" if name == "embedder" else "'local'"
        raise ConfigError(f"Unknown {name} {scheme[:40]!r}. Use {local}, 'openai:MODEL', or pass an object.")
    return model


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
