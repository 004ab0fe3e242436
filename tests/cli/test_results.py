from types import SimpleNamespace

import pytest

from ckd_core.cli.results import run_json
from ckd_core.cli.studies import STUDIES
from ckd_core.evaluation.comparison import Comparison, Result
from ckd_core.evaluation.performance import Performance
from ckd_core.studies.files import PRESETS
from ckd_core.studies.horizons import FIVE_YEARS

RUN = SimpleNamespace(name="m", version=1, synthetic=False)


def said(everyone, beside, exported):
    results = [(Result("cox", FIVE_YEARS, Performance(*counts, *[0.5] * 7)),) for counts in (everyone, beside)]
    comparison = Comparison(*results, "cox", f"KFRE scores {beside[0]} of the {everyone[0]} patients")
    card = SimpleNamespace(comparison=comparison, chosen="cox", predictors=(), later=None, notes=())
    return run_json(RUN, card, exported)


@pytest.mark.parametrize(
    ("beside", "shown"),
    [
        ((300, 40), [(500, 80, 0.5), (300, 40, 0.5)]),
        ((300, 4), [(500, 80, 0.5), (None, None, None)]),
        ((300, 77), [(None, None, 0.5), (None, None, 0.5)]),
    ],
)
def test_a_studys_json_keeps_its_keys_and_gives_away_no_small_count(beside, shown):
    exported, exact = (said((500, 80), beside, each) for each in (True, False))
    figures = [exported[key]["cox"]["5y"] for key in ("candidates", "beside_equations")]
    assert [(each["n"], each["events"], each["observed"]) for each in figures] == shown
    assert (list(exported), list(figures[1])) == (list(exact), list(exact["beside_equations"]["cox"]["5y"]))
    assert exact["beside_equations"]["cox"]["5y"]["events"] == beside[1]
    assert "300" in exact["reason"] and "300" not in exported["reason"]


def test_the_help_names_every_preset():
    assert [name for name in PRESETS if name not in STUDIES] == []
