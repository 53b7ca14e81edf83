"""A handler's source, and the user's files that it includes."""

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PathLike = str | os.PathLike[str]

# A macro may name a file too.
INCLUDE = re.compile(
    r'^[ \t]*#[ \t]*(?:include|define[ \t]+\w+)[ \t]*["<]([^">\n]{1,250})[">]', re.MULTILINE
)


def read_text(path: Path) -> str:
    data = path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")


@dataclass(frozen=True)
class Header:
    name: str
    text: str
    has_byte_order_mark: bool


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

    def included(self) -> dict[Path, Header]:
        """Every file that it may include, whatever the preprocessor's conditions."""
        found: dict[Path, Header] = {}
        unread = [(self.text, self.folders)]
        while unread:
            text, folders = unread.pop()
            for name in INCLUDE.findall(text):
                for path in ((folder / name).resolve() for folder in folders or [Path(os.devnull)]):
                    if path not in found and os.path.isfile(path):
                        found[path] = Header(
                            name, read_text(path), path.read_bytes().startswith(codecs.BOM_UTF8)
                        )
                        unread.append((found[path].text, (path.parent, *self.folders)))
        return found
