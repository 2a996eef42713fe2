"""The boundary that the kernel holds around a command: what it grants, its engines, its probe."""
