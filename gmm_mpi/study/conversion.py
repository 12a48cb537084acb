"""From keys as people write them to their one spelling, with errors that say where."""

import difflib
import os
import re
import reprlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache, reduce
from operator import getitem
from typing import Any

import msgspec
from msgspec import inspect

from gmm_mpi.errors import BadInput

Keys = dict[str, Any]
MAX_ITEMS = 100_000
_type_info = cache(inspect.type_info)
WORDS = {"int": "a whole number", "float": "a number", "array": "a list", "object": "a table"}


class BadKey(BadInput):
    """Bad input at a known place, such as ("scan", 1, "steps")."""

    def __init__(self, problem: str, place: tuple[str | int, ...] = ()) -> None:
        super().__init__(problem, place)
        self.problem, self.place = problem, place

    def __str__(self) -> str:
        name = ".".join(map(str, self.place))
        return f"{name}: {self.problem}" if name else self.problem


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Adds `place` to any bad input that is found inside."""
    try:
        yield
    except BadKey as error:
        raise BadKey(error.problem, place + error.place) from None
    except BadInput as error:
        raise BadKey(str(error), place) from None


def plain(value: Any) -> Any:
    """NumPy values, tuples, ranges and paths as the types that TOML has."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value[: MAX_ITEMS + 1])
    if isinstance(value, tuple):
        return list(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def spelling(word: Any, known: Collection[Any], what: str) -> str:
    """The known word that `word` is in any letter case, or else an error with the nearest."""
    folded = {name.lower(): name for name in known}
    given = str(plain(word)).strip().lower()
    if given in folded:
        return folded[given]
    nearest = difflib.get_close_matches(given[:100], folded, n=1, cutoff=0.5)
    hint = f"did you mean {folded[nearest[0]]!r}?" if nearest else f"known: {', '.join(known)}"
    raise BadInput(f"unknown {what} {reprlib.repr(plain(word))}; {hint}")


def _tidied(value: Any, kind: inspect.Type) -> Any:
    """Mends what msgspec would refuse, and people mean well: case, and one item for a list."""
    value = plain(value)
    is_word = isinstance(value, str) and value.strip().isalpha()
    match kind:
        case inspect.UnionType(members):
            fitting: dict = {inspect.LiteralType: is_word, inspect.StrType: isinstance(value, str)}
            fitting[inspect.TypedDictType] = isinstance(value, Mapping)
            fitting[inspect.ListType] = isinstance(value, list)
            return _tidied(value, next((m for m in members if fitting.get(type(m))), members[0]))
        case inspect.TypedDictType(fields=fields) if isinstance(value, Mapping):
            kinds, tidy = {field.name: field.type for field in fields}, {}
            for given, item in value.items():
                with at(given):
                    if (key := spelling(given, kinds, "key")) in tidy:
                        raise BadInput("this key is given twice")
                    if item is not None:
                        tidy[key] = _tidied(item, kinds[key])
            return tidy
        case inspect.TypedDictType(fields=fields) if isinstance(value, str):  # its kind
            if choice := {field.name: field.type for field in fields}.get("kind"):
                return {"kind": _tidied(value, choice)}
        case inspect.ListType(inner):
            is_list = isinstance(value, list)
            if is_list and isinstance(inner, inspect.ListType):
                is_list = any(isinstance(plain(item), list) for item in value)
            items = []
            for index, item in enumerate(value if is_list else [value]):
                with at(*[index] * isinstance(item, Mapping)):
                    items.append(_tidied(item, inner))
            return items
        case inspect.LiteralType(words):
            return spelling(value, words, "value")
        case inspect.IntType() if isinstance(value, Decimal) and value.as_tuple().exponent == -3:
            raise BadInput(f"{value} is ambiguous: write {value:.0f} or {value * 1000:.0f}")
        case inspect.IntType() | inspect.FloatType() if isinstance(value, str):
            with suppress(msgspec.ValidationError):
                value = msgspec.convert(value, int | float, strict=False)
    # Adding zero turns -0.0 into 0.0, which would otherwise name a different chain.
    return float(value) + 0.0 if isinstance(value, Decimal | float) else value


def converted(keys: Any, kind: Any) -> Keys:
    """`kind` is a TypedDict. Raises BadKey."""
    tidy = _tidied(keys, _type_info(kind))
    try:
        return msgspec.convert(tidy, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
    place = [int(part) if part.isdecimal() else part for part in re.findall(r"\w+", path)]
    if missing := re.search(r"missing required field `(\w+)`", problem):
        raise BadKey(f"missing key {missing[1]!r}", tuple(place))
    problem = re.sub(r"Invalid enum .*", "Expected a number or a known word", problem)
    problem = re.sub(r"`(\w+)[^`]*`", lambda m: WORDS.get(m[1], "text"), problem.split(", got")[0])
    given = reprlib.repr(reduce(getitem, place, tidy))
    while place and isinstance(place[-1], int):
        place.pop()
    raise BadKey(f"{problem[0].lower()}{problem[1:]}, but found {given}", tuple(place))
