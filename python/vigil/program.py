"""A handler that is ready to start."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native, cache
from .dtypes import Kind, from_json, has_views
from .errors import in_python_terms
from .files import write_whole
from .jit import STANDARD_HEADERS, HostCompiler, Nvrtc
from .jit.sources import PathLike, Source, places_searched, read_text
from .jit.structs import translation_unit
from .options import HOST, Device, Options, ordinal_of
from .parameters import make_handler
from .runtime import Runtime

Requests = Mapping[str, tuple[Any, ...]]


def target_of(device: Device | None) -> str:
    """What an image is built for: "host", or an architecture such as "sm_90"."""
    if isinstance(device, str) and re.fullmatch(r"sm_[0-9]{2,3}[af]?", device):
        return device
    if device is None:
        device = 0 if _native.gpu_count() > 0 else "host"
    ordinal = ordinal_of(device)
    return "host" if ordinal == HOST else f"sm_{_native.architecture(ordinal)}"


@dataclass(frozen=True)
class Recipe:
    source: Source
    handler: str
    kinds: Mapping[str, Kind]

    def build(self, target: str) -> bytes:
        source = self.source
        compiler = (
            HostCompiler(source.folders) if target == "host" else Nvrtc(target, source.folders)
        )
        text = translation_unit(source.text, source.name, self.handler, self.kinds, [])
        key = cache.key_of(compiler, text)
        if (image := cache.find(key)) is not None:
            return image
        # Asking the compiler takes a third as long as compiling.
        has_headers = not source.includes_only([*STANDARD_HEADERS, "cuda_fp16.h"])
        users, others = compiler.files_read(text) if has_headers else ([], [])
        digests = cache.digests_of([*users, *others])
        texts = [read_text(path) for path in users]
        searched = places_searched(users, [source.text, *texts], compiler.folders)
        digests = cache.digests_of(searched) | digests
        image = compiler.compile(
            translation_unit(source.text, source.name, self.handler, self.kinds, texts)
        )
        cache.store(key, digests, image)
        return image


class Program:
    """Made by `vigil.compile` or `vigil.load_image`."""

    def __init__(
        self, origin: Recipe | bytes, name: str, kinds: Mapping[str, Kind], target: str
    ) -> None:
        self._origin = origin
        self._name = name
        self._kinds = kinds
        self._target = target
        self._built: dict[str, bytes] = {}
        self._open(target)

    def start(
        self,
        device: Device = 0,
        options: Options | None = None,
        members: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> Runtime:
        """Each other keyword, and each item of `members`, sets a member of the handler."""
        if not isinstance(options, Options | None):
            raise TypeError("vigil: options must be a vigil.Options")
        ordinal = ordinal_of(device)
        image = self._open(target_of(device))
        kept: list[Any] = []
        handler = make_handler(image, ordinal, {**(members or {}), **values}, kept)
        with in_python_terms():
            started = image.start(ordinal, handler, options or Options(), kept)
        return Runtime(started, ordinal, self._kinds)

    def save(self, path: PathLike, device: Device | None = None) -> None:
        """Writes the image for a device or an architecture; by default, that of `compile`."""
        if device is not None and isinstance(self._origin, bytes):
            raise ValueError("vigil: a loaded image cannot be built for another device")
        image = self._image_for(self._target if device is None else target_of(device))
        write_whole(Path(path), image)

    def _image_for(self, target: str) -> bytes:
        if isinstance(self._origin, bytes):
            return self._origin
        if target not in self._built:
            self._built[target] = _native.with_checksum(self._origin.build(target))
        return self._built[target]

    def _open(self, target: str) -> _native.Image:
        image = _native.Image(self._image_for(target), self._name)
        for name, request_size, response_size, first_block_replies in image.kinds:
            kind = self._kinds[name]
            if kind.sizes != (request_size, response_size):
                raise TypeError(
                    f"vigil: in the image {self._name}, {name} and its response have "
                    f"{request_size} "
                    f"and {response_size} bytes, but their dtypes {kind.sizes[0]} and "
                    f"{kind.sizes[1]}"
                )
            if first_block_replies and has_views(kind.request):
                raise TypeError(
                    f"vigil: other blocks could use the tensors of {name} after its reply; "
                    "do without first_block_replies, or make them members of the handler"
                )
        return image


def compile(
    source: PathLike,
    *,
    handler: str,
    requests: Requests,
    include_dirs: Sequence[PathLike] = (),
    device: Device | None = None,
) -> Program:
    """Compiles C++ text, or the file at a `Path`.

    `requests` gives each request type's name and the dtypes of its two messages. It is compiled now
    for `device`, by default the first GPU or else the host, and for any other when it starts there.
    """
    if not isinstance(requests, Mapping) or not 1 <= len(requests) <= 64:
        raise TypeError("vigil: requests must be a dict of 1 to 64 request types")
    kinds = {name: Kind.of(name, given) for name, given in requests.items()}
    recipe = Recipe(Source.of(source, include_dirs), handler, kinds)
    return Program(recipe, f"of {handler}", kinds, target_of(device))


def load_image(path: PathLike, *, requests: Requests | None = None) -> Program:
    """Opens what `Program.save` wrote, or what CMake built: that needs `requests`."""
    data = Path(path).read_bytes()
    name = repr(str(path))
    image = _native.Image(data, name)
    names = [kind[0] for kind in image.kinds]
    if requests is None:
        stored = json.loads(image.notes or "{}")
        requests = {kind: tuple(map(from_json, pair)) for kind, pair in stored.items()}
    if set(requests) != set(names):
        raise TypeError(f"vigil: {name} serves {names}; give the dtypes of each in requests")
    return Program(data, name, {kind: Kind.of(kind, requests[kind]) for kind in names}, "host")
