"""Every care rule, threshold and source, for a clinician to review."""

import streamlit as st

st.title("Care rules")
