"""The keys of a study, what each accepts, and the one spelling that they are reduced to."""

import difflib
import os
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

import msgspec

from gmm_mpi.fss.settings import Settings, read_settings
from gmm_mpi.spec import AXIS_NAMES, BadInput, Boundary, Extra, Precision, TermKind, UpdateKind

MAX_EXTENT = 2**31
MAX_SITES = 2**46
MAX_STEPS = 2**46
MAX_UPDATES = 64
MAX_TERMS = 64
MAX_POINTS = 100_000
MAX_CHAINS = 1_000_000
MAX_BLOCK = 1_000_000  # an unfinished block is held in memory, and in each checkpoint
MAX_STRENGTH = 1e6

Table = dict[str, Any]
Rule = Callable[[Any], Any]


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
        return list(value[: MAX_POINTS + 1])
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, Decimal):
        return float(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def typed(kind: Any, expected: str) -> Rule:
    def rule(value: Any) -> Any:
        try:
            return msgspec.convert(plain(value), kind, strict=False)
        except msgspec.ValidationError:
            raise BadInput(f"expected {expected}, not {reprlib.repr(plain(value))}") from None

    return rule


def real(low: float, high: float) -> Rule:
    kind = Annotated[float, msgspec.Meta(ge=low, le=high)]
    convert = typed(kind, f"a number from {low:g} to {high:g}")
    # Adding zero turns -0.0 into 0.0, which would otherwise name a different chain.
    return lambda value: convert(value) + 0.0


def whole(low: int, high: int) -> Rule:
    kind = Annotated[int, msgspec.Meta(ge=low, le=high)]
    convert = typed(kind, f"a whole number from {low} to {high:,}")

    def rule(value: Any) -> int:
        if isinstance(value, Decimal) and value.as_tuple().exponent == -3:
            raise BadInput(f"{value} is ambiguous: write {value:.0f} or {value * 1000:.0f}")
        return convert(value)

    return rule


def spelling(word: Any, known: Collection[str], what: str) -> str:
    """The known word that `word` is in any letter case, or else an error with the nearest."""
    folded = {name.lower(): name for name in known}
    given = str(plain(word)).strip().lower()
    if given in folded:
        return folded[given]
    nearest = difflib.get_close_matches(given[:100], folded, n=1, cutoff=0.5)
    hint = f"did you mean {folded[nearest[0]]!r}?" if nearest else f"known: {', '.join(known)}"
    raise BadInput(f"unknown {what} {reprlib.repr(plain(word))}; {hint}")


def choice(words: Any) -> Rule:
    return lambda value: spelling(value, get_args(words), "value")


def several(rule: Rule, least: int = 1, most: int = MAX_POINTS) -> Rule:
    """A list, for which a single item may stand."""

    def convert(value: Any) -> list[Any]:
        items = plain(value) if isinstance(plain(value), list) else [value]
        if not least <= len(items) <= most:
            raise BadInput(f"expected {least} to {most:,} entries, not {len(items):,}")
        converted = []
        for index, item in enumerate(items):
            with at(*[index] * isinstance(item, Mapping)):
                converted.append(rule(item))
        return converted

    return convert


def table(rules: Mapping[str, Rule], required: Collection[str] = ()) -> Rule:
    def convert(value: Any) -> Table:
        if not isinstance(value, Mapping):
            raise BadInput(f"expected a table of {', '.join(rules)}, not {reprlib.repr(value)}")
        converted: Table = {}
        for given, item in value.items():
            with at(given):
                key = spelling(given, rules, "key")
                if key in converted:
                    raise BadInput("this key is given twice")
                if item is not None:
                    converted[key] = rules[key](item)
        if missing := [key for key in required if key not in converted]:
            raise BadInput(f"missing key {missing[0]!r}")
        return converted

    return convert


def extent(value: Any) -> int:
    number = whole(2, MAX_EXTENT)(value)
    if number % 2:
        raise BadInput(f"extents must be even, and {number} is odd")
    return number


def shapes(value: Any) -> list[list[int]]:
    items = plain(value)
    nested = isinstance(items, list) and any(isinstance(plain(item), list) for item in items)
    return several(several(extent, most=len(AXIS_NAMES)))(items if nested else [items])


def couplings(value: Any) -> Any:
    coupling = real(0, 1000)
    if isinstance(value, Mapping):
        rules = {"start": coupling, "stop": coupling, "count": whole(1, MAX_POINTS)}
        return table(rules, required=rules)(value)
    if isinstance(value, str) and value.strip().isalpha():
        return choice(Literal["critical"])(value)
    return several(coupling)(value)


def update(value: Any) -> Table:
    rules = {"kind": choice(UpdateKind), "angle": real(0, 1000), "length": real(0, 1000)}
    entry = table(rules, ["kind"])(value) if isinstance(value, Mapping) else None
    if entry and len(entry) > (2 if entry["kind"] == "hamiltonian" else 1):
        raise BadInput("only a hamiltonian update takes an angle or a length, and not both")
    return entry or {"kind": choice(UpdateKind)(value)}


def thermalize(value: Any) -> int | str:
    automatic = isinstance(value, str) and value.strip().lower() == "auto"
    return "auto" if automatic else whole(0, MAX_STEPS)(value)


def place(value: Any) -> int | str:
    return value if isinstance(value, str) else whole(-MAX_EXTENT, MAX_EXTENT)(value)


def analysis(value: Any) -> Table:
    def rule(kind: Any) -> Rule:
        def convert(item: Any) -> Any:
            item = [plain(x) for x in item] if isinstance(plain(item), list) else plain(item)
            try:
                return plain(msgspec.convert(item, kind, strict=False))
            except msgspec.ValidationError as error:
                raise BadInput(str(error)) from None

        return convert

    settings = table({key.name: rule(key.type) for key in msgspec.structs.fields(Settings)})(value)
    read_settings(settings)
    return settings


text = typed(str, "text in quotes")
strength = real(-MAX_STRENGTH, MAX_STRENGTH)
TERM_KEYS: dict[str, Rule] = {
    "kind": choice(TermKind),
    "strength": several(strength),
    "at": table(dict.fromkeys(AXIS_NAMES, place)),
    "path": text,
    "dataset": text,
    "sha256": text,
    # What reading the file found, kept so that a stored study opens without its files.
    "found": table(
        {"shape": several(whole(1, MAX_EXTENT)), "low": strength, "high": strength},
        required=["shape", "low", "high"],
    ),
}
terms = several(table(TERM_KEYS, required=["kind"]), least=0, most=MAX_TERMS)

SCAN_KEYS: dict[str, Rule] = {
    "dim": whole(1, len(AXIS_NAMES)),
    "L": several(extent),
    "shape": shapes,
    "boundary": several(choice(Boundary), most=len(AXIS_NAMES)),
    "sigma2": several(real(1e-12, 1e6)),
    "v": couplings,
    "update": several(update, most=MAX_UPDATES),
    "chains": whole(1, MAX_CHAINS),
    "realizations": whole(1, MAX_CHAINS),
    "thermalize": thermalize,
    "steps": whole(1, MAX_STEPS),
    "measure_every": whole(1, MAX_STEPS),
    "measure": several(choice(Extra), least=0),
    "snapshot_every": whole(0, MAX_STEPS),
    "block": whole(0, MAX_BLOCK),
    "start": choice(Literal["mixed", "cold", "hot"]),
    "precision": choice(Literal["auto", Precision]),
    "seed": whole(0, 2**63 - 1),
    "linear": terms,
    "quadratic": terms,
}
STUDY_KEYS = SCAN_KEYS | {"scan": several(table(SCAN_KEYS), least=0), "analysis": analysis}
DEFAULTS: Table = {
    "boundary": ["periodic"],
    "update": [{"kind": "heatbath"}, {"kind": "cluster"}],
    "chains": 4,
    "realizations": 1,
    "thermalize": "auto",
    "steps": 100_000,
    "measure_every": 1,
    "measure": [],
    "snapshot_every": 0,
    "block": 0,
    "start": "mixed",
    "precision": "auto",
    "linear": [],
    "quadratic": [],
}

normalize = table(STUDY_KEYS)
