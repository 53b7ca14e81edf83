"""A handler's source, and the user's files that it includes."""

import codecs
import os
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

PathLike = str | os.PathLike[str]

INCLUDE = re.compile(r"include\s*<([^>\n]*)>|include")
HAS_INCLUDE = re.compile(r'__has_include\s*\(\s*["<]([^">\n]{1,250})')


def read_text(path: Path) -> str:
    data = path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")


def has_byte_order_mark(path: Path) -> bool:
    marks = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
    return os.path.isfile(path) and path.read_bytes().startswith(marks)


@dataclass(frozen=True)
class Source:
    text: str
    name: str
    folders: tuple[Path, ...]

    @staticmethod
    def of(source: PathLike, include_dirs: Sequence[PathLike]) -> "Source":
        if isinstance(include_dirs, str | os.PathLike):
            include_dirs = [include_dirs]
        folders = [Path(folder).absolute() for folder in include_dirs]
        if isinstance(source, os.PathLike):
            path = Path(source).absolute()
            text, name, folders = read_text(path), str(path), [path.parent, *folders]
        elif not isinstance(source, str) or not re.search(r"[{;#]", source):
            raise TypeError("vigil: the source is C++ text; give a file as a pathlib.Path")
        else:
            text, name = source.removeprefix("\ufeff"), "handler.cu"
        if "\0" in text:
            raise ValueError(
                f"vigil: {name} has a zero byte, so it is not C++ text; save it as UTF-8"
            )
        return Source(re.sub(r"\r\n?", "\n", text), name, tuple(folders))

    def includes_only(self, known: Container[str]) -> bool:
        """Whether the text certainly includes nothing but Vigil's headers and these."""
        return all(
            name in known or name.startswith("vigil/") for name in INCLUDE.findall(self.text)
        )


def places_searched(
    headers: Sequence[Path], texts: Sequence[str], folders: Sequence[Path]
) -> set[Path]:
    """Where a new file could take the place of one of these headers, or change a condition."""
    folders = list({*folders, *(header.parent for header in headers)})
    names = {name for text in texts for name in HAS_INCLUDE.findall(text)} | {
        str(header.relative_to(folder))
        for header in headers
        for folder in folders
        if header.is_relative_to(folder)
    }
    return {folder / name for folder in folders for name in names}
