"""Write docs/rules.md from the rule files. Run it after changing a rule: `python -m scripts.rules`."""

from collections.abc import Iterable
from pathlib import Path

from ckd_core.reports.document import Table, Text
from ckd_core.reports.rulebook import HOW_TO_READ, MODEL_LABELLED, rulebook

PAGE = Path(__file__).parents[1] / "docs" / "rules.md"


def markdown() -> str:
    blocks = [
        "<!-- Written by `python -m scripts.rules` from ckd_core/care. Change the rules there, not here. -->",
        "# Every care rule",
        f"{MODEL_LABELLED} The dashboard's **Care rules** page has the same tables, with a search. "
        "[How the rules work](care-rules.md) gives their limits, and [Code sets](code-sets.md) the codes behind them.",
        HOW_TO_READ,
    ]
    for section in rulebook():
        blocks.append(f"## {section.title}")
        for part in section.parts:
            if isinstance(part, Text):
                blocks.append(part.text)
            elif isinstance(part, Table):
                if part.caption:
                    blocks.append(f"### {part.caption}")
                rows = [part.rows.columns, ["---"] * part.rows.shape[1], *part.rows.to_numpy()]
                blocks.append("\n".join(map(_row, rows)))
    return "\n\n".join(blocks) + "\n"


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("\n", "<br>") for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(markdown(), encoding="utf-8", newline="\n")
