"""The Outputs panel, and the viewer for one output."""
