"""τ_int of M² against L.

python analysis/autocorrelation.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures

result = gmm_mpi.analyze(sys.argv[1:], write=False).models[0]
if figure := figures.autocorrelation(result):
    figures.save(figure, "autocorrelation")
