"""The residuals of the fits, and the drift of each estimate with the smallest L.

python analysis/fit_quality.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures

result = gmm_mpi.analyze(sys.argv[1:], write=False).models[0]
for draw in (figures.residuals, figures.drift):
    if figure := draw(result):
        figures.save(figure, draw.__name__)
