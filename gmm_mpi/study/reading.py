"""Study files and `--set`: from text to keys, and from a key back to its line."""

import re
import tomllib
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

from gmm_mpi.errors import BadInput
from gmm_mpi.study.conversion import Keys, spelling
from gmm_mpi.study.schema import StudyKeys

MAX_BYTES = 2**20
# To TOML, v = [0,84] is two whole numbers.
REAL_LIST = re.compile(r"\b(?:v|sigma2|strength|\w*window)[\"']?\s*=\s*\[[^\]]*", re.IGNORECASE)
COMMA_NUMBER = re.compile(r"(?<![\w.+-])[+-]?\d+,\d+(?![\d.])")


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_BYTES:
        raise BadInput(f"{path} is larger than a study file's limit of 1 MB")
    return text


def parse(text: str) -> Keys:
    """Floats stay as written, so that a count of 100.000 can be told from 100.0."""
    try:
        keys = tomllib.loads(text, parse_float=Decimal)
    except (ValueError, RecursionError, ArithmeticError) as error:
        found = re.search(r"\(at line (\d+)", str(error))
        number = int(found[1]) if found else text.rstrip().count("\n") + 1
        line = text.split("\n")[number - 1].strip()[:100]
        hint = "; write numbers as 0.25 or 100_000" if COMMA_NUMBER.search(line) else ""
        problem = str(error).partition(" (at line")[0]
        raise BadInput(f"line {number}: not valid TOML ({problem}): {line!r}{hint}") from None
    code = re.sub("#.*", "", text)
    for values in REAL_LIST.finditer(code):
        if pair := COMMA_NUMBER.search(code, *values.span()):
            number, written = code.count("\n", 0, pair.start()) + 1, pair[0]
            raise BadInput(
                f"line {number}: {written} is ambiguous; write {written.replace(',', '.')} for "
                f"one number, or {written.replace(',', ', ')} for two"
            )
    return keys


def own_spelling(table: Keys, key: str) -> str:
    return next((given for given in table if given.lower() == key.lower()), key)


def line_of(text: str, place: tuple[str | int, ...]) -> int | None:
    """The line that assigns a key, found by parsing with each line's number in the key's name."""
    while place and isinstance(place[-1], int):
        place = place[:-1]
    if not place:
        return None
    *path, name = place
    assignment = re.compile(rf"(?<!\w){re.escape(str(name))}(?=[\"']?\s*=)", re.IGNORECASE)
    lines = enumerate(text.split("\n"), 1)
    try:
        table = tomllib.loads("\n".join(assignment.sub(f"line-{n}", line) for n, line in lines))
        for part in path:
            if isinstance(part, str):
                table = table[own_spelling(table, part)]
            elif isinstance(table, list):  # a single table may stand for a list of one
                table = table[part]
        return max(int(key.removeprefix("line-")) for key in table if key.startswith("line-"))
    except AttributeError, LookupError, TypeError, ValueError:
        return None  # the key is a table's header, or is not in the file


def override(keys: Keys, setting: str) -> str:
    """Applies KEY=VALUE in place, and returns the top-level key that it changed.

    A plain key holds in every scan too. A dotted one reaches inside: linear.0.strength=0.1.
    """
    name, equals, written = (part.strip() for part in setting.partition("="))
    if not equals:
        raise BadInput("expected KEY=VALUE")
    first, *inner = name.split(".")
    first = spelling(first, StudyKeys.__annotations__, "key")
    value: Any = written
    if re.fullmatch(r"[+-]?\d(_?\d){0,30}", written):
        value = int(written)
    elif re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", written):
        value = Decimal(written)
    elif written.startswith(("[", "{", '"', "'")):
        written_key = re.sub(r"\W", "_", name.rpartition(".")[2]) or "value"
        value = parse(f"{written_key} = {written}")[written_key]
    if not inner:
        rivals = {"l", "shape"} if first in ("L", "shape") else {first}
        scans = keys.get(own_spelling(keys, "scan"))
        for table in [keys, *(scans if isinstance(scans, list) else [scans])]:
            if isinstance(table, dict):
                for key in [key for key in table if key.lower() in rivals]:
                    del table[key]
    *path, last = first, *inner
    target: Any = keys
    try:
        for part in path:
            if isinstance(target, list):
                target = target[int(part)]
            else:
                target = target.setdefault(own_spelling(target, part), {})
        target[int(last) if isinstance(target, list) else own_spelling(target, last)] = value
    except AttributeError, IndexError, TypeError, ValueError:
        raise BadInput("the study has no such place; lists count from 0, as in linear.0") from None
    return first


def overridden(keys: Keys, settings: Iterable[str]) -> dict[str, str]:
    """Applies each `--set` in place, and returns them by the top-level key, in lower case."""
    applied = {}
    for setting in settings:
        try:
            applied[override(keys, setting).lower()] = setting
        except BadInput as error:
            raise BadInput(f"--set {setting}: {str(error).removeprefix('line 1: ')}") from None
    return applied
