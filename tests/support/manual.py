"""The example files in the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, *headings):
    """Each code block in these sections that opens with its file's name, by that name.

    With no headings, the blocks are those above the page's first section.
    """
    opening, *rest = (DOCS / f"{page}.md").read_text().split("\n## ")
    sections = dict(section.split("\n", 1) for section in rest)
    text = "".join(sections[heading] for heading in headings) or opening
    found = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL))
    assert found, (page, headings)
    return found
