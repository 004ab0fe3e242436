"""The setting of care, from an encounter's type or from the place that asked for a test."""

import re
from collections import defaultdict

from ckd_core.ingest.cells import is_missing
from ckd_core.ingest.columns.headers import words
from ckd_core.ingest.ledger import Column, ImportLog
from ckd_core.records.events import Setting

DIALYSIS = r"(?<!pre )(?<!pre-)(?<!non )(?<!non-)\b(ha?emo)?(dialysis|diafiltration)\b"
"""Finds dialysis in lower-case words. A pre-dialysis clinic is not that."""


def _anywhere(pattern: str) -> str:
    return rf".*\b({pattern})\b.*"


# "Hospital outpatient" is not a stay, and "inpatient nephrology" is one. The first that fits counts.
_STAY = _anywhere(r"in ?patients?|(?<!pre )admi[st]\w*|hospitali[sz]ation|acute (ha?emo)?dialysis")
_TYPES = (
    (Setting.INPATIENT, f"{_STAY}|hospital|ip|i|imp|acute|icu"),
    (Setting.EMERGENCY, _anywhere("emergency") + "|e|ed|er|emer|a e"),
    (
        Setting.DIALYSIS,
        f".*{DIALYSIS}.*|hd|" + _anywhere("capd|(hd|pd|hdf) (unit|satellite|clinic)|(home|satellite) (hd|pd)"),
    ),
    (Setting.NEPHROLOGY, _anywhere(r"nephro\w*|renal|kidney|pre ?dialysis|low clearance|ckd clinic")),
    (
        Setting.OUTPATIENT,
        _anywhere(r"out ?patients?|office|ambulatory|clinic|primary|wellness|urgent\w*|tele\w+") + "|op?|amb|gp",
    ),
)
_NUMBERED_WARD = r".*\b(ward|wd) [a-z]? ?\d+\b.*"
_WARD = r"(?<!dr )(?<!day )wards?(?! (street|st|road|rd|lane|avenue|end|green|clinic)\b)"
# Unlike "Oak Surgery", these are a hospital's departments.
_SPECIALITY = r"general|vascular|cardiac|\w*thoracic|plastic|orthopa?edic|colorectal|transplant|emergency|renal"
_PRACTICE = (
    rf"(?!{_NUMBERED_WARD})"
    rf"({_anywhere('gp|practice|health cent(re|er)|partners(hip)?')}|(?!({_SPECIALITY}) surgery).+ surgery)"
)
_PLACES = (
    (Setting.INPATIENT, f"{_STAY}|" + _anywhere("[nmpsc]?icu|itu|hdu|ccu|[ams]au|amu|(intensive|critical) care")),
    (Setting.OUTPATIENT, _PRACTICE),
    (Setting.EMERGENCY, _anywhere("emergency|a (and )?e|ed|er|resus|casualty") + "|ae|aed"),
    _TYPES[2],
    (Setting.INPATIENT, f"{_NUMBERED_WARD}|{_anywhere(_WARD)}|" + _anywhere("high dependency|theatres?")),
    *_TYPES,
    (Setting.OUTPATIENT, _anywhere("opd?|community|phlebotomy|medical cent(re|er)|dr|day (ward|unit|case)")),
)


def read_types(column: Column, ledger: ImportLog) -> dict[str, Setting | None]:
    """The setting that each type of encounter means."""
    settings = {text: _first_fit(_TYPES, text) for text in ledger.texts(column) if not is_missing(text)}
    if others := [text for text, known in settings.items() if not known]:
        ledger.note("Read as neither inpatient, emergency nor outpatient", column, quoting=others)
    return settings


def read_places(column: Column, ledger: ImportLog) -> dict[str, Setting | None]:
    """The setting of each place, with a note of how all were read. Under the header "Ward", a bare 7B is one."""
    names_wards = "ward" in words(column.header).split()
    settings: dict[str, Setting | None] = {}
    read_as = defaultdict(list)
    for text in ledger.texts(column):
        if not is_missing(text):
            is_ward = names_wards and re.fullmatch(r"([a-z] )?\d\d?( [a-z])?", words(text))
            settings[text] = Setting.INPATIENT if is_ward else _first_fit(_PLACES, text)
            read_as[settings[text]].append(text)
    for setting in (*Setting, None):
        if texts := read_as[setting]:
            said = f"Read as {setting} care" if setting else "Not known as a setting, so not taken for hospital care"
            ledger.note(said, column, quoting=texts)
    return settings


def _first_fit(patterns: tuple[tuple[Setting, str], ...], text: str) -> Setting | None:
    return next((setting for setting, pattern in patterns if re.fullmatch(pattern, words(text))), None)
