"""Download links that work only for the person they were drawn for, and only while that person is allowed.

Streamlit's own buttons serve a file to anyone who has its address, and keep it in memory.
"""

import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote
from weakref import WeakValueDictionary

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import Artefact, find_dataset
from ckd_core.errors import Forbidden, Refused
from ckd_core.reports.downloads import TableFile, source_note
from ckd_core.workflows.jobs.faults import plain_message
from ckd_core.workflows.site.audit import export
from pages.widgets import browsers, selection

_ICON = ":material/download:"
_EXCEL = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_KEPT = 24
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@dataclass(frozen=True, eq=False)
class _Offer:
    actor: Actor
    file_name: str
    mime: str
    content: Callable[[], bytes | str]
    dataset: Artefact | None
    patient_id: str | None


_OFFERS: WeakValueDictionary[str, _Offer] = WeakValueDictionary()


def download(
    actor: Actor, label: str, file_name: str, table: Callable[[], TableFile], *, of_dataset: bool = True
) -> None:
    """A table as CSV or, by the end of its name, for Excel. Its first note says which data it is from."""
    dataset, is_workbook = selection.current().dataset if of_dataset else None, file_name.endswith(".xlsx")

    def content() -> bytes:
        made = table()
        if dataset:
            made = made.with_note(source_note(dataset.name, dataset.version, dataset.synthetic))
        return made.excel() if is_workbook else made.csv()

    download_file(actor, label, file_name, _EXCEL if is_workbook else "text/csv", content, of_dataset=of_dataset)


def download_file(
    actor: Actor,
    label: str,
    file_name: str,
    mime: str,
    content: Callable[[], bytes | str],
    patient_id: str | None = None,
    *,
    of_dataset: bool = True,
) -> None:
    """The file is made only when the link is followed. The audit log names the chosen dataset, if it is of that."""
    if not actor.may(Permission.EXPORT):
        st.button(label, disabled=True, icon=_ICON, help=actor.why_not(Permission.EXPORT))
        return
    dataset, token = selection.current().dataset if of_dataset else None, secrets.token_urlsafe()
    offer = _OFFERS[token] = _Offer(actor, file_name, mime, content, dataset, patient_id)
    # A tab keeps its last few, since a link can be clicked while the page is being drawn again.
    st.session_state.setdefault("offers", deque(maxlen=_KEPT)).append(offer)
    st.link_button(label, f"/download/{token}", icon=_ICON)


def _serve(request: Request) -> Response:
    offer, asking = _OFFERS.get(request.path_params["token"]), browsers.actor_with(request.cookies)
    try:
        asking.require(Permission.EXPORT)
        if offer is None:
            return PlainTextResponse("This link has expired. Go back, and press its button again.", 404, _HEADERS)
        if asking.sign_in != offer.actor.sign_in:
            asking.refuse("use another person's download link", "This link was made for someone else.")
        # What is on offer may have been worked out already, under the roles and from the data of that moment.
        if (asking.permissions, asking.clinics) != (offer.actor.permissions, offer.actor.clinics):
            asking.refuse(
                "use a download link from before a change of role", "Your roles have changed. Reload the page."
            )
        name = ""
        if offer.dataset:
            name = find_dataset(asking, offer.dataset.name).name
            # The name may since have gone to other data.
            offer.dataset.require_stored()
        content = export(asking, offer.file_name, offer.content, name, offer.patient_id)
    except Exception as error:
        status = 403 if isinstance(error, Forbidden) else 409 if isinstance(error, Refused) else 500
        return PlainTextResponse(plain_message(error), status, _HEADERS)
    disposition = f"attachment; filename*=UTF-8''{quote(offer.file_name, safe='')}"
    return Response(content, media_type=offer.mime, headers={**_HEADERS, "Content-Disposition": disposition})


ROUTE = Route("/download/{token}", _serve)
