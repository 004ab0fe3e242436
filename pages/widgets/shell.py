"""What surrounds every page."""

import streamlit as st

from ckd_core.errors import Forbidden
from ckd_core.workflows.jobs.faults import plain_message
from pages.widgets import account, navigation, selection
from pages.widgets.text import inform, show_error

_ASSETS = navigation.ROOT / "assets"


def main() -> None:
    st.set_page_config(page_icon=str(_ASSETS / "icon.svg"), layout="wide", initial_sidebar_state=215)
    st.logo(str(_ASSETS / "logo.svg"), size="large", icon_image=str(_ASSETS / "icon.svg"))
    st.html(_ASSETS / "style.css")
    try:
        actor = account.identify()
        page = navigation.menu(actor)
        if account.admit(actor, page.title):
            selection.draw(actor, page.url_path)
            page.run()
    except Forbidden as refusal:
        inform(refusal, "lock")
    except Exception as error:
        show_error(plain_message(error))
