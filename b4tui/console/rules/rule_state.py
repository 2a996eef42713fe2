from b4tui.core.permissions.rule_state import RuleState, explain

__all__ = ["RuleState", "explain"]
