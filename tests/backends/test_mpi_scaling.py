"""The scaling study's predictions, against closed forms on a clock that the test winds."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from launching import TESTS, needs_mpi, run

SCRIPTS = TESTS.parent / "scripts"


def test_predictions_follow_amdahls_law(monkeypatch):
    from scaling_study import prediction
    from scaling_study.prediction import Actor, Network, summary

    clock = [0.0]
    monkeypatch.setattr(prediction, "time", SimpleNamespace(process_time=lambda: clock[0]))

    def spend(seconds):
        clock[0] += seconds

    def shared(count, team):
        spend(len(range(count)[team.share(count)]))
        return team.sum(np.ones(1))

    def play(*part):
        actor = Actor(*part)
        with actor.phase("serial", ""):
            spend(3)
        with actor.phase("shared", ""):
            shared(101, actor)
        with actor.phase("tasks", ""):
            actor.map(lambda cost, _: spend(cost), [1, 2, 7, 3], [1, 2, 7, 3])
        with actor.phase("teams", ""):
            actor.map(shared, [12, 12], group_size=max(actor.size // 2, 1))
        return actor.record

    free = Network(0, np.inf)
    tape = play(free).tape
    for size, expected in ((2, [3, 51, 7, 12]), (8, [3, 13, 7, 3])):
        phases = summary([play(free, tape, rank, size) for rank in (0, size - 1)], {})["phases"]
        assert [phases[name] for name in ("serial", "shared", "tasks", "teams")] == expected
    slow = summary([play(Network(0.5, np.inf), tape, 7, 8)], {})
    assert slow["phases"]["shared"] == 13 + 3 * 0.5


@pytest.mark.slow
@pytest.mark.parametrize("base", ["auto", "mixture"])
def test_a_default_fit_can_be_played_as_one_of_many_ranks(base):
    """With more rows than the sample, so that a mixture's growth moves rows between ranks."""
    from mpimap.settings import Settings
    from scaling_study.cases import Case
    from scaling_study.prediction import Actor, Network, perform

    case = Case("", 100_000, 2, Settings(base=base, effort=0.1))
    alone = Actor(Network())
    expected = perform(case, alone, alone)["objective"]
    for rank, size in ((0, 2), (255, 256)):
        actor = Actor(Network(), alone.record.tape, rank, size)
        assert perform(case, actor, actor)["objective"] == pytest.approx(expected, abs=1e-6)


def test_tables_go_into_the_docs_and_nothing_else_changes(monkeypatch, tmp_path):
    pytest.importorskip("matplotlib")
    import scaling

    monkeypatch.setattr(scaling, "DOCS", tmp_path)
    page = tmp_path / "clusters.md"
    page.write_text("<!-- a -->\n<!-- end -->\nprose\n<!-- b -->\nold\n<!-- end -->")
    for picture in ("speed_up.png", "timeline.png"):
        (tmp_path / picture).touch()
    scaling.publish({"a": "1", "b": "2"}, tmp_path)
    expected = "<!-- a -->\n\n1\n\n<!-- end -->\nprose\n<!-- b -->\n\n2\n\n<!-- end -->"
    assert page.read_text() == expected


@needs_mpi
@pytest.mark.slow
def test_the_study_runs(tmp_path):
    command = [sys.executable, SCRIPTS / "scaling.py", "--cases", "sparse6", "--predict", "2", "8"]
    ended = run([*command, "--out", "study"], tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert "## predicted" in ended.stdout and "## check" in ended.stdout
    names = sorted(path.name for path in (tmp_path / "study").iterdir())
    assert names == ["speed_up.png", "study.json", "tables.md", "timeline.png"]
