"""Draws figures of the report again, in a style of your own, into the current directory.

    python analysis/restyle.py DIR...

Each function of `figures` bears the name of its file in the report, and gives a Matplotlib figure.
"""

import sys

import gmm_mpi
from gmm_mpi.fss import figures
from gmm_mpi.fss.notation import describe

WANTED = (figures.binder, figures.collapse)


def restyled(figure, title):
    figure.set_size_inches(1.3 * figure.get_size_inches())
    figure.suptitle(title)
    for letter, axes in zip("abcdefghijkl", figure.axes, strict=False):
        axes.set_title(f"({letter})", loc="left")
        axes.grid(alpha=0.2)
    return figure


models = gmm_mpi.analyze(sys.argv[1:], write=False).models
for number, result in enumerate(models, 1):
    for draw in WANTED:
        if figure := draw(result):
            figures.save(restyled(figure, describe(result.model)), f"model{number}_{draw.__name__}")
        else:
            print(f"{describe(result.model)}: the data do not allow {draw.__name__}")
if figure := figures.phase_diagram(models):
    figures.save(restyled(figure, "The critical line"), "phase_diagram")
