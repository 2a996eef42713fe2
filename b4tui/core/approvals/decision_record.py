from b4tui.core.approvals.decision_log import Decision, DecisionLog

DecisionWriter = DecisionLog
__all__ = ["Decision", "DecisionWriter"]
