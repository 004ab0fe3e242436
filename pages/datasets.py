"""What the chosen dataset supports and how far it can be trusted; its versions, and the ways to undo or delete them."""

import streamlit as st

from ckd_core.access import datasets, site
from ckd_core.access.actors import Permission
from ckd_core.clinical.kfre import REGIONS
from ckd_core.reports.models.equations import RACE_TERM
from ckd_core.workflows import scripting
from ckd_core.workflows.data.datasets import set_complete_through
from ckd_core.workflows.jobs import jobs
from pages.widgets import navigation, selection
from pages.widgets.data import upkeep
from pages.widgets.data.import_report import VOLUME, import_report
from pages.widgets.progress import offer_to_run_again
from pages.widgets.text import plain, warn

_WORK = {
    jobs.JobKind.IMPORT: "Importing",
    jobs.JobKind.SITE_CODES: "Applying the site's codes to",
    jobs.JobKind.TRAIN: "Training on",
    jobs.JobKind.EMBED: "Building the disease map of",
    jobs.JobKind.STABILITY: "Checking the clusters of",
    jobs.JobKind.DEMO: "Building",
}

st.title("Datasets")
upkeep.news(selection.current().actor)
actor, dataset = selection.require_dataset(even_damaged=True)
if actor.may(Permission.IMPORT) and (unfinished := jobs.unfinished_jobs(actor)):
    with st.expander(f"Interrupted work ({len(unfinished)})", icon=":material/warning:"):
        for job in unfinished:
            what = f"{_WORK[jobs.JobKind(job.kind)]} '{job.subject}', begun {job.created:%d %b %Y, %H:%M} UTC"
            st.write(plain(f"{what}. {job.message}"))
            offer_to_run_again(actor, job)

damaged = bool(dataset.damage())
tab = None if damaged else import_report(actor, dataset)
if tab in ("Overview", "Codes") and actor.may(Permission.MANAGE_DATA) and not dataset.synthetic:
    navigation.link("site_codes", "Say what the unrecognised codes, tests and drugs mean")
through = datasets.complete_through(actor, dataset) if tab == VOLUME else None
if through and not (held := datasets.contents(actor, dataset)).own_calendars:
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

upkeep.versions(actor, dataset, expanded=damaged)

if actor.may(Permission.SET_POLICY):
    now = scripting.site_settings(actor)
    navigation.link("letter_wording", "Edit the letterhead and the wording of letters")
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
    with st.expander(f"The race term of CKD-PC onset: {'on' if now.race_term else 'off'}"):
        st.write(f"{RACE_TERM} A change applies to every dataset at once. KFRE and eGFR never use race.")
        reason = st.text_input("Reason for the change", key=f"race-term:{now.race_term}", max_chars=500)
        if st.button(f"Turn the race term {'off' if now.race_term else 'on'}"):
            site.set_race_term(actor, not now.race_term, reason)
            st.rerun()

if actor.may(Permission.MANAGE_DATA):
    upkeep.check(actor)
    if not dataset.synthetic:
        upkeep.deletion(actor, dataset)
