"""What an import read, converted and set aside."""

import pandas as pd
import streamlit as st

from ckd_core.workflows import datasets
from ckd_core.workflows.actors import Actor
from ckd_core.workflows.datasets import Artefact
from pages.widgets.text import Card, cards, download, plain, table


def import_report(actor: Actor, dataset: Artefact) -> None:
    report = datasets.import_report(actor, dataset)
    counts = {
        "Patients": report.patients,
        "Rows read": report.rows_read,
        "Rows kept": report.rows_kept,
        "Rows set aside": report.rows_set_aside,
        "Values set aside": report.values_set_aside,
    }
    cards([Card(title, f"{count:,}") for title, count in counts.items() if count or title != "Patients"])
    st.markdown("\n".join(f"- {plain(note)}" for note in report.notes))
    if report.rows_set_aside or report.values_set_aside:
        with st.expander("What was set aside, and why", expanded=True):
            st.dataframe(
                datasets.set_aside(actor, dataset, limit=200).rename(columns=str.capitalize),
                hide_index=True,
                placeholder="",
            )
            download(actor, "The whole list", "set-aside.csv", lambda: datasets.set_aside(actor, dataset))
    with st.expander("How each column was read"):
        table(
            pd.DataFrame(
                {"Column": each.header, "Read as": each.label, "Missing": f"{each.missing:,}"}
                for each in report.columns
            )
        )
