import io

import pytest

from penprec import PenalisedPrecision, PenalisedPrecisionIC, datasets
from penprec.penalties import MCP, Bridge

X = datasets.make_chain(100, 10, random_state=0).X


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, model, delay, stream=Terminal):
    monkeypatch.setattr("penprec._utils.progress._DELAY", delay)
    monkeypatch.setattr("sys.stderr", output := stream())
    model.fit(X)
    return output.getvalue()


@pytest.mark.parametrize("penalty", [MCP(0.1), Bridge(0.1, 1.5)])
def test_a_slow_fit_shows_its_status_on_a_terminal_alone(monkeypatch, penalty):
    model = PenalisedPrecision(penalty).fit(X)
    assert "penprec: " in shown(monkeypatch, model, 0.0)
    assert not shown(monkeypatch, model, 1e3) and not shown(monkeypatch, model, 0.0, io.StringIO)


def test_progress_can_be_turned_off(monkeypatch):
    assert shown(monkeypatch, PenalisedPrecisionIC(MCP()), 0.0)
    assert not shown(monkeypatch, PenalisedPrecisionIC(MCP(), progress=False), 0.0)
