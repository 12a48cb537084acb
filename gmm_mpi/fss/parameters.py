"""What a study can vary: v, σ², and the strength of each term."""

from dataclasses import replace
from typing import NamedTuple

from gmm_mpi.model.action import Model, Term
from gmm_mpi.spec import Point


class Parameter(NamedTuple):
    field: str  # "v", "sigma2", "linear" or "quadratic"
    place: int = 0  # among the terms
    kind: str = ""  # of the term

    @property
    def key(self) -> str:
        """As `--set` names it."""
        return f"{self.field}.{self.place}.strength" if self.kind else self.field

    @property
    def text(self) -> str:
        return {"v": "v", "sigma2": "σ²", "linear": "h", "quadratic": "r"}[self.field]

    @property
    def label(self) -> str:
        """For a figure's axis."""
        symbol = "$σ^2$" if self.field == "sigma2" else f"${self.text}$"
        return symbol if self.kind in ("", "constant") else f"{self.kind} {symbol}"

    @property
    def is_uniform_field(self) -> bool:
        return (self.field, self.kind) == ("linear", "constant")

    @property
    def critical_name(self) -> str:
        return "strength_c" if self.kind else f"{self.field}_c"

    def of(self, point: Point) -> float:
        return point.v if self.field == "v" else self.value_in(point.model)

    def value_in(self, model: Model) -> float:
        if not self.kind:
            return model.sigma2
        terms: tuple[Term, ...] = getattr(model, self.field)
        return terms[self.place].strength if terms else 0.0

    def _others(self, model: Model) -> list[Term]:
        return [term for i, term in enumerate(getattr(model, self.field)) if i != self.place]

    def rest_of(self, model: Model) -> str:
        """Equal for models that differ in this parameter alone."""
        if not self.kind:
            return repr(vars(model) | {"sigma2": None})
        own = replace(getattr(model, self.field)[self.place], strength=0.0)
        return repr(vars(model) | {self.field: [own, *self._others(model)]})

    def without_field(self, model: Model) -> Model | None:
        """The model at strength zero, if a study then drops all the terms of h or of r."""
        if self.kind in ("", "defect") or any(
            term.strength or term.kind == "defect" for term in self._others(model)
        ):
            return None
        return replace(model, **{self.field: ()})  # type: ignore[arg-type]


COUPLING, VARIANCE = Parameter("v"), Parameter("sigma2")


def parameters_of(model: Model) -> list[Parameter]:
    fields = {"linear": model.linear, "quadratic": model.quadratic}
    terms = (Parameter(name, i, t.kind) for name, own in fields.items() for i, t in enumerate(own))
    return [VARIANCE, *terms]
