from b4tui.console.memory.views.review_queue import QueuedCandidate

__all__ = ["QueuedCandidate"]
