from collections.abc import Sequence

from b4tui.console.stores import Stores
from b4tui.core.approvals.requests import ApprovalRequest


def parked_in(stores: Stores, thread_ids: Sequence[str]) -> dict[str, list[ApprovalRequest]]:
    return stores.threads().parked(thread_ids)
