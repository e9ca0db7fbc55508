import warnings

import pytest

from benchmarks import suites
from benchmarks.adapters import features
from benchmarks.model import Sources
from penprec import penalties

SMALL = [case for case in suites.load("features").cases if case.kind == "grid"]


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case.name)
def test_each_feature_runs_twice_without_a_warning(case):
    with warnings.catch_warnings(action="error"):
        features.prepare(**case.inputs(Sources()))()


def test_every_penalty_family_is_timed():
    classes = {name: getattr(penalties, name) for name in penalties.__all__}
    families = {name for name, each in classes.items() if issubclass(each, penalties.Penalty)}
    # These two priors are L1 and Ridge under other parameters.
    for name in families - {"Penalty", "Laplace", "Normal"}:
        assert f"solve({name})" in features.FEATURES
