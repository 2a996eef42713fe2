"""What surrounds the panels: status, tabs, help and the palette."""
