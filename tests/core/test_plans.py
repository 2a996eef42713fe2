import pytest

from b4tui.core.system_prompt.plans import parse_plan


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f", "\u3000"])
def test_any_space_will_do_in_a_checklist(space):
    plan = parse_plan("- [ ] pack\r\n\r\n1. [X] ship".replace(" ", space))
    assert plan == [
        {"content": "pack", "status": "pending"},
        {"content": "ship", "status": "completed"},
    ]
