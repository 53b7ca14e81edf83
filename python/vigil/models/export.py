"""Writes a model's handler, header and weights, for a C++ program that has no Python."""

from collections.abc import Iterator
from pathlib import Path

from ..dtypes import Kind
from ..files import write_whole
from ..jit.structs import check_name, struct_of
from .codegen.handler import state_bytes
from .plan import Plan

HEADER = """#pragma once

// Written by `python -m vigil export`. Upload {name}.weights to a vigil::buffer<float>, and give
// its view to `start`, or to an `Update`. Both copy the weights, and refuse those of another model:
// `start` throws, and an `Update` fails with code 1 and changes nothing. A `Step` fails with code 2
// if an index is out of range. A view of bytes has exactly the size named here and is aligned to
// 16 bytes, or its request fails with code 3.
{shapes}

#include <cuda_fp16.h>

#include <array>
#include <vigil/vigil.hpp>

namespace {name} {{

{structs}

inline constexpr std::size_t weight_count = {count};

using runtime = vigil::runtime<{requests}>;
runtime start(vigil::device where, vigil::view<const float> weights, const vigil::options& = {{}});

}}  // namespace {name}
"""

HANDLER = """// Written by `python -m vigil export`.

{includes}
#include <vigil/start.hpp>

#include "{name}.hpp"

namespace {name} {{

{network}
runtime start(vigil::device where, vigil::view<const float> weights,
              const vigil::options& given) {{
  vigil::options options = given;
  options.replicas = given.replicas.value_or(1);{settings}
  // The handler's views keep these buffers' memory for as long as the runtime lives.
  auto own = vigil::buffer<float>::on_device(where, weight_count);
  auto memory = vigil::buffer<std::uint8_t>::on_device(where, Network::memory_bytes);
  runtime started = vigil::start<{requests}>(where, Network{{own.view(), memory.view()}}, options);
  const vigil::status loaded = started.call(Update{{weights}}, options.setup_timeout).status();
  if (loaded == vigil::status::failed) {{
    throw vigil::error{{
        "vigil: these weights are cut off, or not {name}'s; use those that were exported with it"}};
  }}
  if (loaded != vigil::status::ok) {{
    throw vigil::error{{
        "vigil: {name} has not loaded its weights: " + std::string{{to_string(loaded)}}}};
  }}
  return started;
}}

}}  // namespace {name}
"""


SETTING = """
  if (given.{key}.value_or({value}) != {value})
    throw vigil::error{{"vigil: {name} was exported for options::{key} = {value}; leave it unset"}};
  options.{key} = {value};"""


def described_state(plan: Plan) -> Iterator[str]:
    places, size = plan.placement.fit.places, state_bytes(plan.placement)
    for node in plan.placement.schedule.states:
        yield (
            f"// State {node.position} has the shape {node.shape}, as {node.dtype} from byte "
            f"{places[node.number].offset} of {size} in the `bytes` of a `CopyState`."
        )


def described_ports(plan: Plan) -> Iterator[str]:
    signature = plan.signature
    for what, ports, packing in (
        ("Input", signature.inputs, signature.packed_inputs),
        ("Output", signature.outputs, signature.packed_outputs),
    ):
        for i, (port, offset) in enumerate(zip(ports, packing.offsets, strict=True)):
            place = (
                f", as {port.item} from byte {offset} of {packing.view_bytes} in `{what.lower()}s`"
            )
            yield f"// {what} {i} has the shape {port.shape}{place * bool(packing.view_bytes)}."


def export(plan: Plan, folder: Path, name: str) -> list[Path]:
    check_name(name, "a model", ("std", "vigil", "main"))
    includes, network = plan.source.split("\n\n", 1)
    requests = ", ".join(plan.requests)
    settings = "".join(
        SETTING.format(name=name, key=key, value=value) for key, value in plan.settings.items()
    )
    structs = [struct_of(kind, Kind.of(kind, messages)) for kind, messages in plan.requests.items()]
    files = {
        f"{name}.hpp": HEADER.format(
            name=name,
            shapes="\n".join([*described_ports(plan), *described_state(plan)]),
            structs="\n".join(structs),
            count=plan.weights.size,
            requests=requests,
        ).encode(),
        f"{name}.cu": HANDLER.format(
            name=name, includes=includes, network=network, requests=requests, settings=settings
        ).encode(),
        f"{name}.weights": plan.weights.tobytes(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for file, data in files.items():
        write_whole(folder / file, data)
    return [folder / file for file in files]
