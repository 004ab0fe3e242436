"""The README and the pages under docs/, parsed into their commands, examples, links and anchors."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
# Any other block, or one that names no language, is taken for shell commands.
NOT_SHELL = {"json", "nginx", "python", "text", "toml"}


@dataclass(frozen=True)
class Command:
    variables: dict[str, str]
    words: list[str]

    @classmethod
    def parse(cls, line):
        words = shlex.split(line, comments=True)
        assigned = list(takewhile(re.compile(r"[A-Z_]+=").match, words))
        words = [word.removeprefix(".venv/bin/") for word in words[len(assigned) :]]
        return cls(dict(each.split("=", 1) for each in assigned), words)

    def __str__(self):
        return " ".join(self.words)


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.relative_to(ROOT).as_posix()
        self._tokens = MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))
        self._spans = [span for token in self._tokens for span in token.children or ()]

    def blocks(self, language):
        return [token.content for token in self._tokens if token.type == "fence" and token.info == language]

    @property
    def scripts(self):
        """The commands of each shell block."""
        blocks = (each for each in self._tokens if each.type in ("fence", "code_block") and each.info not in NOT_SHELL)
        lines = (map(Command.parse, block.content.replace("\\\n", " ").splitlines()) for block in blocks)
        return [[command for command in each if command.words or command.variables] for each in lines]

    @property
    def files(self):
        """The TOML examples, by the name in their first line's comment."""
        return {block.partition("\n")[0].removeprefix("# "): block for block in self.blocks("toml")}

    @property
    def passages(self):
        """The code spans of each paragraph or table cell."""
        return [[span.content for span in each.children or () if span.type == "code_inline"] for each in self._tokens]

    @property
    def code(self):
        return [span for passage in self.passages for span in passage]

    @property
    def links(self):
        return [
            span.attrs.get("href") or span.attrs["src"] for span in self._spans if span.type in ("link_open", "image")
        ]

    @property
    def anchors(self):
        """As GitHub makes them."""
        headings = (text.content for token, text in pairwise(self._tokens) if token.type == "heading_open")
        counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
        return {slug + f"-{repeat}" * bool(repeat) for slug, count in counts.items() for repeat in range(count)}


PAGES = {page.name: page for page in map(Page, [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))])}
