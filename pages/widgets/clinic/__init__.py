"""Parts of the clinician's pages."""
