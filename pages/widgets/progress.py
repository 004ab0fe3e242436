"""Watch a job from a page."""

from collections.abc import Callable

import streamlit as st

from ckd_core.workflows import jobs
from ckd_core.workflows.actors import Actor, Permission
from ckd_core.workflows.jobs import Job, State
from pages.widgets.text import plain

_CAN_CANCEL = (jobs.Kind.TRAIN, jobs.Kind.EMBED, jobs.Kind.STABILITY)


def watch(actor: Actor, job: Job, title: str, until: Callable[[], bool] = lambda: False) -> None:
    """Show a running job's progress, redrawing the page when it ends or `until` holds; or why it failed."""

    @st.fragment(run_every=1)
    def bar() -> None:
        now = jobs.find_job(actor, job.id)
        if now.state is not State.RUNNING or until():
            st.rerun()
        with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
            st.progress(min(now.fraction, 1.0), plain(f"{title}: {now.message} ({now.fraction:.0%})"))
            if job.kind in _CAN_CANCEL and actor.may(Permission.TRAIN) and st.button("Cancel", key=f"cancel:{job.id}"):
                jobs.cancel_job(actor, job.id)
                st.rerun()

    if job.state is State.RUNNING:
        bar()
    elif job.state is State.CANCELLED:
        st.caption("The last run was cancelled.")
    elif job.state is not State.DONE:
        st.error(plain(job.message), icon=":material/error:")
        offer_to_run_again(actor, job)


def offer_to_run_again(actor: Actor, job: Job) -> None:
    offered = jobs.can_run_again(job) and actor.may(Permission.TRAIN)
    if offered and st.button("Run again", key=f"again:{job.id}", icon=":material/replay:"):
        jobs.run_again(actor, job.id)
        st.rerun()


def running(job: Job | None) -> bool:
    return job is not None and job.state is State.RUNNING
