#pragma once

#include <vigil/team.hpp>

namespace vigil::detail {

/// Reports a matrix or a forest that needs another grid than this one. The host then ends the
/// runtime with an error. A trap would end CUDA for the whole process.
VIGIL_DETAIL_INLINE void report_mismatch(grid team, std::uint32_t blocks,
                                         std::uint32_t least_threads = 1) {
  if (team.rank() != 0) return;
  const matrix_mismatch found{
      static_cast<std::uint16_t>(blocks), static_cast<std::uint16_t>(least_threads),
      static_cast<std::uint16_t>(team.blocks()), static_cast<std::uint16_t>(team.block().size())};
  auto* words =
      reinterpret_cast<control_block*>(const_cast<std::uint64_t*>(context_of(team).control));
  team_arch::store_word(&words->mismatch, std::bit_cast<std::uint64_t>(found));
  team.fail(found.blocks);
}

}  // namespace vigil::detail
