"""Leading from a misspelt name to the nearest right one."""

from collections.abc import Collection
from difflib import get_close_matches


def nearest_name(word: object, known: Collection[str]) -> str | None:
    """The known name that a word most resembles, in any letter case, if one is close."""
    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(str(word).lower(), by_lower_case, n=1)
    return by_lower_case[close[0]] if close else None


def suggest(word: object, known: Collection[str]) -> str:
    """The sentence that leads from a wrong key or value to a right one."""
    if nearest := nearest_name(word, known):
        return f'Did you mean "{nearest}"?'
    return f"Use one of: {', '.join(known)}."
