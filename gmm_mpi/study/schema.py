"""The keys of a study, and what each accepts."""

from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict

from msgspec import Meta

from gmm_mpi.measurements import EXTRAS
from gmm_mpi.model.action import AXIS_NAMES, Boundary, TermKind
from gmm_mpi.model.wells import Kind
from gmm_mpi.spec import Precision
from gmm_mpi.study.conversion import MAX_ITEMS, Keys
from gmm_mpi.study.settings import SettingsKeys
from gmm_mpi.updates import UPDATES

MAX_EXTENT = 2**31
MAX_SITES = MAX_STEPS = 2**46
MAX_POINTS = MAX_ITEMS
MAX_CHAINS = MAX_BLOCK = 1_000_000
MAX_STRENGTH = 1e6

Extent = Annotated[int, Meta(ge=2, le=MAX_EXTENT)]
Coupling = Annotated[float, Meta(ge=0, le=1000)]
Angle = Coupling
Strength = Annotated[float, Meta(ge=-MAX_STRENGTH, le=MAX_STRENGTH)]
Centre = Annotated[float, Meta(ge=-1000, le=1000)]
Count = Annotated[int, Meta(ge=1, le=MAX_CHAINS)]
Steps = Annotated[int, Meta(ge=1, le=MAX_STEPS)]
StepsOrNone = Annotated[int, Meta(ge=0, le=MAX_STEPS)]
Coordinate = Annotated[int, Meta(ge=-MAX_EXTENT, le=MAX_EXTENT)] | str
SOME, PER_AXIS = Meta(min_length=1, max_length=MAX_POINTS), Meta(min_length=1, max_length=4)


def values_of(number: Any) -> Any:
    """A list of such numbers, or a range of them."""
    ends = dict.fromkeys(("start", "stop"), number)
    steps = {"count": Annotated[int, Meta(ge=1, le=MAX_POINTS)], "log": NotRequired[bool]}
    return Annotated[list[number], SOME] | TypedDict("Range", ends | steps)  # type: ignore[operator]


Couplings: Any = values_of(Coupling)
Variances: Any = values_of(Annotated[float, Meta(ge=1e-12, le=1e6)])
Strengths: Any = values_of(Strength)


class UpdateKeys(TypedDict, total=False):
    kind: Required[Literal[*UPDATES]]  # type: ignore[valid-type]
    angle: Angle
    length: Angle


class Found(TypedDict):
    """What reading a file found, kept so that a stored study opens without its files."""

    shape: list[int]
    low: Strength
    high: Strength


At = TypedDict("At", dict.fromkeys(AXIS_NAMES, Coordinate), total=False)  # type: ignore[misc]


class TermKeys(TypedDict, total=False):
    kind: Required[TermKind]
    strength: Strengths
    component: Annotated[int, Meta(ge=0)]
    at: At
    path: str
    dataset: str
    sha256: str
    found: Found


class PotentialKeys(TypedDict, total=False):
    kind: Required[Kind]
    weight: float
    states: int
    components: int
    centres: list[Centre | list[Centre]]
    weights: list[float]
    widths: list[float]


class ScanKeys(TypedDict, total=False):
    dim: Annotated[int, Meta(ge=1, le=4)]
    L: Annotated[list[Extent], SOME]
    shape: Annotated[list[Annotated[list[Extent], PER_AXIS]], SOME]
    boundary: Annotated[list[Boundary], PER_AXIS]
    potential: PotentialKeys
    sigma2: Variances
    v: Couplings | Literal["critical"]
    update: Annotated[list[UpdateKeys], Meta(min_length=1, max_length=64)]
    chains: Count
    realizations: Count
    thermalize: StepsOrNone | Literal["auto"]
    steps: Steps
    measure_every: Steps
    measure: list[Literal[*EXTRAS]]  # type: ignore[valid-type]
    snapshot_every: StepsOrNone
    block: Annotated[int, Meta(ge=0, le=MAX_BLOCK)]  # an unfinished one is held in memory
    start: Literal["mixed", "cold", "hot"]
    precision: Literal["auto", Precision]
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    linear: Annotated[list[TermKeys], Meta(max_length=64)]
    quadratic: Annotated[list[TermKeys], Meta(max_length=64)]


class StudyKeys(ScanKeys, total=False):
    scan: list[ScanKeys]
    analysis: SettingsKeys


DEFAULTS: Keys = {
    "boundary": ["periodic"],
    "potential": {"kind": "two-wells"},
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
