"""Every relative link leads to a file, and every anchor to a heading."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import HEADING, PAGES, ROOT, without_blocks


def anchors_of(page: Path) -> set[str]:
    """They are made as GitHub makes them, which numbers the headings that repeat."""
    headings = HEADING.findall(without_blocks(page.read_text()))
    names = [re.sub(r"\]\(.*?\)|[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
    return {*names, *(f"{name}-{i}" for name in names for i in range(1, names.count(name)))}


def broken_links(page: Path) -> Iterator[str]:
    prose = re.sub(r"`[^`\n]*`", "", without_blocks(page.read_text()))
    for link in re.findall(r"\]\((?!\w+:)([^\s)]+)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{page.relative_to(ROOT)}: {link} leads to no file"
        elif anchor and target.suffix == ".md" and anchor not in anchors_of(target):
            yield f"{page.relative_to(ROOT)}: {link} leads to no heading"


if __name__ == "__main__":
    sys.exit("\n".join(problem for page in PAGES for problem in broken_links(page)) or 0)
