"""Who a saved case calls as, and which facts about that user are fit to commit unasked."""

from __future__ import annotations

import re
from typing import Any

from pydantic.alias_generators import to_snake

from b4tui.core.text.json_text import dump_json
from b4tui.core.text.safe import SECRETS
from b4tui.core.text.secrets import MASK

STAND_IN_ID = "user"

_PLAIN_NAME = re.compile(r"[^\W\d_]{1,16}(?:[_-]?\d{1,3})?")
# Such as `admin`, `en-GB`, `orders:read` or `25`.
_PLAIN_SETTING = re.compile(r"[A-Za-z]{1,12}(?:[_:/-][A-Za-z]{1,12})?(?:[_-]?\d{1,3})?|\d{1,3}")
_PERSONAL_KEY = re.compile(
    r"name|mail|phone|address|birth|gender|session|pass|secret|token"
    r"|(^|[_.-])(user|login|sub|sid|age|city)($|[_.-])"
    r"|(^|[_.-])(pin|otp|cv[cv]|code|nonce|key|auth|cookie|pwd?|salt)($|[_.-])"
)


def is_plain_name(user_id: str) -> bool:
    """Whether an id is like `ada` or `user2`, and so no address, account number or token."""
    return bool(_PLAIN_NAME.fullmatch(user_id)) and not is_secret(user_id)


def is_plain_setting(key: str, value: Any) -> bool:
    """Whether a claim or a value of the middleware's is like a role, and says nothing personal."""
    if value is None or isinstance(value, bool):
        return True
    items = value if isinstance(value, list) else [value]
    is_plain = all(_PLAIN_SETTING.fullmatch(str(item)) for item in items)
    return is_plain and not _PERSONAL_KEY.search(to_snake(key))


def is_secret(value: Any) -> bool:
    """Whether the runtime has masked a value, or the console would."""
    return MASK in SECRETS.mask(dump_json(value))
