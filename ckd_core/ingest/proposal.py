"""What the import makes of some files, and what the user says in reply."""

from dataclasses import dataclass, field

from ckd_core.records.dataset import Shape


@dataclass(frozen=True)
class Answers:
    """The user's decisions. They can be replayed on any files with the same `Proposal.signature`."""

    roles: dict[str, str] = field(default_factory=dict)
    """Header to role, overriding the proposal."""
    choices: dict[str, str] = field(default_factory=dict)
    """`Question.key` to the key of the chosen option."""
    outcome: str | None = None
    """The outcome's name, overriding the proposed one."""


NO_ANSWERS = Answers()


@dataclass(frozen=True)
class Question:
    """Something that the files cannot settle. It stays listed once answered, so that it can be changed."""

    key: str
    text: str
    options: dict[str, str]
    """Option key to label."""
    answer: str | None = None


@dataclass(frozen=True)
class ColumnProposal:
    """One column, and the role that it will be read in."""

    file: str
    header: str
    role: str
    examples: tuple[str, ...]
    note: str


@dataclass(frozen=True)
class Proposal:
    """How the files will be read, given the answers so far."""

    shape: Shape
    signature: str
    """A digest of the headers alone, independent of answers and file names."""
    columns: tuple[ColumnProposal, ...]
    questions: tuple[Question, ...]
    roles: dict[str, str]
    """Every role that can be chosen, with its plain label."""
    outcome: str | None
    problems: tuple[str, ...]
    """What blocks the import until a role is changed."""
