"""Checks of arguments, whose errors name the argument and what it takes."""

from __future__ import annotations

import inspect
import operator
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ._native import parse_size

BatchFormat = Literal["pyarrow", "numpy", "pandas", "polars", "torch"]
Even = Literal["drop", "pad", "off"]
StrPath = str | os.PathLike[str]
Paths = StrPath | Sequence[StrPath]
TextOptions = Mapping[str, str | int | bool]

BATCH_FORMATS: tuple[str, ...] = get_args(BatchFormat)


@dataclass(frozen=True)
class Settings:
    """What the native loader is built from."""

    batch_size: int | None
    drop_last: bool
    shuffle_rows: int
    seed: int
    memory: int | None
    threads: int | None
    rank: int = 0
    world_size: int = 1
    even: str = "off"
    part: tuple[int, int] = (0, 1)


def warn(message: str) -> None:
    """Points at the line that called into this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def whole(name: str, value: Any, least: int = 0, bits: int = 63) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(name, "a whole number", value)
    number = operator.index(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if number >= 2**bits:
        raise ValueError(f"{name} must be less than 2**{bits}")
    return number


def whole_or_none(name: str, value: Any, least: int = 0) -> int | None:
    return None if value is None else whole(name, value, least)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise wrong_type(name, "True or False", value)
    return value


def size(name: str, value: Any) -> int | None:
    if not isinstance(value, str):
        return whole_or_none(name, value, 1)
    count = parse_size(value)
    if count is None:
        raise ValueError(f"{name} must be a size such as '512MiB', not {value!r}")
    return whole(name, count, 1)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def word(name: str, value: Any) -> str:
    """Text, or a path as text."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise wrong_type(name, "text", value)
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise ValueError(f"{name} must be UTF-8 text with no NUL in it, not {text!r}")
    return text


def words(name: str, value: Any) -> list[str]:
    """One text, or several."""
    if isinstance(value, (str, os.PathLike)):
        return [word(name, value)]
    if isinstance(value, (bytes, Mapping)) or not isinstance(value, Iterable):
        raise wrong_type(name, "text or a list of texts", value)
    items = [word(f"each of {name}", item) for item in value]
    # A set's order differs from one process to the next.
    return sorted(items) if isinstance(value, (set, frozenset)) else items


def column_names(value: Any) -> list[str]:
    names = [] if value is None else words("columns", value)
    if value is not None and not names:
        raise ValueError("columns is empty: name a column, or pass None for all")
    return names


def table(name: str, value: Any) -> dict[str, str]:
    """Names with values, which become text as a job file would spell them."""
    if not isinstance(value, Mapping):
        raise wrong_type(name, "a dict", value)
    return {
        word(f"a key of {name}", key): setting(f"{name}[{key!r}]", it) for key, it in value.items()
    }


def setting(name: str, value: Any) -> str:
    return str(value).lower() if isinstance(value, (int, float)) else word(name, value)
