"""Reads the Markdown pages."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
TUTORIALS = ROOT / "docs/1-tutorials"
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    code: str
    prose_before: str

    def __str__(self) -> str:
        return f"{self.page.relative_to(ROOT)}:{self.line}"


def without_blocks(text: str) -> str:
    return FENCED.sub("", text)


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(
            page,
            line=text.count("\n", 0, found.start(2)) + 1,
            language=found[1],
            code=textwrap.dedent(found[2]),
            prose_before=without_blocks(text[: found.start()]),
        )
        for found in FENCED.finditer(text)
    ]
