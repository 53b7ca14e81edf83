#pragma once

#include <vigil/detail/handler/team_context.hpp>

// A handler's optional members, and what applies without them.
namespace vigil::detail {

#define VIGIL_DETAIL_OPTIONAL_VALUE(type, name, fallback)                                          \
  template <class Handler>                                                                         \
  inline constexpr type name##_of = fallback;                                                      \
  template <class Handler>                                                                         \
    requires requires { typename std::integral_constant<type, static_cast<type>(Handler::name)>; } \
  inline constexpr type name##_of<Handler> = Handler::name;

#define VIGIL_DETAIL_OPTIONAL_TYPE(name)          \
  struct no_##name {};                            \
  template <class Handler>                        \
  struct name##_of {                              \
    using type = no_##name;                       \
  };                                              \
  template <class Handler>                        \
    requires requires { typename Handler::name; } \
  struct name##_of<Handler> {                     \
    using type = typename Handler::name;          \
  };                                              \
  template <class Handler>                        \
  inline constexpr bool has_##name = requires { typename Handler::name; };

VIGIL_DETAIL_OPTIONAL_VALUE(bool, runs_on_host, false)
VIGIL_DETAIL_OPTIONAL_VALUE(bool, fixed_constants, false)
VIGIL_DETAIL_OPTIONAL_VALUE(std::uint32_t, block_threads, 256)
VIGIL_DETAIL_OPTIONAL_VALUE(std::uint32_t, grid_blocks, 0)
VIGIL_DETAIL_OPTIONAL_VALUE(std::uint32_t, max_batch, 0)
VIGIL_DETAIL_OPTIONAL_VALUE(std::size_t, scratch_bytes, 0)
VIGIL_DETAIL_OPTIONAL_TYPE(state)
VIGIL_DETAIL_OPTIONAL_TYPE(resident)
VIGIL_DETAIL_OPTIONAL_TYPE(block_state)
VIGIL_DETAIL_OPTIONAL_TYPE(registers)
VIGIL_DETAIL_OPTIONAL_TYPE(workspace)
VIGIL_DETAIL_OPTIONAL_TYPE(stream_state)

#undef VIGIL_DETAIL_OPTIONAL_TYPE
#undef VIGIL_DETAIL_OPTIONAL_VALUE

template <class Handler>
inline constexpr bool has_prepare = has_block_state<Handler> && requires { &Handler::prepare; };

/// `vigil::grid`, which is complete only once a handler is.
template <class Handler>
using grid_of = team<sizeof(Handler) != 0 ? scope::grid : scope::solo>;

/// The data that an overload may take after the response, in this order.
enum data_part : std::uint8_t {
  state_part,
  resident_part,
  block_state_part,
  registers_part,
  workspace_part,
  stream_part,
  data_parts
};

/// That data, as far as the calling thread can reach it.
template <class Handler>
struct kept_by {
  typename state_of<Handler>::type* state = nullptr;
  typename resident_of<Handler>::type* resident = nullptr;
  typename block_state_of<Handler>::type* block_state = nullptr;
  typename registers_of<Handler>::type* registers = nullptr;
  typename workspace_of<Handler>::type* workspace = nullptr;
  typename stream_state_of<Handler>::type* stream = nullptr;

  /// A bit for each part that the handler declares.
  static constexpr std::uint32_t declared =
      has_state<Handler> << state_part | has_resident<Handler> << resident_part |
      has_block_state<Handler> << block_state_part | has_registers<Handler> << registers_part |
      has_workspace<Handler> << workspace_part | has_stream_state<Handler> << stream_part;

  template <std::uint32_t Part>
  [[nodiscard]] VIGIL_DETAIL_INLINE auto& get() const {
    if constexpr (Part == state_part) {
      return *state;
    } else if constexpr (Part == resident_part) {
      return *resident;
    } else if constexpr (Part == block_state_part) {
      return *block_state;
    } else if constexpr (Part == registers_part) {
      return *registers;
    } else if constexpr (Part == workspace_part) {
      return *workspace;
    } else {
      return *stream;
    }
  }
};

}  // namespace vigil::detail
