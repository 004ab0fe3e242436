"""A report's sections as plain text, for a terminal. Charts are left out."""

from ckd_core.reports.document import Chart, Section, Table


def as_text(section: Section) -> str:
    blocks = [
        f"{part.caption}\n{part.rows.to_string(index=False)}" if isinstance(part, Table) else part.text
        for part in section.parts
        if not isinstance(part, Chart)
    ]
    return "\n\n".join([section.title.upper(), *blocks])
