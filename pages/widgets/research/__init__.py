"""Parts of the researcher's pages."""
