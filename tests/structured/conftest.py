import json
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def marks():
    marks = json.loads(Path(__file__).with_name("marks.json").read_text())
    return marks | {"S": pd.DataFrame(marks["S"], index=marks["names"], columns=marks["names"])}
