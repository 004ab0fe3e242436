"""A column in which the user gives each code its own meaning: `1:censored,2:event,3:death`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import permutations

from ckd_core.ingest.cells import first_few, plain
from ckd_core.ingest.ledger import Column, ImportLog, place_of
from ckd_core.ingest.proposal import CodeQuestion, spelt_out

UNKNOWN = "unknown"
MOST_CODES = 20
# Any other cell may be a name or an id, so a refusal says only where it is.
_QUOTABLE = re.compile(r"-?\d{1,4}(\.\d)?|\w{1,2}|yes|true|false|blank")


@dataclass(frozen=True)
class CodeScale:
    """What a column's codes can mean. Each meaning is stored as its position."""

    labels: Mapping[str, str]
    synonyms: Mapping[str, str] = field(default_factory=dict)

    def read(self, answer: str | None) -> dict[str, str]:
        """Each code's meaning. Empty if the answer is of another form, or any part of it is not understood."""
        pairs = re.findall(r"\s*(.+?)\s*:\s*([a-z]+)\s*(?:,|$)", (answer or "").lower())
        meant = {plain(code): self.synonyms.get(meaning, meaning) for code, meaning in pairs}
        is_whole = re.sub(r"\s", "", spelt_out(dict(pairs))) == re.sub(r"[\s]|,$", "", (answer or "").lower())
        return meant if is_whole and set(meant.values()) <= {*self.labels, UNKNOWN} else {}


STATUS = CodeScale(
    {"censored": "Neither: censored", "event": "The outcome", "death": "Death"},
    {"no": "censored", "alive": "censored", "yes": "event", "outcome": "event", "dead": "death", "died": "death"},
)
VITAL = CodeScale(
    {"alive": "Alive", "dead": "Dead"},
    {"no": "alive", "censored": "alive", "yes": "dead", "death": "dead", "died": "dead", "event": "dead"},
)
FLAG = CodeScale({"no": "No", "yes": "Yes"})
SEX = CodeScale({"female": "Female", "male": "Male"}, {"f": "female", "m": "male"})
SMOKING = CodeScale({"never": "Never smoked", "former": "Former smoker", "current": "Current smoker"}, {"ex": "former"})


def scale_of(role: str) -> CodeScale:
    return {"event": STATUS, "death": VITAL, "sex": SEX, "smoking": SMOKING}.get(role, FLAG)


def ask_each(column: Column, labels: dict[str, str], known: Mapping[str, int], ledger: ImportLog) -> dict[str, int]:
    """The meaning of each text: the user's, else the `known` one. It takes over any open question on the coding."""
    key, scale = f"{column.role}_coding", scale_of(column.role)
    codes = sorted({label for text, label in labels.items() if text not in known}, key=lambda code: (len(code), code))
    # The words themselves are kept, in order, so that each has the same number in the next extract.
    before = scale.read(ledger.answers.kept.get(column.header, {}).get(key))
    words = [code for code in dict.fromkeys([*before, *codes]) if not _QUOTABLE.fullmatch(code)]
    aliases = {word: f"word{number}" for number, word in enumerate(words, start=1)}
    said = scale.read(ledger.answers.choice(key, column.header))
    given = {word: meant for word in words if (meant := said.get(word) or said.get(aliases[word]))}
    given |= {code: meant for code, meant in said.items() if code not in aliases.values()}
    is_answered = bool(given) and given.keys() >= set(codes)
    codes += [code for code in given if code in labels.values() and code not in codes]
    places = {label: text for text, label in reversed(labels.items())}
    held = [
        f"{aliases[code]} (the word on {place_of(column, places[code], ledger)})" if code in aliases else code
        for code in codes
    ]
    typed = [aliases.get(code, code) for code in codes]
    earlier = ledger.questions.get(key)
    options = dict(earlier.options) if earlier and earlier.header == column.header else {}
    options = {} if "word1" in options else options
    question = CodeQuestion(
        key,
        f'Column "{column.header}" holds {first_few(held, MOST_CODES) or "only known words"}. How is it coded?',
        options | _likely(typed, scale),
        spelt_out(given) if is_answered else None,
        column.header,
        codes={code: given.get(code) for code in codes},
        meanings={**scale.labels, UNKNOWN: "Not known"},
        example=spelt_out(dict.fromkeys(typed, "MEANING")),
    )
    ledger.pose(question)
    if not is_answered:
        return dict.fromkeys(labels, 0) | dict(known)
    ledger.note("Read by the meaning that was given for each code", column, quoting=[spelt_out(given)])
    stored = list(scale.labels)
    meanings = {text: meaning for text, meaning in known.items() if labels[text] not in given}
    return meanings | {text: stored.index(given[code]) for text, code in labels.items() if given.get(code) in stored}


def _likely(codes: list[str], scale: CodeScale) -> dict[str, str]:
    """Whole answers, where the codes are few enough for each to have a different meaning."""
    meanings = list(scale.labels)[: 2 if len(codes) == 2 else None]
    return {
        spelt_out(meant): ", ".join(f"{code} is {meaning}" for code, meaning in meant.items())
        for meant in (dict(zip(codes, order, strict=True)) for order in permutations(meanings, len(codes)))
        if meant
    }
