"""The study file: its keys, their limits, and its expansion into points and chains."""

from gmm_mpi.study.expansion import Sampling, Task
from gmm_mpi.study.study import Study

__all__ = ["Sampling", "Study", "Task"]
