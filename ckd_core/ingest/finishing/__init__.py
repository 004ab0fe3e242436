"""The one step that turns any reader's staged patients and events into a records dataset."""
