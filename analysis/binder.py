"""The crossings of U and ξ/L. Copy this, and restyle the figures as any Matplotlib figure.

python analysis/binder.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures

result = gmm_mpi.analyze(sys.argv[1:], method="default", write=False).models[0]
for draw in (figures.binder, figures.correlation_length):
    if figure := draw(result):
        figure.suptitle(f"σ² = {result.model.sigma2:g}", fontsize=10)
        figures.save(figure, draw.__name__)
