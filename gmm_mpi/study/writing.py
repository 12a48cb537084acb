"""From a point back to the keys that expand into it, and from keys to a file's text."""

import re
from typing import Any

import tomli_w

from gmm_mpi.model.action import AXIS_NAMES, Term
from gmm_mpi.spec import Update
from gmm_mpi.study.conversion import Keys
from gmm_mpi.study.expansion import CRITICAL, Sampling, precision_at
from gmm_mpi.updates import UPDATES


def scan_of(sampling: Sampling) -> Keys:
    """It takes no key from the study around it. Terms from files have none."""
    point, model = sampling.point, sampling.point.model
    size = {"L": [point.shape[0]]} if len(set(point.shape)) == 1 else {"shape": [list(point.shape)]}
    is_auto = point.precision == precision_at({"precision": "auto"}, model, point.shape, point.v)
    own = ("steps", "chains", "realizations", "block", "snapshot_every", "start", "seed")
    return {
        **size,
        "dim": model.dim,
        "potential": model.potential.keys(),
        "sigma2": [model.sigma2],
        "v": "critical" if point.v == CRITICAL else [point.v],
        **{key: getattr(sampling, key) for key in own},
        "thermalize": "auto" if sampling.thermalize is None else sampling.thermalize,
        "boundary": list(model.boundary[: 1 if len(set(model.boundary)) == 1 else None]),
        "update": list(map(_update_keys, point.update)),
        "measure_every": point.measure_every,
        "measure": list(point.measure),
        "precision": "auto" if is_auto else point.precision,
        "linear": list(map(_term_keys, model.linear)),
        "quadratic": list(map(_term_keys, model.quadratic)),
    }


def _update_keys(update: Update) -> Keys:
    turn = {"length": update.length} if update.length else {"angle": update.angle}
    return {"kind": update.kind} | (turn if UPDATES[update.kind].turns else {})


def _term_keys(term: Term) -> Keys:
    places = zip(AXIS_NAMES, term.at, strict=False)
    at = {
        a: x if isinstance(x, int) else re.sub(r"(?:^1)?/", "L/", x)
        for a, x in places
        if x is not None
    }
    own = {key: x for key, x in {"at": at, "component": term.component}.items() if x}
    return {"kind": term.kind, "strength": [term.strength]} | own


def as_toml(keys: Keys) -> str:
    return tomli_w.dumps(_plain(keys))


def _plain(value: Any) -> Any:
    """Without the brackets around lone values."""
    match value:
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case [int() | float() | str() as item]:
            return item
        case [dict(), *_]:
            return list(map(_plain, value))
    return value
