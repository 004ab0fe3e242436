"""The dashboard's pages. They ask a workflow, then lay out the answer."""
