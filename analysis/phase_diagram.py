"""The critical line v_c(σ²), of a study with several σ².

python analysis/phase_diagram.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures

if figure := figures.phase_diagram(gmm_mpi.analyze(sys.argv[1:], write=False).models):
    figures.save(figure, "phase_diagram")
