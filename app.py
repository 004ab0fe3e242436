"""The dashboard: `streamlit run app.py`, or `ckd serve`."""

import streamlit as st

from pages.widgets import server, shell

# A callable, unlike a script, also runs when a browser's first request is for an inner page.
app = st.App(shell.main, routes=server.ROUTES, middleware=server.MIDDLEWARE, lifespan=server.lifespan)
