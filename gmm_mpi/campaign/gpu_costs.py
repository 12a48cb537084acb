"""What a chain costs on a GPU, which holds it whole."""

from collections import Counter

from gmm_mpi.boxes import Shape
from gmm_mpi.campaign.costs import Costs
from gmm_mpi.campaign.schedule import Option
from gmm_mpi.errors import BadInput
from gmm_mpi.gpu.estimates import STEP_SECONDS, require_room, seconds_per_step
from gmm_mpi.gpu.layout import Layout
from gmm_mpi.spec import Point
from gmm_mpi.study import Study


class GpuCosts(Costs):
    def __init__(
        self, study: Study, ranks: int, ranks_per_chain: int | None, free_bytes: float
    ) -> None:
        if ranks_per_chain not in (None, 1):
            raise BadInput("a GPU holds whole chains: --ranks-per-chain needs --device cpu")
        super().__init__(ranks, 1, free_bytes)
        self._chains: Counter[Shape] = Counter()
        for sampling in study.samplings + study.searches:
            self._chains[sampling.point.shape] += sampling.chains * sampling.realizations

    def seconds(self, point: Point, width: int) -> float:
        """A rank's chains of one shape share their launches."""
        crew = max(self._chains[point.shape] / self.ranks, 1)
        return seconds_per_step(point) + STEP_SECONDS / crew

    def nbytes(self, point: Point, width: int) -> float:
        return Layout(point).nbytes()

    def _estimate(self, point: Point) -> tuple[Option, ...]:
        require_room(point, self.memory)
        return (Option(1, self.seconds(point, 1)),)
