"""A handler that is ready to start."""

import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _native, cache
from .compilers import HostCompiler, Nvrtc
from .dtypes import Kind, from_json
from .options import HOST, Device, Options, ordinal_of
from .parameters import make_handler
from .runtime import Runtime
from .sources import PathLike, Source
from .structs import translation_unit

Requests = Mapping[str, tuple[Any, ...]]


def target_of(device: Device | None) -> str:
    """What an image is built for: "host", or an architecture such as "sm_90"."""
    if isinstance(device, str) and re.fullmatch(r"sm_[0-9]+[af]?", device):
        return device
    if device is None:
        device = 0 if _native.gpu_count() > 0 else "host"
    ordinal = ordinal_of(device)
    return "host" if ordinal == HOST else f"sm_{_native.architecture(ordinal)}"


class Program:
    """Made by `vigil.compile` or `vigil.load_image`."""

    def __init__(
        self, image_for: Callable[[str], bytes], name: str, kinds: Mapping[str, Kind], target: str
    ) -> None:
        self._image_for = functools.cache(image_for)
        self._name = name
        self._kinds = kinds
        self._target = target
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
        return Runtime(
            image.start(ordinal, handler, options or Options(), kept), ordinal, self._kinds
        )

    def save(self, path: PathLike, device: Device | None = None) -> None:
        """Writes the image for a device or an architecture; by default, that of `compile`."""
        cache.write_whole(
            Path(path), self._image_for(self._target if device is None else target_of(device))
        )

    def _open(self, target: str) -> _native.Image:
        image = _native.Image(self._image_for(target), self._name)
        for name, *sizes in image.kinds:
            if (ours := self._kinds[name].sizes) != tuple(sizes):
                raise TypeError(
                    f"vigil: in {self._name}, {name} and its response have {sizes[0]} and "
                    f"{sizes[1]} bytes, but their dtypes {ours[0]} and {ours[1]}"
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
    given = Source.of(source, include_dirs)

    def image_for(target: str) -> bytes:
        included = given.included()
        text = translation_unit(given.text, given.name, handler, kinds, included.values())
        compiler = HostCompiler(given.folders) if target == "host" else Nvrtc(target, given.folders)
        return cache.build(compiler, text, included)

    return Program(image_for, f"of {handler}", kinds, target_of(device))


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
    return Program(
        lambda _: data, name, {kind: Kind.of(kind, requests[kind]) for kind in names}, "host"
    )
