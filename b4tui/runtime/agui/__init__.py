"""The AG-UI protocol. Nothing here is imported until an AG-UI request comes."""
