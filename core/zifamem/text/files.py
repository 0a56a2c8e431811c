"""Read users' text and JSON files, with errors that name the place."""

import json
import re
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from zifamem.records.errors import InvalidInputError

MAX_FILE_BYTES = 1 << 30
_SPACE = re.compile(r"[\s\ufeff]*")


class NotJsonError(InvalidInputError):
    pass


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InvalidInputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GB. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        advice = "Unzip it, and give the file inside." if is_zipfile(path) else "Save it with the UTF-8 encoding."
        raise NotJsonError(f"{path} is not UTF-8 text. {advice}") from None


def read_json_values(path: Path) -> list[tuple[int, Any]]:
    """Each top-level value with its line number: one for a JSON file, and one a line for JSON Lines."""
    text, decoder, values = read_text(path), json.JSONDecoder(), []
    position, line, counted = 0, 1, 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise NotJsonError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})."
            ) from None
        except (RecursionError, ValueError):
            raise InvalidInputError(f"{path}, line {line}: nested too deeply, or holds too long a number.") from None
        values.append((line, value))
    if not values:
        raise NotJsonError(f"{path} is empty.")
    return values
