"""Published kidney equations, staging and units."""
