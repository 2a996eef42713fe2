"""Who a saved case calls as. A thread keeps only the id, since claims may be secret."""

from __future__ import annotations

import re

from b4tui.core.text.safe import SECRETS

STAND_IN_ID = "user"
CLAIMS_LEFT_OUT = (
    "The user's claims and the middleware's context are not saved, since they may be secret. "
    "Add what your code reads to the case's `principal` or `middleware`."
)

_PLAIN_NAME = re.compile(r"[^\W\d_]{1,16}(?:[_-]?\d{1,3})?")


def is_plain_name(user_id: str) -> bool:
    """Whether an id is like `ada` or `user2`, and so no address, account number or token."""
    return bool(_PLAIN_NAME.fullmatch(user_id)) and not is_secret(user_id)


def is_secret(user_id: str) -> bool:
    return SECRETS.mask(user_id) != user_id
