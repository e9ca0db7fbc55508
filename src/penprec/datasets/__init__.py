"""Real data that ship with the package, and simulators with a known precision matrix."""

from penprec.datasets.real import (
    ConfoundedData,
    GraphData,
    LabelledData,
    load_fmri,
    load_khan,
    load_sachs,
)
from penprec.datasets.simulated import (
    Simulation,
    make_chain,
    make_factor,
    make_grid,
    make_hub,
    make_random,
    make_scale_free,
)

__all__ = [
    "ConfoundedData",
    "GraphData",
    "LabelledData",
    "Simulation",
    "load_fmri",
    "load_khan",
    "load_sachs",
    "make_chain",
    "make_factor",
    "make_grid",
    "make_hub",
    "make_random",
    "make_scale_free",
]
