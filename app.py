"""The dashboard: `streamlit run app.py`, or `ckd serve`."""

import gc

# Imports make much that lasts and no garbage, so looking for some would only delay the start.
gc.disable()
import streamlit as st  # noqa: E402

from pages.widgets import server, shell  # noqa: E402

gc.freeze()
gc.enable()

# A callable, unlike a script, also runs when a browser's first request is for an inner page.
app = st.App(shell.main, routes=server.ROUTES, middleware=server.MIDDLEWARE, lifespan=server.lifespan)
