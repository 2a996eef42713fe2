"""The Approvals panel: what waits, the grants, and the decision log."""
