"""Parts of the Upload and Datasets pages."""
