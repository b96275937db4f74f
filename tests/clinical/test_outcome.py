import numpy as np
import pytest

from dosevox import DosevoxError
from dosevox.clinical.outcome import read_outcome
from dosevox.clinical.unknown_codes import suspected_codes

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "keywords"),
    [
        ([0, 1, NAN, 1], {}),
        (["0", "1.0", "NA", "1"], {}),
        (["no", "Yes ", "", "YES"], {}),
        (["FALSE", "TRUE", None, "true"], {}),
        ([False, True, None, True], {}),
        (["N", 1, "n/a", "y"], {}),
        ([1, 2, NAN, 3], {"event_from": 2}),
        ([0, 2, 9, 4], {"event_from": 2, "missing": [9]}),
        ([0, 9, NAN, 2], {"event_from": 2, "real_values": [9]}),
        ([2, 1, NAN, 1], {"events": [1.0]}),
        (["alive", "Dead", NAN, "dead"], {"events": ["DEAD"]}),
        (["a", "b", "lost", "c"], {"events": ["b", "c"], "missing": ["lost"]}),
    ],
)
def test_every_coding_gives_the_same_outcome(cells, keywords):
    outcome = read_outcome(cells, **keywords)
    assert outcome.kind == "binary"
    np.testing.assert_array_equal(outcome.values, [0, 1, NAN, 1])
    assert outcome.known.tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("cells", "keywords", "message"),
    [
        ([1, 2, 2], {}, r"1 \(1 patient\), 2 \(2 patients\).*1: no event, 2: event"),
        ([0, 1, 2, 3] * 5, {}, "event_from = 2.*continuous = true"),
        (["case", "control"], {}, r"'case' \(1 patient\).*events = "),
        ([0, 1, 1, 9], {}, r"missing = \[9\]"),
        ([0, 1, 1, -1], {}, r"missing = \[-1\]"),
        ([0, 1, 2, 3, 9], {"event_from": 2}, r"9 \(1 patient: unknown\?\)"),
        ([0, 1, 2, 99], {"event_from": 2}, r"missing = \[99\]"),
        ([0, 1, 2, -1], {"event_from": 2}, r"missing = \[-1\]"),
        ([0, 1, 2, 3, 4, 5, 8, 9], {"event_from": 2}, r"missing = \[8, 9\]"),
        ([0, 1, 2, -2], {"event_from": 2}, r"missing = \[-2\]"),
        ([0, 1, 2, 7, 8, 9], {"event_from": 2}, r"missing = \[7, 8, 9\]"),
        ([0, 1, 2, 9], {"events": [2]}, r"missing = \[9\]"),
        ([0, 1, 2, 9], {"continuous": True}, r"missing = \[9\]"),
        ([*range(20, 80), 999], {}, r"missing = \[999\]"),
        ([*range(20, 80), "lost"], {}, "'lost'"),
        ([0, 1, "2b"], {"event_from": 2}, "needs numbers"),
        (["mild", "severe", "lost"], {"events": ["severe"]}, "not stated"),
        (["severe", "unknown"], {"events": ["severe"]}, "unknown"),
        ([0, 0, NAN], {}, "only one value"),
        ([0, 1, 1], {"event_from": 2}, "only one value"),
        ([NAN, ""], {}, "No patient"),
        ([0, 1], {"event_from": 1, "continuous": True}, "more than one"),
        ([0, 1], {"time": [3, -1]}, "negative"),
        ([0, 1], {"time": [3, "2021-03-04"]}, "should hold numbers"),
        ([0, 0], {"time": [3, 4]}, "only one value"),
        (np.arange(30.0), {"time": np.arange(30.0)}, "which values"),
    ],
)
def test_nothing_is_guessed(cells, keywords, message):
    with pytest.raises(DosevoxError, match=message):
        read_outcome(cells, **keywords)


@pytest.mark.parametrize(
    ("cells", "keywords"),
    [
        (np.random.default_rng(0).normal(size=50), {}),
        (list(range(11)) * 3, {}),
        ([21.9, 63.5, 38.4, 50.0, 44.1, 47.2], {}),
        ([0, 1, 2, 3], {"continuous": True}),
    ],
)
def test_scales_are_continuous(cells, keywords):
    outcome = read_outcome(cells, **keywords)
    assert outcome.kind == "continuous"
    np.testing.assert_array_equal(outcome.values, cells)


def test_times_and_competing_events():
    outcome = read_outcome([1, 0, 2, 1], time=[3, "4.5", 1, None], competing=[2])
    assert outcome.kind == "survival"
    known = outcome.take(outcome.known)
    assert (known.values.tolist(), known.time.tolist()) == ([1, 0, 0], [3, 4.5, 1])
    assert known.competing.tolist() == [False, False, True]
    assert read_outcome([1, 1], time=[3, 4]).values.sum() == 2


@pytest.mark.parametrize(
    "scale",
    [range(11), range(100), [0, 33, 67, 100], range(-3, 4), [-1, 1], [45, 60, 71, 77, 88], [0, 50]],
)
def test_true_scales_raise_no_suspicion(scale):
    assert suspected_codes(np.array(scale, float)) == []
