"""Every care rule, threshold and source in a clinician's words, for the Care rules page and docs/rules.md.

Each figure is read from the rule files or from the constant that the code uses. `care/data/wording.toml` has the
words for the names in a condition. In a table's cell, a line break separates alternatives or remarks.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product

import pandas as pd

from ckd_core.care.actions import MARKED_HAZARD_RATIO, MARKED_RISK_GAIN
from ckd_core.care.findings import KDIGO_MG_G_PER_MG_MMOL, ON_DIALYSIS_EGFR
from ckd_core.care.follow_through import DONE_LASTS_DAYS, DONE_TODAY_LASTS_DAYS, SEEN_LASTS_DAYS, UNSEEN_DAYS
from ckd_core.care.quality import MEASURES, NEEDS, DataNeed, QualityMeasure
from ckd_core.care.rules import (
    CODED,
    COUNTS,
    DRUGS,
    REASONS,
    RESULTS,
    RULES,
    TERMS,
    TESTS_A_YEAR,
    UNCHECKED,
    ActionKind,
    CareRule,
    Condition,
    Urgency,
    data_file,
)
from ckd_core.care.state import course, unsettled
from ckd_core.care.state.on_record import REFILL_DAYS
from ckd_core.care.state.patients import SAME_SAMPLE_DAYS
from ckd_core.care.values import DIPSTICK_GRADES
from ckd_core.clinical.egfr import ADULT_AGE, equations_of
from ckd_core.clinical.staging import A_RANGES_MG_G, G_RANGES
from ckd_core.clinical.units import MG_G_PER_MG_MMOL, UMOL_L_PER_MG_DL, UNITS, unit_in
from ckd_core.cohorts.conditions import SUSTAINED_DAYS
from ckd_core.cohorts.tallies import USUAL_SUPPLY_DAYS
from ckd_core.features.history import SLOPE_DAYS
from ckd_core.reports.document import Section, Table, Text
from ckd_core.reports.letters.for_patients import LOW_RISK
from ckd_core.reports.letters.recipients import BARS, NEEDS_CARE_TODAY
from ckd_core.reports.letters.wording import LetterKind
from ckd_core.studies.horizons import DAYS_PER_YEAR
from ckd_core.terminology.code_sets import CODE_SETS

MODEL_LABELLED = "These rules are model-labelled: drafted by an AI model and not checked by a clinician."
HOW_TO_READ = (
    "A rule reads the newest result, however old, unless it gives a time. An action that is held back stays on the "
    "patient's page with the reason. One that gives way is left out while the other rule is open. eGFR is in "
    "mL/min/1.73 m², AKI is acute kidney injury, and KFRE is the Kidney Failure Risk Equation. Definitions has the "
    "other terms."
)
URGENCY_TITLES = {Urgency.TODAY: "Today", Urgency.SOON: "Within two weeks", Urgency.ROUTINE: "Routine"}

_WORDS = data_file("wording")
_KIND_TITLES = {
    ActionKind.ASSESS: "See or telephone",
    ActionKind.REFER: "Refer",
    ActionKind.PLAN: "Plan for kidney failure",
    ActionKind.DRUG: "Stop or check a drug",
    ActionKind.TREAT: "Start a treatment",
    ActionKind.TEST: "Order a test",
    ActionKind.CODE: "Record a diagnosis",
}
_REGION_TESTS = ("nice", "kdigo", "unless kdigo")
_LIMITS = {"<": "under {}", "<=": "{} or less", ">": "over {}", ">=": "{} or more"}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_AGO = {"<": "{} under {} ago", "<=": "{} in the past {}", ">": "no {} in the past {}", ">=": "last {} at least {} ago"}
_OWN = "This product's own"
_AS_LISTED = sorted(RULES, key=lambda rule: (-rule.urgency, list(ActionKind).index(rule.kind)))
_NUMBERS = {rule.name: number for number, rule in enumerate(_AS_LISTED, 1)}


def rulebook() -> list[Section]:
    return [*map(_rules_of, URGENCY_TITLES), _definitions(), _quality(), _alerts_and_gaps(), _marks_and_letters()]


def rows_mentioning(sections: Sequence[Section], search: str) -> list[Section]:
    """The sections cut down to the rows that hold every word of the search, in any case."""

    def mentions(row: pd.Series) -> bool:
        return all(word in " ".join(row).casefold() for word in search.casefold().split())

    found = []
    for section in sections:
        tables = [part for part in section.parts if isinstance(part, Table)]
        tables = [replace(each, rows=each.rows[each.rows.apply(mentions, axis=1)]) for each in tables]
        found.append(Section(section.title, [each for each in tables if len(each.rows)]))
    return [section for section in found if section.parts]


def condition_words(condition: Condition, also: Sequence[str] = ()) -> str:
    """What every alternative needs, with `also`, and then a line for the rest of each alternative."""
    alternatives = [_phrases(tests) for tests in _spelt_out(condition)]
    shared = [phrase for phrase in alternatives[0] if all(phrase in each for each in alternatives)]
    rests = [[phrase for phrase in each if phrase not in shared] for each in alternatives]
    if not all(rests):
        return _capital(", and ".join([*shared, *also]))
    lead = _capital(", and ".join([*shared, *also, "any of these:"]))
    return _lines(lead, *(f"• {', and '.join(each)}" for each in rests))


def _spelt_out(condition: Condition) -> Iterator[list[str]]:
    """Each alternative's tests, with every term multiplied out that is neither named nor a group of drugs."""

    def choices(test: str) -> Iterable[list[str]]:
        if test in TERMS and test not in _WORDS["terms"] and not _drugs(test):
            return _spelt_out(TERMS[test])
        return [[test]]

    for alternative in condition:
        for parts in product(*map(choices, alternative.split(" and "))):
            yield list(chain(*parts))


def _phrases(tests: Sequence[str]) -> list[str]:
    """A result's age is said with the result, as in "potassium 6 mmol/L or more in the past 90 days"."""
    phrases: dict[str, str] = {}
    for test in tests:
        name, *comparison = test.split()
        result = next((each for each in phrases if f"{each.split()[0]}_days" == name and " " in each), None)
        if result and comparison[0] == "<=" and comparison[1].isdigit():
            phrases[result] += f" in the past {_period(float(comparison[1]))}"
        else:
            phrases[test] = _phrase(test)
    return list(phrases.values())


def _phrase(test: str) -> str:
    """One test in words. A name that has no words raises KeyError, so that no key reaches the page."""
    if test in _WORDS["tests"]:
        return str(_WORDS["tests"][test])
    match test.split():
        case ["missing", name]:
            return f"no {RESULTS[name].label} on record"
        case ["unless", "missing", name]:
            return f"{RESULTS[name].label} on record"
        case ["not" | "unless" as negation, name]:
            return _denied(negation, name)
        case ["unless", name, sign, limit]:
            unknown = "" if name in _WORDS["events"] else " (or not known)"
            return _comparison(name, _OPPOSITES[sign], float(limit)) + unknown
        case [name, sign, limit]:
            return _comparison(name, sign, float(limit))
    if test in _WORDS["terms"]:
        return str(_WORDS["terms"][test]["name"])
    if drugs := _drugs(test):
        return f"taking {_any_of(drugs)}"
    return REASONS[test]


def _denied(negation: str, name: str) -> str:
    """`not` needs the data to show that a thing is false, and `unless` only that they do not show it true."""
    if drugs := _drugs(name):
        return f"{'not taking' if negation == 'not' else 'not known to take'} {_any_of(drugs)}"
    if name in TERMS and name not in _WORDS["terms"]:
        return " and ".join(_phrase(f"unless {each}") for each in TERMS[name])
    return f"no record of {_phrase(name)}"


def _drugs(name: str) -> list[str]:
    """The drugs that a name stands for; empty if it stands for anything else."""
    if name in DRUGS or name in _WORDS["drugs"]:
        return [_WORDS["drugs"].get(name) or DRUGS[name].label]
    members = [_drugs(each) for each in TERMS.get(name, ())]
    return [drug for each in members for drug in each] if all(members) else []


def _any_of(drugs: Sequence[str]) -> str:
    *others, last = " or ".join(drugs).split(" or ")
    return f"{', '.join(others)} or {last}" if others else last


def _comparison(name: str, sign: str, limit: float) -> str:
    if name in _WORDS["events"]:
        period = _period(limit) if sign in ("<=", ">") else _duration(limit)
        return _AGO[sign].format(_WORDS["events"][name], period)
    if name in COUNTS:
        counted = [_phrase(each).removeprefix("taking ") for each in COUNTS[name]]
        return f"{_LIMITS[sign].format(f'{limit:g}')} of these ({'; '.join(counted)})"
    value = _WORDS["values"][name]
    return str(value["says"].format(_LIMITS[sign].format(_amount(limit, value.get("unit", "")))))


def _amount(limit: float, unit: str) -> str:
    """A limit with its unit. Where laboratories differ, the SI unit comes first and the US unit in brackets."""
    match unit:
        case "share":
            return f"{limit * 100:g}%"
        case "days":
            return _duration(limit)
        case "grade":
            return DIPSTICK_GRADES[int(limit)]
        case "KDIGO's mg/g":
            return f"{limit / KDIGO_MG_G_PER_MG_MMOL:g} mg/mmol ({limit:,g} mg/g)"
        case "mg/mmol":
            return f"{limit:g} mg/mmol ({limit * MG_G_PER_MG_MMOL:,.0f} mg/g)"
        case "µmol/L":
            return f"{limit:g} µmol/L ({limit / UMOL_L_PER_MG_DL:.1f} mg/dL)"
    if unit in UNITS:
        si = unit_in(unit, si=True)
        return f"{limit / UNITS[unit][si].factor:.0f} {si} ({limit:g} {unit_in(unit, si=False)})"
    return f"{limit:g} {unit}".strip().replace("-", "−")


def _duration(days: float) -> str:
    """In days, unless that is six or more whole months to within a day."""
    months = round(days / DAYS_PER_YEAR * 12)
    if months < 6 or abs(days - months * DAYS_PER_YEAR / 12) >= 1:
        return f"{days:g} days"
    if months % 12:
        return f"{months} months"
    return "1 year" if months == 12 else f"{months // 12} years"


def _period(days: float) -> str:
    """What follows "in the past"."""
    return _duration(days).removeprefix("1 ")


def _capital(text: str) -> str:
    return text if text.startswith("eGFR") else text[:1].upper() + text[1:]


def _lines(*lines: str) -> str:
    return "\n".join(line for line in lines if line)


def _table(caption: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    return Table(pd.DataFrame(list(rows), columns=list(headers)), caption)


def _rules_of(urgency: Urgency) -> Section:
    headers, tables = ("Action", "When", "For whom", "Source"), []
    for kind, title in _KIND_TITLES.items():
        if rules := [rule for rule in _AS_LISTED if rule.urgency is urgency and rule.kind is kind]:
            tables.append(_table(title, headers, map(rule_row, rules)))
    return Section(URGENCY_TITLES[urgency], tables)


def rule_row(rule: CareRule) -> tuple[str, str, str, str]:
    """The action with its advice, when it applies, for whom, and its source."""
    action = rule.do.partition(":")[0].replace("{drugs}", "the drug").replace(" stage {stage}", "")
    region, when = _region(rule.when)
    if len(when) == 1 and re.search(r"\d", " ".join(TERMS.get(when[0], ()))):
        # A term that is the whole condition shows its thresholds in place of its name.
        when = TERMS[when[0]]
    taken = [drug for each in rule.drugs for drug in _drugs(each)]
    earlier = sorted(_NUMBERS[each.name] for each in RULES[: RULES.index(rule)] if each.topic == rule.topic)
    return (
        _lines(f"Rule {_NUMBERS[rule.name]}. {action}.", rule.advice),
        condition_words(when, [f"taking {_any_of(taken)}"] if taken else []),
        _lines(
            f"{'Any age' if rule.children else 'Adults'}, {region}.",
            _listed("Held back by", map(_reason, rule.held_by)),
            _listed("With a caution for", map(_reason, rule.cautions)),
            f"Gives way to rule{'s' if earlier[1:] else ''} {', '.join(map(str, earlier))}." if earlier else "",
        ),
        rule.source,
    )


def _region(condition: Condition) -> tuple[str, Condition]:
    """The region that every alternative asks for, if there is one, and the condition without it."""
    alternatives = [each.split(" and ") for each in condition]
    for test in _REGION_TESTS:
        if all(test in each for each in alternatives):
            return _phrase(test), [" and ".join(part for part in each if part != test) for each in alternatives]
    return "in every region", condition


def _reason(term: str) -> str:
    """A term is worded from its definition, and anything else as on the patient's page."""
    if term not in TERMS:
        return REASONS[term]
    return " or ".join(" and ".join(_phrases(tests)) for tests in _spelt_out([term]))


def _listed(lead: str, items: Iterable[str]) -> str:
    listed = "; ".join(dict.fromkeys(items))
    return f"{lead}: {listed}." if listed else ""


def _definitions() -> Section:
    terms = [
        (_capital(entry["name"]), condition_words(TERMS[term]), entry.get("source", _OWN))
        for term, entry in _WORDS["terms"].items()
    ]
    lasting = [
        (" or ".join(CODE_SETS[name].label for name in coded.sets), _duration(coded.counts_for_days))
        for coded in CODED.values()
        if math.isfinite(coded.counts_for_days)
    ]
    schedule = [
        (f"{g}, eGFR {G_RANGES[g]}", *(", ".join(map(str, TESTS_A_YEAR[by][g])) for by in ("nice", "kdigo")))
        for g in G_RANGES
    ]
    categories = ", ".join(f"{a} ({limits} mg/g)" for a, limits in A_RANGES_MG_G.items())
    return Section(
        "Definitions",
        [
            _table("Terms in the rules", ("Term", "Means", "Source"), terms),
            _table("How the record is read", ("Term", "Means", "Source"), _methods()),
            _table(
                "Diagnoses that lapse; all others count for ever",
                ("Diagnosis", "Counts for, after its last code"),
                lasting,
            ),
            _table(
                "Tests of eGFR a year",
                ("Stage", "In the UK (NICE NG203, table 2)", "Elsewhere (KDIGO 2024, Figure 13)"),
                schedule,
            ),
            Text(f"The three figures are for an ACR in {categories}. With no ACR, the first is used."),
        ],
    )


def _methods() -> Iterator[tuple[str, str, str]]:
    """What the rules take as given, because it is worked out in `care/state` or `care/findings.py`."""
    uk, elsewhere = equations_of("uk"), equations_of(None)
    sustained = _duration(SUSTAINED_DAYS)
    yield "Adult", f"Age {ADULT_AGE} or more, or not on record. No eGFR is worked out for a child.", _OWN
    yield (
        "eGFR",
        _lines(
            f"A supplied eGFR is used as given. Otherwise it is by {uk.creatinine.label} in the UK, and "
            f"{elsewhere.creatinine.label} elsewhere, with no term for race.",
            f"With a cystatin C within {SAME_SAMPLE_DAYS} days of the creatinine, the combined equation is used. With "
            f"a later one, or no creatinine, it is {uk.cystatin.label}.",
        ),
        "Levey 2009; Inker 2012 and 2021; NICE NG203",
    )
    yield (
        "ACR",
        _lines(
            f"1 mg/mmol is {MG_G_PER_MG_MMOL} mg/g. KDIGO's round limits differ by a factor of "
            f"{KDIGO_MG_G_PER_MG_MMOL}, and apply in the unit in which the result was given.",
            "A PCR counts as an ACR test, and so does a test with no result. A dipstick does not.",
        ),
        "KDIGO 2024",
    )
    yield (
        "AKI by creatinine",
        _lines(
            f"The baseline is the lowest creatinine of the {unsettled.RECENT_DAYS} days before, or the median of the "
            f"rest of the past {_period(unsettled.BASELINE_DAYS)} if that is lower.",
            f"Stage 1 is {unsettled.STAGE_1} times the baseline, or a rise of over "
            f"{_amount(unsettled.SUDDEN_RISE, 'µmol/L')} in {unsettled.SUDDEN_DAYS} days.",
            f"Stage 2 is {unsettled.STAGE_2} times the baseline.",
            f"Stage 3 is {unsettled.STAGE_3} times, or {unsettled.STAGE_1} times and over "
            f"{_amount(unsettled.VERY_HIGH, 'µmol/L')}.",
        ),
        "NHS England's AKI algorithm. Think Kidneys' times to respond could not be confirmed for stages 1 and 3, so "
        "the patient is taken to be acutely ill",
    )
    yield (
        "AKI that has not recovered",
        _lines(
            f"The newest creatinine has a stage or, within {sustained} of the first that did, is still "
            f"{unsettled.STAGE_1} times the baseline.",
            f"It is relapsing at {unsettled.STAGE_1} times the lowest since its peak.",
            f"A level that has stayed under {unsettled.PLATEAU} times its lowest for {sustained} is chronic, not AKI.",
        ),
        _OWN,
    )
    yield (
        "Usual and earlier eGFR",
        _lines(
            "The usual eGFR is found as the baseline for AKI is, from outpatient results, and is never above every "
            "recent one.",
            f"The lowest earlier eGFR leaves out the {course.NEW_DAYS} days before the newest.",
            "A result has been low, or raised, since the first abnormal one with no normal one after it.",
        ),
        _OWN,
    )
    yield (
        "Sustained fall",
        _lines(
            f"It needs {course.FEWEST_RESULTS} outpatient results over {sustained}, leaving out any during a past AKI "
            "or before a transplant.",
            f"Two or more later results, spanning {course.CONFIRMED_DAYS} days, are all at least "
            f"{1 - course.STAYS_BELOW:.0%} below the mean of the earlier ones.",
            "The fall is from that mean to the newest result.",
            f"That step, or the trend, is at least {course.STANDARD_ERRORS} standard errors, taking creatinine to vary "
            f"by {course.CREATININE_NOISE:.0%}.",
            f"It looks back {_duration(SLOPE_DAYS)}. A fall within a year looks back "
            f"{_duration(course.FALL_YEAR_DAYS)}, to allow for a late test.",
        ),
        f"{_OWN}: neither NICE nor KDIGO gives a formula",
    )
    yield (
        "Yearly change in eGFR",
        f"The least-squares slope over {_duration(SLOPE_DAYS)}, from at least {course.FEWEST_RESULTS} outpatient "
        "results that span a year.",
        _OWN,
    )
    yield (
        "Probably on dialysis",
        f"Results come from a dialysis unit on days at least {unsettled.UNIT_SPAN_DAYS} days apart, unless the eGFR "
        f"was never under {unsettled.OFF_DIALYSIS_EGFR} or has since recovered.",
        _OWN,
    )
    short: dict[int, list[str]] = {}
    for name, drug in DRUGS.items():
        if drug.usual_days != USUAL_SUPPLY_DAYS:
            short.setdefault(drug.usual_days, []).extend(_drugs(name))
    yield (
        "Taking a drug",
        _lines(
            "A prescription counts while its supply lasts, and then for one usual supply more. Doses are not read.",
            f"The usual supply is {USUAL_SUPPLY_DAYS} days, with these exceptions.",
            *(_listed(f"{days} days", drugs) for days, drugs in sorted(short.items())),
            "An ACE inhibitor and an ARB are a switch, not a pair, if the older was not refilled and either has run "
            f"out or the newer has been refilled after {REFILL_DAYS} days or more.",
        ),
        _OWN,
    )
    yield (
        "Kidney function for drugs",
        _lines(
            "Creatinine clearance is by Cockcroft-Gault. With no weight, eGFR stands in and the action says so.",
            f"On dialysis, both count as {ON_DIALYSIS_EGFR} or less.",
            "STOPP's and Beers' limits are applied at every adult age. Anticoagulants' are for atrial fibrillation.",
        ),
        _OWN,
    )


def _quality() -> Section:
    return Section(
        "Quality measures",
        [
            Text(
                "Each is modelled on an official measure, and is not that measure. Whatever holds back a measure's "
                "rule takes a patient out of the count, whether or not they meet it."
            ),
            _table("", ("Measure", "Who counts", "Who meets it", "Modelled on"), map(_measure_row, MEASURES.values())),
        ],
    )


def _measure_row(measure: QualityMeasure) -> tuple[str, str, str, str]:
    if measure.advises and measure.rule:
        counted, met = (
            f"Adults for whom rule {_NUMBERS[measure.rule]} would otherwise be open",
            _phrase(measure.advises),
        )
    else:
        held = f"Adults for whom rule {_NUMBERS[measure.rule]} is not held back, with:" if measure.rule else ""
        counted, met = _lines(held, condition_words(measure.when)), condition_words(measure.numerator)
    return (
        _lines(f"{measure.label}.", _listed("It needs", (_need(NEEDS[name]) for name in measure.needs))),
        counted,
        _lines(_capital(met), "Lower is better." if measure.lower_is_better else ""),
        _capital(measure.modelled_on),
    )


def _need(need: DataNeed) -> str:
    if not need.days:
        return need.what
    return f"{need.what} (going back {_duration(need.days)}{', for a past quarter' if need.current else ''})"


def _alerts_and_gaps() -> Section:
    worse = []
    for name, result in RESULTS.items():
        if result.ratio:
            change = f"{abs(result.ratio**result.worse - 1):.0%}"
        elif result.step:
            change = _amount(result.step, _WORDS["values"][name]["unit"])
        else:
            continue
        worse.append((_capital(result.label), f"{'Up' if result.worse > 0 else 'Down'} by {change} or more"))
    hazard = f"to {MARKED_HAZARD_RATIO} times the hazard, as from 10% to {1 - 0.9**MARKED_HAZARD_RATIO:.0%}"
    worse.append(("Risk, within the top tier", f"Up by {MARKED_RISK_GAIN * 100:g} percentage points, or {hazard}"))
    unchecked = [(_capital(words), condition_words(condition)) for words, condition in UNCHECKED.items()]
    return Section(
        "Alerts and blind spots",
        [
            _table("A marked worsening", ("Result", "Change"), worse),
            Text(
                "A marked worsening behind an urgent action or a referral raises an alert, and behind any action that "
                "has been marked it brings the action back. The changes in eGFR and ACR are KDIGO 2024's (practice "
                "points 2.1.3–2.1.5), and potassium's is one of the UK Kidney Association's bands. The rest are this "
                "product's own. A move to a higher tier raises an alert too."
            ),
            _table("What a patient's page lists as not checked", ("Not checked", "When"), unchecked),
        ],
    )


def _marks_and_letters() -> Section:
    marks = [
        ("Done", _duration(DONE_LASTS_DAYS)),
        ("Done, if the action was for today", _duration(DONE_TODAY_LASTS_DAYS)),
        ("Referred, with no visit to a kidney clinic", _duration(UNSEEN_DAYS)),
        ("Seen by the kidney clinic", _duration(SEEN_LASTS_DAYS)),
    ]
    bars = [(NEEDS_CARE_TODAY, "An action for today", "No")]
    bars += [(bar.reason, condition_words(bar.when), "No" if bar.always else "Yes") for bar in BARS[LetterKind.PATIENT]]
    return Section(
        "Marks and letters",
        [
            _table("How long a mark hides an action", ("Mark", "Hidden for"), marks),
            _table("Patients who are not written to", ("Reason", "When", "Letter from their own page"), bars),
            Text(
                "A letter to a patient gives no risk after a recent AKI or during a rapid decline. Nor does it give "
                f"one under {LOW_RISK:.0%} beside an urgent action or a referral. That is the risk above which NICE "
                "NG203 (1.5.5) refers. The other limits here are this product's own."
            ),
        ],
    )
