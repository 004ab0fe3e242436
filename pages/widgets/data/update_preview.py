"""Before an upload is taken: its first patients as they were understood, and what it would change."""

from collections.abc import Callable

import pandas as pd
import streamlit as st

from ckd_core.access.actors import Actor, Permission
from ckd_core.care.rules import Urgency
from ckd_core.errors import Refused
from ckd_core.workflows.data.first_patients import FirstPatients
from ckd_core.workflows.data.previews import Movement, Preview, patients_in
from pages.widgets.clinic import grid
from pages.widgets.progress import remembered
from pages.widgets.text import Card, cards, inform, open_tab, plain, show_error, table

_MEANING = {
    Movement.NEW: "not on the list until now",
    Movement.LEFT: "absent, or recorded as dead",
    Movement.WORSE: "would get an alert",
    Movement.UNSCORED: "had a risk, and would have none",
}


def summary(seen: Preview) -> None:
    name = seen.dataset.name
    if seen.unchanged:
        inform(f"Nothing has changed: version {seen.dataset.version} of '{name}' has these very files.", "check_circle")
        return
    if seen.doubts:
        causes = "\n".join(f"- {plain(doubt)}" for doubt in seen.doubts)
        st.warning(f"**Check these files before you take them.**\n{causes}", icon=":material/warning:")
    if not seen.counts:
        st.caption(plain(f"These files will replace '{name}', and cannot be compared with it patient by patient."))
    cards([Card(each.value, f"{count:,}", lines=[_MEANING[each]]) for each, count in seen.counts.items()])


def patients(actor: Actor, seen: Preview) -> None:
    """The worse come first, since they are what a clinician looks for."""
    order = Movement.WORSE, Movement.LEFT, Movement.UNSCORED, Movement.NEW
    labels = {f"{each.value} ({seen.counts[each]:,})": each for each in order if seen.counts.get(each)}
    if not labels:
        return
    if not actor.may(Permission.SEE_PATIENTS):
        st.caption("Only a clinician can see who they are.")
        return
    movement = labels[open_tab(list(labels), f"preview:{':'.join(labels)}")]
    listed = patients_in(actor, seen, movement)
    if len(listed):
        _grid(listed, movement)
    if len(listed) < seen.counts[movement]:
        whose = "" if actor.clinics is None else " of your clinics"
        st.caption(f"Shown: {len(listed):,}{whose}, most urgent first, of {seen.counts[movement]:,}.")


def _grid(listed: pd.DataFrame, movement: Movement) -> None:
    what = "Next action" if movement is Movement.NEW else "Why"
    table = pd.DataFrame(
        {
            "When": listed["urgency"].replace(Urgency.NONE.word, "").str.capitalize(),
            "Id": listed["patient_id"],
            "Name": listed["name"].astype(object).fillna(""),
            what: listed["what"],
        }
    )
    table = table.loc[:, (table != "").any() | (table.columns == what)]
    fitted = grid.fit(table, what)
    st.dataframe(
        table.style.map(grid.urgency_shade, subset=table.columns.intersection(["When"])),
        column_config=fitted.columns,
        row_height=fitted.row_height,
        height=250 if len(table) > (3 if fitted.row_height else 6) else "auto",
        hide_index=True,
        alt=f"{movement.value}: patients, most urgent first",
    )


def compare(inputs: object, read: Callable[[], FirstPatients]) -> None:
    """A refusal that shows only on trial must leave the columns' roles within reach."""
    try:
        first = remembered("first patients", inputs, lambda _: read())
    except Refused as refusal:
        show_error(refusal)
        return
    understood, written = st.columns([3, 2], gap="medium")
    with understood:
        st.markdown("**The first patients, as understood**")
        table(first.understood)
    if first.written:
        with written:
            st.markdown("**As written in your file**")
            labels = {plain(name): rows for name, rows in first.written.items()}
            rows = labels[open_tab(list(labels), "written") if len(labels) > 1 else next(iter(labels))]
            st.dataframe(rows, height=250 if len(rows) > 6 else "auto", alt="The file's rows about these patients")
