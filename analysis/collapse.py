"""The data collapse, with the measured v_c and exponents.

python analysis/collapse.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures

result = gmm_mpi.analyze(sys.argv[1:], write=False).models[0]
if figure := figures.collapse(result):
    for axes in figure.axes:
        axes.axvline(0, color="grey", linewidth=0.5)
    figures.save(figure, "collapse")
