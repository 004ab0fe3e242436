"""What the chosen dataset supports and how far it can be trusted; its history, and the way to delete it."""

import pandas as pd
import streamlit as st

from ckd_core.access import datasets, site
from ckd_core.access.actors import Permission
from ckd_core.clinical.kfre import REGIONS
from ckd_core.workflows import scripting
from ckd_core.workflows.data.datasets import delete_dataset, dependants_of, set_complete_through
from ckd_core.workflows.jobs import jobs
from pages.widgets import selection
from pages.widgets.import_report import VOLUME, import_report
from pages.widgets.progress import offer_to_run_again
from pages.widgets.text import plain, table, warn

_WORK = {
    jobs.JobKind.IMPORT: "Importing",
    jobs.JobKind.TRAIN: "Training on",
    jobs.JobKind.EMBED: "Building the disease map of",
    jobs.JobKind.STABILITY: "Checking the clusters of",
    jobs.JobKind.DEMO: "Building",
}

st.title("Datasets")
actor, dataset = selection.require_dataset()
if actor.may(Permission.IMPORT) and (unfinished := jobs.unfinished_jobs(actor)):
    with st.expander(f"Interrupted work ({len(unfinished)})", icon=":material/warning:"):
        for job in unfinished:
            what = f"{_WORK[jobs.JobKind(job.kind)]} '{job.subject}', begun {job.created:%d %b %Y, %H:%M} UTC"
            st.write(plain(f"{what}. {job.message}"))
            offer_to_run_again(actor, job)
tab = import_report(actor, dataset)

held, through = datasets.contents(actor, dataset), datasets.complete_through(actor, dataset)
if tab == VOLUME and through and not held.own_calendars:
    corrected = st.date_input(
        "Complete through",
        through,
        held.first_date,
        held.last_date,
        disabled=not actor.may(Permission.MANAGE_DATA),
        width=200,
        help="Follow-up, and counts of claims and visits, end on this day. Later results still count.",
    )
    if corrected and corrected != through:
        set_complete_through(actor, dataset, corrected)
        st.rerun()

with st.expander("Versions"):
    table(
        pd.DataFrame(
            {
                "Version": each.version,
                "Imported": f"{each.created:%d %b %Y, %H:%M} UTC",
                "Patients": f"{datasets.contents(actor, each).patients:,}",
            }
            for each in reversed(datasets.versions(actor, dataset.name))
        )
    )

if actor.may(Permission.SET_POLICY):
    now = scripting.site_settings(actor)
    with st.expander(plain(f"The site's default dataset: {now.default_dataset or 'none'}")):
        st.write("Everyone's session opens on the default dataset. An upload does not change it.")
        reason = st.text_input("Reason for the new default", key=f"default:{now.default_dataset}", max_chars=500)
        if st.button(plain(f"Make '{dataset.name}' the default"), disabled=dataset.name == now.default_dataset):
            site.set_default_dataset(actor, dataset.name, reason)
            st.rerun()
    for name in now.on_another_region:
        warn(f"'{name}' stays on another region's KFRE, until you put this region's in service for it.")
    with st.expander(f"The site's KFRE region: {REGIONS.get(now.region or '', 'not chosen')}"):
        st.write(
            "The region's KFRE serves every uploaded dataset until a model is put in service for it. A new region "
            "changes those patients' risks, and so their tiers, at once. Their published cutoffs are carried over."
        )
        others = [each for each in REGIONS if each != now.region]
        region = st.radio("New region", others, None, REGIONS.__getitem__, horizontal=True)
        reason = st.text_input("Reason for the new region", key=f"region:{now.region}", max_chars=500)
        if st.button("Change the region", disabled=region is None) and region:
            site.set_region(actor, region, site.checked_reason(reason))
            st.rerun()

if not dataset.synthetic and actor.may(Permission.MANAGE_DATA):
    with st.expander("Delete this dataset"):
        also = dependants_of(actor, dataset.name).in_words
        ending = ", along with:" if also else "."
        st.write(plain(f"Every version of '{dataset.name}' will be deleted for good{ending}"))
        if also:
            st.markdown("\n".join(f"- {plain(each)}" for each in also))
        sure = st.checkbox("I understand that this cannot be undone", key=f"delete:{dataset.id}")
        if st.button("Delete", type="primary", disabled=not sure):
            delete_dataset(actor, dataset.name)
            st.rerun()
