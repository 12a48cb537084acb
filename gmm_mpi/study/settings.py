"""The keys of a study's [analysis] table."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

import msgspec

from gmm_mpi.errors import BadInput
from gmm_mpi.study.conversion import at, converted

Degree = Annotated[int, msgspec.Meta(ge=1, le=12)]
Window = Annotated[list[float], msgspec.Meta(min_length=2, max_length=2)]


class Settings(msgspec.Struct, frozen=True):
    """`min_L` serves both methods, the next three the default one, and the rest the paper's."""

    min_L: Annotated[int, msgspec.Meta(ge=0)] = 0
    omega: Annotated[float, msgspec.Meta(ge=0.1, le=8)] | None = None
    v_c: Annotated[float, msgspec.Meta(ge=0, le=1000)] | None = None
    known_class: bool = False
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


SettingsKeys = TypedDict("SettingsKeys", Settings.__annotations__, total=False)  # type: ignore[misc]


def read_settings(*tables: Mapping[str, Any]) -> Settings:
    """Later tables replace the keys of earlier ones."""
    with at("analysis"):
        return Settings(**dict(ChainMap(*(converted(t, SettingsKeys) for t in reversed(tables)))))
