"""Record what has become of actions, for one patient or for the ticked rows, and show a patient's history."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta

import streamlit as st

from ckd_core.access.actors import Permission
from ckd_core.care.follow_through import REFERRAL
from ckd_core.care.values import day_text
from ckd_core.ingest.cells import counted
from ckd_core.reports.clinic.patients import history_table, what_happened
from ckd_core.scoring.care import Clinic
from ckd_core.workflows.clinic import marking
from ckd_core.workflows.clinic.marking import Marking, MarksSaved, OpenTask
from ckd_core.workflows.clinic.marks import Mark, MarkState
from pages.widgets.text import plain, refusal_as_toast, table

_SAVES, _SAVED = "marks:saves", "marks:saved"
_AS_LISTED = "The action listed for each"
_USUAL = (MarkState.DONE, MarkState.DECLINED, MarkState.SNOOZED, MarkState.GIVEN)
_WORDS = {MarkState.GIVEN: "Given to someone", MarkState.SEEN: "Seen by the kidney clinic", MarkState.UNDONE: "Undo"}
_MOST_UNSCROLLED, _TASKS_PX = 6, 230
_USUAL_DAYS = {MarkState.SNOOZED: 90, MarkState.GIVEN: 14}


def saves() -> int:
    """How many there have been in this session. A form or a selection that has it in its key is cleared by each."""
    return int(st.session_state.get(_SAVES, 0))


def last_saved(place: str) -> MarksSaved | None:
    """The last save, until the clinician moves on from the list or the patient where it was made."""
    if st.session_state.get(_SAVED, (place,))[0] != place:
        forget_saved()
    saved: MarksSaved | None = st.session_state.get(_SAVED, (place, None))[1]
    return saved


def forget_saved() -> None:
    st.session_state.pop(_SAVED, None)


def patient_button(clinic: Clinic, patient_id: str, tasks: Sequence[OpenTask], last_seen: int) -> None:
    key = f"mark:{clinic.dataset.name}:{patient_id}:{saves()}"
    with st.popover("Mark", icon=":material/task_alt:", key=key), st.container(width=560, gap="xsmall"):
        if not clinic.actor.may(Permission.REVIEW):
            st.write(clinic.actor.why_not(Permission.REVIEW))
            return
        tasks = sorted(tasks, key=lambda each: each.is_hidden)
        # A long list scrolls, so that the form below it stays in sight.
        with st.container(gap=None, height=_TASKS_PX if len(tasks) > _MOST_UNSCROLLED else "content"):
            ticked = [each for each in tasks if st.checkbox(_label(each), each is tasks[0], key=f"{key}:{each.task}")]
        _form(clinic, ticked, [(patient_id, each.task) for each in ticked], key, last_seen, patient_id, patient_id)


def rows_button(
    clinic: Clinic, listed: dict[str, str], tasks: Sequence[OpenTask], kind: str | None, last_seen: int, place: str
) -> None:
    """`listed` has the task on each ticked patient's row, and `kind` is the view's."""
    key, may = f"mark:{clinic.dataset.name}:{saves()}", clinic.actor.may(Permission.REVIEW)
    label = f"Mark {len(listed)}" if listed else "Mark"
    hint = None if listed else "Tick some rows first, at their left edge."
    with (
        st.popover(label, icon=":material/task_alt:", key=key, disabled=not (listed and may), help=hint),
        st.container(gap="xsmall"),
    ):
        if not (listed and may):
            return
        names = {each.task: each.name for each in reversed(tasks)}
        counts = Counter(each.task for each in tasks)
        options = [_AS_LISTED, *(task for task, _ in counts.most_common())]
        task = st.selectbox(
            "Which action",
            options,
            options.index(kind) if kind in options else 0,
            lambda each: f"{names[each]} ({counts[each]} of {len(listed)})" if each in names else each,
            key=f"{key}:task:{hash(tuple(listed))}",
            width=560,
        )
        wanted = [(patient_id, own if task == _AS_LISTED else task) for patient_id, own in listed.items()]
        chosen = [each for each in tasks if (each.patient_id, each.task) in wanted]
        if task == _AS_LISTED:
            each_name = Counter(each.name for each in chosen).items()
            st.caption(plain("; ".join(f"{name}: {counted(count, 'patient')}" for name, count in each_name)), width=560)
        _form(clinic, chosen, wanted, key, last_seen, place)


def flags(tasks: Sequence[OpenTask], label: str) -> list[str]:
    """For the top of a patient's page: that they are referred, and any mark in `label` that is beside no action."""
    beside = {each.label for each in tasks if MarkState.REFERRED not in each.label.lower()}
    return [each for each in label.split("; ") if each and each not in beside]


def history(earlier: Sequence[Mark]) -> None:
    if earlier:
        table(history_table([vars(each) for each in earlier]))
    else:
        st.caption("No marks or notes yet. Press Mark to add one.")


def _label(task: OpenTask) -> str:
    if not (task.mark and task.label):
        return plain(task.text)
    mark = task.mark
    back = f". Back, because {mark['back']}" if mark["back"] else ""
    said = f"{what_happened(mark)} ({day_text(mark['created'].to_pydatetime().astimezone())}, {mark['actor']}){back}"
    return f"{plain(task.text)}  \n*{plain(said)}*"


def _form(
    clinic: Clinic,
    tasks: Sequence[OpenTask],
    wanted: Sequence[tuple[str, str]],
    key: str,
    last_seen: int,
    place: str,
    patient_id: str | None = None,
) -> None:
    """Nothing is chosen at first, so that a note alone changes no mark."""
    states = list(_USUAL)
    if any(each.is_awaited for each in tasks):
        states += [MarkState.SEEN, MarkState.WAITING]
    if any(each.label for each in tasks):
        states.append(MarkState.UNDONE)
    words = _WORDS | ({MarkState.DONE: "Referred"} if {each.task for each in tasks} == {REFERRAL} else {})
    state = st.radio(
        "Mark as",
        states,
        None,
        lambda each: words.get(each, each.label),
        key=f"{key}:state",
        horizontal=True,
        disabled=not tasks,
        width=560,
    )
    if state in _USUAL_DAYS:
        usual, row = date.today() + timedelta(_USUAL_DAYS[state]), st.container(horizontal=True, width=560)
        if state is MarkState.GIVEN:
            names = marking.colleagues(clinic.actor)
            hint = "Choose, or type a name"
            row.selectbox("To", names, None, key=f"{key}:to", placeholder=hint, accept_new_options=True)
        due = min(usual, marking.latest_due(tasks) or usual)
        label = "Due" if state is MarkState.GIVEN else "Until"
        row.date_input(label, due, min_value=date.today(), key=f"{key}:due:{state}", width=160)
    note = "Reason" if state is MarkState.DECLINED else "Note"
    readers = "For your team. It is in the worklist's downloads, but never on a letter."
    st.text_area(note, key=f"{key}:note", height=68, width=560, placeholder=readers)
    st.button("Save the mark", type="primary", on_click=_save, args=(clinic, wanted, key, last_seen, place, patient_id))


def _save(
    clinic: Clinic, wanted: Sequence[tuple[str, str]], key: str, last_seen: int, place: str, patient_id: str | None
) -> None:
    """A callback runs before the page does, so moving straight on to the next patient cannot cut it short."""
    state, note, to = (st.session_state.get(f"{key}:{part}") or "" for part in ("state", "note", "to"))
    with refusal_as_toast():
        if state:
            decided = Marking(MarkState(state), note, st.session_state.get(f"{key}:due:{state}"), to)
            saved = marking.mark_actions(clinic, wanted, decided, last_seen)
        elif patient_id is not None:
            saved = marking.add_note(clinic, patient_id, note)
        else:
            st.toast("Nothing was saved. Choose what has become of the action.", icon=":material/error:")
            return
        icon = ":material/warning:" if saved.left else ":material/check:"
        st.toast(plain(saved.in_words), icon=icon, duration="long" if saved.left else "short")
        if saved.rows:
            st.session_state.update({_SAVES: saves() + 1, _SAVED: (place, saved)})
