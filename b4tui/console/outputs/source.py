from b4tui.console.outputs.document import OutputBytes

__all__ = ["OutputBytes"]
