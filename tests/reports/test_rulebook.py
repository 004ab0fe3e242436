"""The page from which a clinician reviews the rules says what the rule files say."""

import re

import pytest

from ckd_core.care.follow_through import RULE_NAMED
from ckd_core.care.quality import MEASURES
from ckd_core.care.rules import RULES
from ckd_core.reports.document import Table
from ckd_core.reports.rulebook import URGENCY_TITLES, condition_words, rows_mentioning, rule_row, rulebook
from scripts.rules import PAGE, markdown


def rows_of(*sections):
    tables = (part for section in sections for part in section.parts if isinstance(part, Table))
    return [tuple(row) for table in tables for row in table.rows.to_numpy()]


def test_the_manuals_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == markdown(), "Run `python -m scripts.rules`"


def test_every_rule_is_listed_once_under_its_urgency_and_every_measure_too():
    sections = {section.title: section for section in rulebook()}
    for urgency, title in URGENCY_TITLES.items():
        listed = [(row[0].partition("\n")[2], row[3]) for row in rows_of(sections[title])]
        assert sorted(listed) == sorted((rule.advice, rule.source) for rule in RULES if rule.urgency is urgency)
    numbers = re.findall(r"^\| Rule (\d+)\.", markdown(), re.M)
    assert numbers == [str(number + 1) for number in range(len(RULES))]
    labels = [row[0].partition(".\n")[0] for row in rows_of(sections["Quality measures"])]
    assert labels == [measure.label for measure in MEASURES.values()]


def test_no_key_or_expression_is_shown():
    cells = " ".join(cell for row in rows_of(*rulebook()) for cell in row)
    assert re.findall(r"\S*[_{}<>=|]\S*", cells) == []


@pytest.mark.parametrize(
    ("name", "when"),
    [
        ("potassium_emergency", "Potassium 6.5 mmol/L or more in the past 90 days"),
        ("severe_anaemia", "Haemoglobin under 70 g/L (7 g/dL) in the past 90 days"),
        ("no_adult_figure", "No eGFR on record, and creatinine over 115 µmol/L (1.3 mg/dL)"),
        ("heavy_albuminuria", "ACR 70 mg/mmol (619 mg/g) or more"),
        ("recall_advanced", "eGFR under 30, and no eGFR test in the past year"),
        ("new_kidney_failure", "eGFR under 15 in the past 90 days, and lowest earlier eGFR 15 or more (or not known)"),
        ("rivaroxaban_reduce", "Taking rivaroxaban, and creatinine clearance 50 mL/min or less"),
        ("pregnancy_stop", "Pregnancy, and taking an ACE inhibitor, ARB or aliskiren"),
        ("rapid_decline", "Yearly change in eGFR under −5, and a sustained fall in eGFR of over 20%"),
        ("kfre", "Any of these:\n• five-year KFRE over 5%\n• outside the UK, and five-year KFRE 3% or more"),
        (
            "sglt2_inhibitor",
            "CKD, and not taking an SGLT2 inhibitor, and any of these:\n• diabetes\n• heart failure\n"
            "• ACR 20 mg/mmol (200 mg/g) or more\n• eGFR 45 or less",
        ),
    ],
)
def test_a_rule_says_when_it_applies_in_both_units(name, when):
    assert rule_row(RULE_NAMED[name])[1] == when


def test_a_rule_says_its_region_what_holds_it_back_and_what_it_gives_way_to():
    assert rule_row(RULE_NAMED["persistent_potassium"])[1:3] == (
        "CKD, and potassium 5.5 mmol/L or more, and previous potassium 5.5 mmol/L or more",
        "Adults, outside the UK.\n"
        "Held back by: unstable results; a kidney team follows them; dialysis or a transplant; palliative care.",
    )
    assert rule_row(RULE_NAMED["potassium_emergency"])[0].startswith("Rule 1. Send to hospital now.\n")
    assert rule_row(RULE_NAMED["potassium_high"])[2] == (
        "Any age, in every region.\nWith a caution for: palliative care; dialysis.\nGives way to rule 1."
    )


def test_the_limits_of_alerts_marks_and_letters_are_listed_too():
    rows = {row[0]: row[1:] for row in rows_of(*rulebook())}
    assert rows["Risk, within the top tier"][0].startswith("Up by 15 percentage points")
    assert rows["Done, if the action was for today"] == ("14 days",)
    assert rows["Near kidney failure, with no kidney team: talk in person"] == (
        "eGFR under 15, and no kidney team known to follow them",
        "No",
    )


def test_a_name_with_no_words_fails_rather_than_being_shown():
    with pytest.raises(KeyError, match="sodium"):
        condition_words(["sodium < 125"])


def test_a_search_keeps_the_rows_that_have_all_its_words():
    found = rows_mentioning(rulebook(), "STOPP  Metformin")
    assert [(section.title, [row[1] for row in rows_of(section)]) for section in found] == [
        ("Within two weeks", ["Taking metformin, and eGFR under 30"]),
        ("Routine", ["Taking metformin, and eGFR under 45"]),
    ]
    assert rows_mentioning(rulebook(), "(no such [drug") == []
