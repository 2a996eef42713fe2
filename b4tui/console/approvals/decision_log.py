from b4tui.core.approvals.decision_log import Decision, DecisionLog

__all__ = ["Decision", "DecisionLog"]
