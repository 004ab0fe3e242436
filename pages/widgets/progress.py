"""Watch a job from a page."""

from collections.abc import Callable

import streamlit as st

from ckd_core.workflows import jobs
from ckd_core.workflows.actors import Actor
from ckd_core.workflows.jobs import Job, State
from pages.widgets.text import plain


def watch(actor: Actor, job: Job, title: str, until: Callable[[], bool] = lambda: False) -> None:
    """Show a running job's progress, redrawing the page when it ends or `until` holds; or why it failed."""

    @st.fragment(run_every=1)
    def bar() -> None:
        now = jobs.find_job(actor, job.id)
        if now.state is not State.RUNNING or until():
            st.rerun()
        st.progress(min(now.fraction, 1.0), plain(f"{title}: {now.message} ({now.fraction:.0%})"))

    if job.state is State.RUNNING:
        bar()
    elif job.state is not State.DONE:
        st.error(plain(job.message), icon=":material/error:")


def running(job: Job | None) -> bool:
    return job is not None and job.state is State.RUNNING
