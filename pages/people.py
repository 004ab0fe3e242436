"""Placeholder."""

import streamlit as st

st.title("people")
