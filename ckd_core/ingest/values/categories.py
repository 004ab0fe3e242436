"""Sex, yes/no flags, outcome statuses, smoking and dipstick grades, from words, legends or asked codings."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ckd_core.ingest.cells import SAS_ZERO, is_missing, plain
from ckd_core.ingest.columns.headers import legend, marks_absence, recognise, title, words
from ckd_core.ingest.columns.precedents import note_shown, shown_before
from ckd_core.ingest.ledger import Column, ImportLog, place_of
from ckd_core.ingest.values import dates
from ckd_core.ingest.values.code_meanings import MOST_CODES, ask_each, scale_of
from ckd_core.terminology.labs import CURRENT, FORMER, NEVER, smoking_status

DIED = 2
"""In an outcome column, beside 0 for neither and 1 for the outcome."""
BLANK = "blank"
"""The code that blank cells are given, where their meaning has to be asked."""


@dataclass(frozen=True)
class Coding:
    """One way in which numbers may stand for categories."""

    label: str
    meanings: Mapping[str, int]


def _vocabulary(*patterns: str) -> Callable[[str], int | None]:
    """Read a label as the position of the first pattern that it fits."""
    compiled = [re.compile(pattern) for pattern in patterns]
    return lambda label: next((at for at, pattern in enumerate(compiled) if pattern.fullmatch(label)), None)


_NO = "no|n|false|f|none|absent|not ?present|neg|negative|never|unchecked|nein|non"
_YES = "yes|y|true|t|x|present|pos|positive|checked|ja|oui|s[ií]"
_DEAD = "dead|death|died|deceased|expired|exitus|rip|(death|died) (before|without) .*|competing (event|risk)"
_FREE = "alive|living|survived|censored|censor|no event|event[- ]free|lost( to follow[- ]?up)?"
_FAILED = (
    "event|esrd|eskd|esrf|[kr]rt|(kidney|renal) (failure|replacement.*)|(ha?emo|peritoneal )?dialysis"
    "|(kidney |renal )?transplant(ed|ation)?|progressed|progression"
)
yes_or_no = _vocabulary(_NO, _YES)
_flag_word = _vocabulary(_NO, f"{_YES}|type ?[12i]+|t[12]dm?")
_death_word = _vocabulary(f"{_NO}|{_FREE}|active|current|registered", f"{_YES}|{_DEAD}")
_SAYS_DEAD = re.compile(r"(patient |pt )?(deceased|died|dead|rip)\b.*")
_ALIVE = re.compile("(is |still |patient )?(alive|living|survived)( flag| yn| y n)?")
_DETAIL_OF_DEATH = re.compile(
    r"(cause|reason|place|age|year) (of|for|at) death|death (cause|reason|place|age|year)$|^u?cod\b"
)
_status_word = _vocabulary(f"{_NO}|{_FREE}", f"{_YES}|{_FAILED}", _DEAD)
_sex_word = _vocabulary("f|female|woman|women|w|girl|weiblich|femme", "m|male|man|men|boy|männlich|homme")
_dipstick_word = _vocabulary(
    r"neg|negative|nil|none|normal|-|\(-\)",
    r"tr|trace|±|\+/?-",
    r"\+|1 ?\+|\+ ?1",
    r"\+\+|2 ?\+|\+ ?2",
    r"\+{3,4}|(>=?|≥)?[34] ?\+|\+ ?[34]",
)
_blood_word = _vocabulary(
    r"0|no|absent|not detected",
    r"0\.5|(non[- ]?)?ha?emoly[sz]ed trace|trace[- ]\w+",
    r"1|sm|small|pos|positive|present|detected|blood in urine",
    r"2|mod|moderate",
    r"[34]|lg|large",
)
_NUMERAL = re.compile(r"-?\d+(\.\d+)?")
# A question names the codes that a column holds. A longer number is no code, and may be somebody's id.
_LONGEST_CODE = 4
_WORDS = ("word1", "word2")
_NEITHER_SEX = re.compile("u|x|o|i|other|non-?binary|intersex|indeterminate|not (stated|specified)")

_ZERO_ONE = {"1yes": Coding("1 is yes, 0 is no", {"0": 0, "1": 1})}
_ONE_TWO = {
    "1yes2no": Coding("1 is yes, 2 is no", {"1": 1, "2": 0}),
    "2yes1no": Coding("2 is yes, 1 is no", {"1": 0, "2": 1}),
    "both": Coding("1 and 2 are both yes, 0 is no", {"0": 0, "1": 1, "2": 1}),
}
_STATUSES = {
    "death2": Coding("1 is the outcome, 2 is death, 0 is neither", {"0": 0, "1": 1, "2": DIED}),
    "death1": Coding("2 is the outcome, 1 is death, 0 is neither", {"0": 0, "1": DIED, "2": 1}),
    "death3": Coding("1 and 2 are the outcome, 3 is death, 0 is neither", {"0": 0, "1": 1, "2": 1, "3": DIED}),
}
_SEXES = {
    f"{male}m{female}f": Coding(f"{male} is male, {female} is female", {male: 1, female: 0})
    for male, female in ("12", "21", "10", "01")
}
_NOT_DONE = -1
_PLUSES = {"1": 2, "2": 3, "3": 4, "4": 4}
_DIPSTICKS = {
    "trace0": Coding("-1 is negative, 0 is trace, 1 to 4 are 1+ to 4+", {"-1": 0, "0": 1, **_PLUSES}),
    "missing": Coding("-1 is not done, 0 is negative, 1 to 4 are 1+ to 4+", {"-1": _NOT_DONE, "0": 0, **_PLUSES}),
    "plus": Coding("0 is negative, 0.5 is trace, 1 to 4 are 1+ to 4+", {"0": 0, "0.5": 1, **_PLUSES}),
    "trace1": Coding("0 is negative, 1 is trace, 2 is 1+, and so on", {str(code): min(code, 4) for code in range(6)}),
    "mgdl": Coding(
        "mg/dL: 0 is negative, 10 to 20 trace, 30 is 1+, 100 is 2+, 300 or more 3+",
        {"0": 0, "10": 1, "15": 1, "20": 1, "30": 2, "100": 3, "300": 4, "500": 4, "1000": 4, "2000": 4},
    ),
}


def is_coding(role: str, answer: str) -> bool:
    """Whether it could answer a question on coding: any word could, but not a garbled coding of numbers."""
    if ":" in answer:
        return role != "dipstick" and bool(scale_of(role).read(answer))
    named = answer.partition("-not")[0] in (*_ZERO_ONE, *_ONE_TWO, *_STATUSES, *_SEXES, *_DIPSTICKS, *_WORDS)
    return named or not re.search(r"\d", answer)


def read_sex(column: Column, ledger: ImportLog) -> dict[str, int]:
    """1 for each text that means male, 0 for female."""
    labels = _labels(column, ledger)
    named = recognise(column.header) if column.role == "sex" else column.role
    meanings = _known(labels, _sex_word)
    if named in ("male", "female") and not meanings:
        flags = read_flag(column, ledger)
        return flags if named == "male" else {text: 1 - flag for text, flag in flags.items()}
    if _is_spelt_out(column, ledger):
        return _settled(column, labels, ask_each(column, labels, meanings, ledger), "Not male or female", ledger)
    sexes = {text: label for text, label in labels.items() if not _NEITHER_SEX.fullmatch(label)}
    meanings = _either_of_two(column, sexes, meanings, "male", ledger) or meanings
    meanings |= _by_coding(column, labels, meanings, _SEXES, ledger)
    return _settled(column, labels, meanings, "Not male or female", ledger)


def read_flag(column: Column, ledger: ImportLog) -> dict[str, int]:
    """1 for each text that means yes, 0 for no."""
    if column.role != "death":
        return _read_yes_no(column, _flag_word, _ONE_TWO, ledger)
    header = words(title(column.header))
    if _ALIVE.fullmatch(header):
        return _read_yes_no(column, _alive_word, {}, ledger, is_plain=True)
    if _DETAIL_OF_DEATH.search(header) and not _is_spelt_out(column, ledger):
        ledger.note("Read as death wherever it is filled in.", column)
        # A cause that is not known is still a death's, unless that is how the living are marked.
        has_blanks = bool(ledger.execute(f"SELECT 1 FROM {column.relation} WHERE {column.field} IS NULL LIMIT 1"))
        labels = {text: _label(text) for text in ledger.texts(column)}
        unknown = ("unknown", "unk", "not known") if has_blanks else ()
        died = [text for text, label in labels.items() if label in unknown or _is_detail(label)]
        return dict.fromkeys(() if has_blanks else labels, 0) | dict.fromkeys(died, 1)
    return _read_yes_no(column, _dated_death_word, _ONE_TWO, ledger)


def _is_detail(label: str) -> bool:
    return not (is_missing(label) or _death_word(label) == 0 or re.fullmatch(r"0|-\d+|9{3,}|not applicable", label))


def _alive_word(label: str) -> int | None:
    return _death_word(label) if (flag := plain_flag(label)) is None else 1 - flag


def _dated_death_word(label: str) -> int | None:
    """A column of deaths may hold their dates."""
    if _is_code(label) or _death_word(label) is not None:
        return _death_word(label)
    return 1 if dates.readings(label) or says_dead(label) else 0 if dates.is_no_date(label) else None


def plain_flag(text: str) -> int | None:
    """1 for yes or 1, and 0 for no or 0."""
    return {"0": 0, "1": 1}.get(label := _label(text), yes_or_no(label))


def says_neither(text: str) -> bool:
    """Whether a cell is a word such as no, alive or censored."""
    return _status_word(plain(text)) == 0


def says_dead(text: str) -> bool:
    return _status_word(plain(text)) == DIED or _SAYS_DEAD.fullmatch(plain(text)) is not None


def read_status(column: Column, ledger: ImportLog) -> dict[str, int]:
    """1 for each text that means the outcome, `DIED` for death, and 0 for neither."""
    # Where death is itself the outcome under study, it does not compete.
    word = _death_word if recognise(column.header) == "death" else _status_word
    return _read_yes_no(column, word, _STATUSES | _ONE_TWO, ledger)


def read_dipstick(column: Column, ledger: ImportLog) -> dict[str, int]:
    """0 for negative, 1 for trace, and 2, 3 and 4 for 1+, 2+ and 3+ or more."""
    # SNOMED CT words a grade as "Urine protein test = ++ (finding)".
    wording = re.compile(r"^urine protein test\s*=?\s*|\s*\(finding\)$")
    labels = {text: wording.sub("", label) for text, label in _labels(column, ledger).items()}
    if "-" in ledger.texts(column) and "+" in labels and not {"neg", "negative"} & set(labels.values()):
        labels["-"] = "-"
    meanings = _known(labels, _dipstick_word)
    # Beside words, a bare 2 is the +2 that a spreadsheet took for a number.
    usual = "plus" if meanings else None
    meanings |= _by_coding(column, labels, meanings, _DIPSTICKS, ledger, usual)
    grades = _settled(column, labels, meanings, "Not a dipstick grade", ledger)
    return {text: grade for text, grade in grades.items() if grade != _NOT_DONE}


def read_smoking(column: Column, ledger: ImportLog) -> dict[str, int]:
    """0 for never, 1 for former and 2 for current. Codes have no usual order, so each is asked."""
    labels = _labels(column, ledger)
    meanings = _known(labels, smoking_status)
    if FORMER in meanings.values():
        meanings = {text: (NEVER, CURRENT)[flag] for text, flag in _known(labels, yes_or_no).items()} | meanings
    unread = {label for text, label in labels.items() if text not in meanings}
    is_coded = not meanings or any(_is_code(label) or yes_or_no(label) is not None for label in unread)
    if _is_spelt_out(column, ledger) or (is_coded and 0 < len(unread) <= MOST_CODES):
        meanings = ask_each(column, labels, meanings, ledger)
    return _settled(column, labels, meanings, "Not never, former or current", ledger)


def reads_as_smoking(header: str, texts: list[str]) -> bool:
    """Whether a column tells former smokers from the rest. A yes or no, or a count of pack-years, does not."""
    labels = {legend(header).get(_label(text), _label(text)) for text in texts}
    if all(map(_is_code, labels)):
        return len(labels) > 2 and labels <= set("012349")
    # "Non-smoker" may be of now alone.
    return any(
        smoking_status(label) is not None and not re.fullmatch(r"(non|not a)?\W?smok\w+", label) for label in labels
    )


def reads_as_flag(texts: list[str]) -> bool:
    """Whether nearly all of a column is yes or no, or is the usual codes for them."""
    labels = [_label(text) for text in texts]
    return sum(label in ("0", "1", "2") or yes_or_no(label) is not None for label in labels) >= 0.9 * len(labels)


def blood_grade(text: str) -> int | None:
    """Graded as `read_dipstick` grades protein. A bare 1 is 1+, and so is a positive with no grade."""
    label = re.sub(r"^urine blood test\s*=?\s*|\s*\(finding\)$|\.0$", "", plain(text))
    grade = _dipstick_word(label)
    return _blood_word(label) if grade is None else grade


def means_only_death(texts: list[str]) -> bool:
    """Whether a status column tells the dead from the living, and nothing else."""
    return {_status_word(plain(text)) for text in texts if not is_missing(text)} == {0, DIED}


def reads_as_outcome(texts: list[str]) -> bool:
    """Whether a column with a vague name, such as `status`, holds what an outcome column would."""
    labels = {_label(text) for text in texts}
    known = all(label in ("0", "1", "2") or _status_word(label) is not None for label in labels)
    return known or any(labels & _negated_by(label) for label in labels)


def _negated_by(label: str) -> set[str]:
    """The labels that this one could be the denial of."""
    rests = [label.removeprefix(word) for word in ("no", "not", "non", "without") if label.startswith(word)]
    return {*rests, *(rest[1:] for rest in rests if rest[:1] in ("-", "_", " "))}


def _label(text: str) -> str:
    if SAS_ZERO.fullmatch(text):
        return "0"
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", plain(text)).replace("0,5", "0.5")


def _read_yes_no(
    column: Column,
    word: Callable[[str], int | None],
    codings: dict[str, Coding],
    ledger: ImportLog,
    is_plain: bool = False,
) -> dict[str, int]:
    """A stray code in a flag is set aside. In an outcome or a death, every code is given a meaning."""
    key, labels = f"{column.role}_coding", _labels(column, ledger)
    known, is_fate = _known(labels, word), column.role in ("event", "death")
    given = ledger.answers.choice(key, column.header)
    may_be_inverted = is_fate and not is_plain and marks_absence(column.header, column.role)
    if may_be_inverted or (is_plain and given):
        known = {text: meaning for text, meaning in known.items() if plain_flag(labels[text]) is None}
    if _is_spelt_out(column, ledger) or (may_be_inverted and not given and len(known) < len(labels)):
        return _settled(column, labels, ask_each(column, labels, known, ledger), "Not yes or no", ledger)
    meanings = _either_of_two(column, labels, known, "yes", ledger) or dict(known)
    usual = None if may_be_inverted else "1yes"
    meanings |= _by_coding(column, labels, meanings, _ZERO_ONE | codings, ledger, usual)
    asked = ledger.questions.get(key)
    asked = asked if asked and asked.header == column.header else None
    # An answer such as death2-not9 has said that its stray codes are unknown.
    strays = [label for text, label in labels.items() if text not in meanings and not (asked and _is_code(label))]
    is_open = bool(strays or (asked and not asked.answer))
    if is_fate and is_open and len({label for text, label in labels.items() if text not in known}) <= MOST_CODES:
        meanings = ask_each(column, labels, known, ledger)
    return _settled(column, labels, meanings, "Not yes or no", ledger)


def _is_spelt_out(column: Column, ledger: ImportLog) -> bool:
    return bool(scale_of(column.role).read(ledger.answers.choice(f"{column.role}_coding", column.header)))


def _is_code(label: str) -> bool:
    return len(label) <= _LONGEST_CODE and _NUMERAL.fullmatch(label) is not None


def _labels(column: Column, ledger: ImportLog) -> dict[str, str]:
    """Each text that is not missing, in plain form or as the header's legend words it."""
    key = legend(column.header)
    labels = {text: key.get(_label(text), _label(text)) for text in ledger.texts(column)}
    return {text: label for text, label in labels.items() if not is_missing(label) and label != "-999"}


def _known(labels: dict[str, str], word: Callable[[str], int | None]) -> dict[str, int]:
    return {text: meaning for text, label in labels.items() if (meaning := word(label)) is not None}


def _either_of_two(
    column: Column, labels: dict[str, str], known: dict[str, int], positive: str, ledger: ImportLog
) -> dict[str, int]:
    """Settle a column of just two labels, one of them new: `ckd` and `notckd`, or a half-given legend."""
    key, found = f"{column.role}_coding", set(labels.values())
    # A small extract may hold only one of the two.
    earlier = shown_before(key, column.header, ledger)
    pair = sorted(earlier if len(earlier) == 2 and found <= earlier else found, key=lambda label: (len(label), label))
    if len(pair) != 2 or len(known) == len(labels) or DIED in known.values():
        return {}
    if any(map(_NUMERAL.fullmatch, pair)):
        if not (known and legend(column.header)):
            return {}
        text, meaning = next(iter(known.items()))
        chosen = labels[text] if meaning else pair[1 - pair.index(labels[text])]
    elif pair[0] in _negated_by(pair[1]):
        chosen = pair[0]
    else:
        chosen = _ask_which(column, labels, pair, positive, ledger)
    note_shown(key, column.header, pair, ledger)
    ledger.note(f"Of its two words, one was read as {positive}", column, quoting=[chosen])
    return {text: int(label == chosen) for text, label in labels.items()}


def _ask_which(column: Column, labels: dict[str, str], pair: list[str], positive: str, ledger: ImportLog) -> str:
    """The answer is one of the words. Until it is given, they may be names, so the options only say where they are."""
    key = f"{column.role}_coding"
    text = f'Column "{column.header}" holds two words that are not known. Which means {positive}?'
    if ledger.answers.choice(key, column.header) in pair:
        options = {label: f'"{label}" means {positive}' for label in pair}
        return ledger.ask(key, text, options, column.header) or pair[0]
    places = {label: place_of(column, written, ledger) for written, label in reversed(labels.items())}
    options = {
        option: f"The word on {places[label]}"
        if label in places
        else "The other word, which only earlier extracts have"
        for option, label in zip(_WORDS, pair, strict=True)
    }
    # These are shown only beside the column, to whoever sent the file.
    ledger.column_notes[column.place] += [f'"{label}" is on {place}.' for label, place in places.items()]
    if answer := ledger.ask(key, text, options, column.header):
        ledger.keep(key, column.header, pair[_WORDS.index(answer)])
    return pair[_WORDS.index(answer or _WORDS[0])]


def _by_coding(
    column: Column,
    labels: dict[str, str],
    known: dict[str, int],
    codings: dict[str, Coding],
    ledger: ImportLog,
    usual: str | None = None,
) -> dict[str, int]:
    """Read the numerals of a column, by the `usual` coding where it covers them and otherwise by asking."""
    numerals = {text: label for text, label in labels.items() if text not in known and _is_code(label)}
    held = sorted(set(numerals.values()), key=float)
    uncovered = {name: [code for code in held if code not in coding.meanings] for name, coding in codings.items()}
    fewest = min(map(len, uncovered.values()))
    if fewest == len(held) or fewest > 3:
        return {}
    # A key names the codes that it leaves out, so an answer given for other codes is never replayed.
    fitting = {"-not".join([name, *left]): name for name, left in uncovered.items() if len(left) == fewest}
    key = f"{column.role}_coding"
    # A remembered coding outranks the usual one: next month's file may hold only some of the codes.
    # A stray 9 in a flag is set aside, but in an outcome it may stand for something that matters.
    is_usual = usual in (fitting if column.role in ("event", "death") else fitting.values())
    if is_usual and key not in ledger.answers.choices and ledger.answers.choice(key, column.header) not in fitting:
        coding = codings[usual or ""]
    else:
        options = {
            option: "; ".join([codings[name].label, *(f"{code} is unknown" for code in uncovered[name])])
            for option, name in fitting.items()
        }
        text = f'Column "{column.header}" holds {", ".join(held)}. How is it coded?'
        answer = ledger.ask(key, text, options, column.header)
        coding = codings[fitting[answer or next(iter(fitting))]]
        if answer:
            ledger.note(f"Coding: {options[answer]}.", column)
    return {text: coding.meanings[code] for text, code in numerals.items() if code in coding.meanings}


def _settled(
    column: Column, labels: dict[str, str], meanings: dict[str, int], reason: str, ledger: ImportLog
) -> dict[str, int]:
    ledger.set_aside_texts(column, [text for text in labels if text not in meanings], reason)
    return meanings
