#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "../cuda_stream.hpp"
#include "frames.hpp"

/// The application's side: it films a disc that moves across a noisy slope, and uploads the frames
/// to its own device memory, on its own stream.
class Camera {
 public:
  /// The film repeats after this many frames.
  static constexpr std::size_t loop = 5;

  Camera(vigil::device where, int width, int height)
      : pixels_(static_cast<std::size_t>(width) * height),
        film_(vigil::buffer<std::uint8_t>::mapped(where, loop * pixels_)) {
    std::minstd_rand noise{1};
    std::uint8_t* pixel = film_.span().data();
    for (int frame = 1; frame <= int{loop}; ++frame) {
      for (int i = 0; i < width * height; ++i) {
        const int x = i % width;
        const int y = i / width;
        const bool in_disc = 4 * std::hypot(x - frame * width / 6, y - height / 2) < height;
        *pixel++ = static_cast<std::uint8_t>((in_disc ? 200 : 100 * y / height) + noise() % 48);
      }
    }
    if (where.is_cuda()) {
      stream_.emplace();
      sample::check(cudaMalloc(&device_memory_, 2 * pixels_));
    } else {
      host_memory_.resize(2 * pixels_);
    }
    void* memory = where.is_cuda() ? device_memory_ : host_memory_.data();
    slots_ = {where, static_cast<std::uint8_t*>(memory), 2 * pixels_};
  }
  Camera(const Camera&) = delete;
  Camera& operator=(const Camera&) = delete;
  ~Camera() {
    if (stream_) cudaFree(device_memory_);
  }

  [[nodiscard]] std::span<const std::uint8_t> on_host(std::size_t frame) const {
    return film_.span().subspan(frame % loop * pixels_, pixels_);
  }
  [[nodiscard]] vigil::view<std::uint8_t> on_device(std::size_t frame) const {
    return slots_.subview(frame % 2 * pixels_, pixels_);
  }

  void begin_upload(std::size_t frame) const {
    if (stream_) {
      sample::check(cudaMemcpyAsync(on_device(frame).data(), on_host(frame).data(), pixels_,
                                    cudaMemcpyHostToDevice, stream_->get()));
    } else {
      std::ranges::copy(on_host(frame), on_device(frame).begin());
    }
  }

  /// Requests are not ordered with streams, so a frame must have arrived before it is sent for.
  void finish_upload() const {
    if (stream_) stream_->wait();
  }

 private:
  std::size_t pixels_;
  vigil::buffer<std::uint8_t> film_;
  std::optional<sample::cuda_stream> stream_;
  void* device_memory_ = nullptr;
  std::vector<std::uint8_t> host_memory_;
  vigil::view<std::uint8_t> slots_;
};
