"""Leading from a misspelt name to the nearest right one."""

from collections.abc import Collection
from difflib import get_close_matches


def suggest(word: object, known: Collection[str]) -> str:
    """The sentence that leads from a wrong key or value to a right one."""
    by_lower_case = {name.lower(): name for name in known}
    if close := get_close_matches(str(word).lower(), by_lower_case, n=1):
        return f'Did you mean "{by_lower_case[close[0]]}"?'
    return f"Use one of: {', '.join(known)}."
