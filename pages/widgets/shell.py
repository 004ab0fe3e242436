"""What surrounds every page."""

import streamlit as st

from ckd_core.workflows.faults import plain_message
from pages.widgets import navigation, selection
from pages.widgets.text import plain

_ASSETS = navigation.ROOT / "assets"


def main() -> None:
    st.set_page_config(page_icon=str(_ASSETS / "icon.svg"), layout="wide", initial_sidebar_state=215)
    st.logo(str(_ASSETS / "logo.svg"), size="large", icon_image=str(_ASSETS / "icon.svg"))
    st.html(_ASSETS / "style.css")
    page = navigation.menu()
    try:
        selection.draw()
        page.run()
    except Exception as error:
        st.error(plain(plain_message(error)), icon=":material/error:")
