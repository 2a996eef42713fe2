"""What is typed with an answer: edited arguments, a value, a reason. Checked before it is sent."""

from __future__ import annotations

from typing import Any

from b4tui.console.schema_form import FormError, SchemaForm
from b4tui.core.app.routes import Route
from b4tui.core.approvals.answers import MAX_REASON_CHARS, FullAnswer
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.errors import B4Error
from b4tui.core.memory.validation.record_fields import parse_json
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.secrets import refuse_masks

ANY_VALUE = "JSON, such as false or 3, is sent as that value. Anything else is sent as text."
EDIT_RUNS = "The edited call runs in its place."
GATES_AGAIN = "The rules are checked again first."
AS_MESSAGE = "This runtime takes no reason, so yours follows as your next message."
TO_MODEL = "The model reads this in place of the call's result."


class _AnyValueForm(SchemaForm):
    """One field for a question with no schema. As text, `false` would be true in Python."""

    def __init__(self) -> None:
        super().__init__({"type": "string"})

    def check(self, value: Any) -> None:
        """Any value will do."""

    def value(self) -> Any:
        typed = super().value()
        if self.raw:
            return typed
        text = typed.strip()
        try:
            return parse_json(text.lower() if text.lower() in ("true", "false") else text)
        except B4Error as error:
            if text.startswith(("{", "[")):
                raise FormError(f"{error}. To send it as text, put it in quotes.") from None
            return typed


class _ArgumentsForm(SchemaForm):
    def check(self, value: Any) -> None:
        if not isinstance(value, dict):
            raise FormError("The arguments must be a JSON object.")
        super().check(value)


class _ReasonForm(SchemaForm):
    def __init__(self) -> None:
        super().__init__({"type": "object", "properties": {"reason": {"type": "string"}}})

    @property
    def can_switch(self) -> bool:
        return False

    def check(self, value: Any) -> None:
        if len(value.get("reason", "")) > MAX_REASON_CHARS:
            raise FormError(f"it can have at most {MAX_REASON_CHARS:,} characters.", "reason")


def value_form(request: ApprovalRequest) -> SchemaForm:
    return SchemaForm(request.value_schema) if request.value_schema else _AnyValueForm()


def arguments_form(request: ApprovalRequest) -> SchemaForm:
    return _ArgumentsForm(request.args_schema, request.args)


def reason_form() -> SchemaForm:
    return _ReasonForm()


def reason_note(request: ApprovalRequest) -> str:
    return TO_MODEL if "reason" in request.accepts else AS_MESSAGE


def edit_note(route: Route | None) -> str:
    """Only an agent has rules."""
    return f"{EDIT_RUNS} {GATES_AGAIN}" if route and route.kind == "agent" else EDIT_RUNS


def denial(filled: Any) -> FullAnswer:
    """The answer that a `reason_form` was filled in for."""
    return FullAnswer("deny", filled.get("reason", "").strip())


def edited(request: ApprovalRequest, args: Any) -> FullAnswer:
    """Allow the call with `args`. If they are those that it had, that is no edit."""
    unchanged = dump_json(args) == dump_json(request.args) and "once" in request.choices
    return FullAnswer("once", args=None if unchanged else args)


def check_answer(request: ApprovalRequest, answer: FullAnswer) -> None:
    """Raise unless the request takes this answer, which no form has checked."""
    refuse_masks(answer.reason, dump_json([answer.args, answer.value]))
    if answer.reason:
        if not request.takes_reason:
            raise B4Error("It takes no reason. Leave out --reason.")
        reason_form().check({"reason": answer.reason})
    if answer.args is not None:
        if not request.takes_edit:
            raise B4Error("The runtime takes no edit of its arguments. Deny it with a reason.")
        arguments_form(request).check(answer.args)
    elif ("deny" if answer.choice == "deny" else "once") not in request.choices:
        raise B4Error(f"The app does not let it be answered with {answer.choice}.")
    if request.takes_value and answer.choice != "deny":
        value_form(request).check(answer.value)
