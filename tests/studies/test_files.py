from datetime import date

import pytest

from ckd_core.cohorts.conditions import kinds_of
from ckd_core.errors import Refused
from ckd_core.features.blocks.registry import event_blocks
from ckd_core.studies.files import PRESETS, load_study, parse_study
from ckd_core.studies.study import Study

TOML = """
horizons = ["6m", "2y"]
tiers = [0.01, 0.1]

[population]
min_age = 18
history_days = 180

[index]
date = 2019-12-31

[outcome]
name = "CKD onset"
any = ["ckd"]

[features]
blocks = ["demographics", "labs"]

[arms.older]
horizons = ["1y"]
population.min_age = 65
features.blocks = ["demographics"]
"""


def parsed(text=TOML, arm=None):
    return parse_study(text.encode(), "mine", arm)


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_names_only_what_exists_and_survives_being_stored(name):
    study = load_study(name)
    assert all(map(kinds_of, study.conditions))
    assert event_blocks(study.features)
    assert Study.model_validate_json(study.model_dump_json()) == study


def test_a_file_saved_by_notepad_is_named_after_itself(tmp_path):
    (tmp_path / "mine.toml").write_text(TOML, encoding="utf-8-sig", newline="\r\n")
    study = load_study(str(tmp_path / "mine.toml"))
    assert study == parsed()
    assert (study.name, study.index.date) == ("mine", date(2019, 12, 31))


def test_an_arm_overrides_what_it_names_and_keeps_the_rest():
    study, older = parsed(), parsed(arm="older")
    assert (study.arm, study.population.min_age, study.features.blocks) == (None, 18, ("demographics", "labs"))
    assert (older.arm, older.population.min_age, older.features.blocks) == ("older", 65, ("demographics",))
    assert [horizon.key for horizon in older.horizons] == ["1y"]
    assert (older.population.history_days, older.outcome) == (180, study.outcome)


def test_an_unknown_arm_or_study_is_refused_with_the_choices():
    with pytest.raises(Refused, match=r"no arm 'younger'\. Its arms are: older"):
        parsed(arm="younger")
    with pytest.raises(Refused, match=r"no study 'onset'.*population-onset"):
        load_study("onset")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[population]", "[population", r"not valid TOML.*line 5"),
        ("min_age = 18", "minimum_age = 18", "population.minimum_age: there is no such setting"),
        ("min_age = 18", "min_age = -1", "population.min_age: .*greater than or equal to 0"),
        ("min_age = 18", 'min_age = "adult"', "population.min_age: .*integer"),
        ('name = "CKD onset"', "", "outcome.name: this setting is required"),
        ('"6m", "2y"', '"2 years"', "'2 years' is not a horizon"),
        ('"6m", "2y"', '"2y", "6m"', "shortest first"),
        ("0.01, 0.1", "0.1, 0.01", "rising risks"),
        ("0.01, 0.1", "1, 10", "tiers.0: .*less than 1"),
        ("date = 2019-12-31", 'date = 2019-12-31\nfirst = "ckd"', "index: give either date or first"),
        ("date = 2019-12-31", 'date = "31/12/2019"', "index.date: .*valid date"),
        ("[arms.older]", "[arms]", "each arm must be a table"),
    ],
)
def test_an_invalid_study_is_refused_in_plain_words(old, new, message):
    with pytest.raises(Refused, match=message) as refusal:
        parsed(TOML.replace(old, new))
    assert "'mine'" in str(refusal.value)
    assert not any(jargon in str(refusal.value) for jargon in ("pydantic", "Value error", "\n"))
