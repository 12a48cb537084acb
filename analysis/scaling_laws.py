"""The log-log plots behind γ/ν, β/ν and 1/ν.

python analysis/scaling_laws.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures

result = gmm_mpi.analyze(sys.argv[1:], method="default", write=False).models[0]
for draw in (figures.susceptibility_scaling, figures.magnetization_scaling, figures.slope_scaling):
    if figure := draw(result):
        figures.save(figure, draw.__name__)
