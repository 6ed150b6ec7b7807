"""Numbers and options as people type them. What could mean two things is refused."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from animatgym import checks, files

_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_ANSWERS = {"yes": True, "y": True, "on": True, "no": False, "n": False, "off": False}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([,_' \u00a0\u202f])\d{3})(?:\1\d{3})*(\.\d+)?")
_SUFFIXES = {"k": "e3", "K": "e3", "M": "e6"}


def _number(text: str) -> int | float | None:
    text = text.replace("\N{MINUS SIGN}", "-")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return None


def count(text: str | int) -> int:
    """A whole number, such as 2000000, 2,000,000, 2e6 or 2M."""
    text = str(text).strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(f"{text} could be a fraction or thousands: leave out the point")
    number = _number(text[:-1] + _SUFFIXES[text[-1]] if text[-1:] in _SUFFIXES else text)
    if number is None or not math.isfinite(number) or number != int(number):
        raise ValueError(f"{text!r} is not a whole number")
    return int(number)


def options(items: Iterable[str] | None, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """NAME=VALUE items. The defaults give the names' spelling, and what kind each value is."""
    found = {}
    for item in items or ():
        name, equals, text = map(str.strip, item.partition("="))
        if not (equals and name and text):
            raise ValueError(f"an option is written NAME=VALUE, not {item!r}")
        name = checks.spelt(name, defaults)
        if name in found:
            raise ValueError(f"the option {name} is given twice")
        found[name] = _value(name, text, defaults.get(name))
    return found


def _value(name: str, text: str, default: object) -> Any:
    word = text.lower()
    if word in _CONSTANTS:
        return _CONSTANTS[word]
    if isinstance(default, bool):
        if word not in (*_ANSWERS, "0", "1"):
            raise ValueError(f"{name} is true or false, not {text!r}")
        return _ANSWERS.get(word, word == "1")
    if word in _ANSWERS and not isinstance(default, str):
        raise ValueError(f"{name}={text} is ambiguous: write {_ANSWERS[word]}, or \"'{text}'\"")
    _check_comma(name, text, default)
    if (number := _number(text)) is not None:
        if isinstance(default, str) and not (math.isfinite(number) and str(number) == text):
            return text
        if not math.isfinite(number):
            raise ValueError(f"{name} must be finite, not {text}")
        whole = isinstance(default, int) or ("e" in word and not isinstance(default, float))
        return int(number) if whole and number == int(number) and abs(number) <= 2**53 else number
    try:
        return files.as_data(ast.literal_eval(text))
    except (SyntaxError, TypeError, ValueError):
        bracketed = text[0] in "[({"
        if bracketed or (isinstance(default, int | float) and text[0].isdigit()):
            raise ValueError(f"{name} must be a number or a list of values, not {text!r}") from None
        return text


def _check_comma(name: str, text: str, default: object) -> None:
    """A comma may part the items of a list, the thousands, or the decimals."""
    if isinstance(default, str) or not re.fullmatch(r"[-+]?\d+(,\d+)+", text):
        return
    items = text.split(",")
    readings = []
    if _GROUPED.fullmatch(text):
        readings.append("".join(items))
    if len(items) == 2 and (isinstance(default, float) or items[0] in ("0", "-0")):
        readings.append(".".join(items))
    plain = not any(len(item) > 1 and item.startswith("0") for item in items)
    if plain and not isinstance(default, int | float):
        readings.append(f"[{','.join(items)}]")
    if len(readings) > 1 or ".".join(items) in readings:
        raise ValueError(f"{name}={text} is ambiguous: write {' or '.join(readings)}")
