"""Profiles and correlators, of a study whose `measure` asks for them.

python analysis/profiles.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures

result = gmm_mpi.analyze(sys.argv[1:], write=False).models[0]
if figure := figures.profiles(result):
    figures.save(figure, "profiles")
