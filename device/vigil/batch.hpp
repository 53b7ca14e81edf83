#pragma once

#include <vigil/dense_vectors.hpp>
#include <vigil/detail/handler/batch_layout.hpp>
#include <vigil/team.hpp>

namespace vigil {

/// The requests that were waiting: at least one, and at most the handler's `max_batch`. No two
/// belong to one stream. Every thread of the grid has the same batch.
template <class Request>
class batch<Request, void> {
 public:
  VIGIL_DETAIL_INLINE batch(const std::byte* requests, detail::batch_response<Request>* responses,
                            std::uint32_t size, void* /*states*/)
      : requests_(requests), responses_(responses), size_(size) {}

  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t size() const { return size_; }

  VIGIL_DETAIL_INLINE const Request& operator[](std::uint32_t index) const {
    return *reinterpret_cast<const Request*>(requests_ + std::size_t{index * pitch});
  }

  /// That member of each request, for a `matrix`.
  template <class T, std::size_t Size, class Owner>
  [[nodiscard]] VIGIL_DETAIL_INLINE vector_span<const T, Size> each(
      dense_vector<T, Size> Owner::* member) const {
    return {&((*this)[0].*member), size_, pitch};
  }

  /// It starts value-initialised.
  [[nodiscard]] VIGIL_DETAIL_INLINE typename Request::response& response(
      std::uint32_t index) const {
    return *reinterpret_cast<typename Request::response*>(responses_[index].response);
  }

  /// Answers that request alone with `status::failed`. Any thread may call it.
  VIGIL_DETAIL_INLINE void fail(std::uint32_t index, int error_code) const {
    detail::note_failure(&responses_[index].failure, error_code);
  }

 private:
  static constexpr std::uint32_t pitch = detail::batch_pitch<Request>;

  const std::byte* requests_;
  detail::batch_response<Request>* responses_;
  std::uint32_t size_;
};

/// The same with the streams' states, where `State` is the handler's `stream_state`.
template <class Request, class State>
class batch : public batch<Request, void> {
 public:
  VIGIL_DETAIL_INLINE batch(const std::byte* requests, detail::batch_response<Request>* responses,
                            std::uint32_t size, void* states)
      : batch<Request, void>(requests, responses, size, states),
        states_(static_cast<State*>(states)) {}

  /// The state of that request's stream. It lies in device memory, and all blocks share it.
  [[nodiscard]] VIGIL_DETAIL_INLINE State& state(std::uint32_t index) const {
    return states_[detail::stream_of(&(*this)[index])];
  }

 private:
  State* states_;
};

}  // namespace vigil
