"""χ against v, and how the height and place of its peak scale.

python analysis/susceptibility.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures

result = gmm_mpi.analyze(sys.argv[1:], method="default", write=False).models[0]
for draw in (figures.susceptibility, figures.response, figures.peak_height, figures.peak_shift):
    if figure := draw(result):
        figures.save(figure, draw.__name__)
