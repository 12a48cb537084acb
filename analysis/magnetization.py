"""|M| against v.

python analysis/magnetization.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures

result = gmm_mpi.analyze(sys.argv[1:], method="default", write=False).models[0]
if figure := figures.magnetization(result):
    figure.axes[0].set_ylim(bottom=0)
    figures.save(figure, "magnetization")
