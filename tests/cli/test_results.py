from fractions import Fraction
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
    results = [
        (Result("cox", FIVE_YEARS, Performance(n, events, *[events / n] * 7)),) for n, events in (everyone, beside)
    ]
    comparison = Comparison(*results, "cox", f"KFRE scores {beside[0]} of the {everyone[0]} patients")
    card = SimpleNamespace(
        comparison=comparison, chosen="cox", predictors=(), later=None, notes=(), notes_without_counts=None, study=None
    )
    return run_json(RUN, card, exported)


@pytest.mark.parametrize(
    ("beside", "shown"),
    [
        ((500, 80), [(500, 80, 0.16), (500, 80, 0.16)]),
        ((300, 40), [(500, 80, 0.16), (None, None, None)]),
        ((300, 4), [(500, 80, 0.16), (None, None, None)]),
        ((300, 77), [(500, 80, 0.16), (None, None, None)]),
    ],
)
def test_a_studys_json_keeps_its_keys_and_gives_away_no_small_count(beside, shown):
    exported, exact = (said((500, 80), beside, each) for each in (True, False))
    figures = [exported[key]["cox"]["5y"] for key in ("candidates", "beside_equations")]
    assert [(each["n"], each["events"], each["observed"]) for each in figures] == shown
    assert (list(exported), list(figures[1])) == (list(exact), list(exact["beside_equations"]["cox"]["5y"]))
    assert exact["beside_equations"]["cox"]["5y"]["events"] == beside[1]
    assert str(beside[0]) in exact["reason"] and str(beside[0]) not in exported["reason"]


def test_no_rate_in_a_studys_json_is_exact_enough_to_give_its_counts():
    def fractions(exported):
        figures = said((500, 80), (299, 77), exported)["beside_equations"]["cox"]["5y"].values()
        return {Fraction(each).limit_denominator(500) for each in figures if each is not None}

    assert Fraction(77, 299) in fractions(exported=False)
    assert fractions(exported=True) and Fraction(77, 299) not in fractions(exported=True)


def test_the_help_names_every_preset():
    assert [name for name in PRESETS if name not in STUDIES] == []
