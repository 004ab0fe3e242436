"""A reader for each published layout, whose specification fixes what every column means."""
