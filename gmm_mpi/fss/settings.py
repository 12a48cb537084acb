"""The keys of a study's [analysis] table."""

import tomllib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec

from gmm_mpi.spec import BadInput

Degree = Annotated[int, msgspec.Meta(ge=1, le=12)]
Window = tuple[float, float]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`min_L` serves both methods, `omega` the default one, and the rest the paper's."""

    min_L: Annotated[int, msgspec.Meta(ge=0)] = 0
    omega: Annotated[float, msgspec.Meta(ge=0.1, le=8)] | None = None
    crossing_window: Window | None = None
    crossing_degree: Degree = 4
    magnetization_window: Window | None = None
    magnetization_degree: Degree = 4
    slope_window: Window | None = None
    slope_degree: Degree = 6
    peak_fraction: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.7
    peak_degree: Annotated[int, msgspec.Meta(ge=2, le=12)] = 4

    def __post_init__(self) -> None:
        for key in ("crossing_window", "magnetization_window", "slope_window"):
            window = getattr(self, key)
            if window and not window[0] < window[1]:
                raise BadInput(f"{key} must be [low, high] with low < high")


def read_settings(table: Mapping[str, Any]) -> Settings:
    try:
        return msgspec.convert(dict(table), Settings)
    except msgspec.ValidationError as error:
        keys = ", ".join(Settings.__struct_fields__)
        raise BadInput(f"analysis settings: {error}. The keys are {keys}.") from None


def parse_overrides(pairs: Iterable[str]) -> dict[str, Any]:
    """From the command line's KEY=VALUE, with each value in TOML."""
    table: dict[str, Any] = {}
    spellings = {key.lower(): key for key in Settings.__struct_fields__}
    for pair in pairs:
        key, _, value = pair.lower().removeprefix("analysis.").partition("=")
        try:
            table |= tomllib.loads(f"{spellings.get(key.strip(), key)}={value}")
        except tomllib.TOMLDecodeError:
            raise BadInput(f"--set {pair}: expected KEY=VALUE, such as min_L=32") from None
    return table
