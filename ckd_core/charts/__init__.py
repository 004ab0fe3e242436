"""Plotly figures, drawn from result objects."""
