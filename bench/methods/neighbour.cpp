#include "neighbour.hpp"

#include <cublas_v2.h>

#include <algorithm>
#include <memory>
#include <random>
#include <vector>
#include <vigil/buffer.hpp>

#include "cuda_support.hpp"

namespace bench {
namespace {

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error{std::string{"cuBLAS failed: "} + cublasGetStatusString(status)};
  }
}

/// Squares a half-precision matrix.
class matrix_product {
 public:
  explicit matrix_product(vigil::device gpu)
      : factor_(halves::on_device(gpu, std::size_t{side} * side)),
        product_(halves::on_device(gpu, factor_.size())) {
    // Random signs and digits, because zeros draw less power.
    std::vector<std::uint16_t> values(factor_.size());
    std::ranges::generate(values, [random = std::minstd_rand{1}]() mutable {
      return static_cast<std::uint16_t>((random() & 0x87ff) | 0x3000);
    });
    factor_.upload(values);
    check_blas(cublasCreate(&blas_));
    check_blas(cublasSetStream(blas_, queue_.get()));
  }
  matrix_product(const matrix_product&) = delete;
  matrix_product& operator=(const matrix_product&) = delete;
  ~matrix_product() { cublasDestroy(blas_); }

  void operator()() {
    const float one = 1;
    const float zero = 0;
    const void* factor = factor_.view().data();
    check_blas(cublasGemmEx(blas_, CUBLAS_OP_T, CUBLAS_OP_N, side, side, side, &one, factor,
                            CUDA_R_16F, side, factor, CUDA_R_16F, side, &zero,
                            product_.view().data(), CUDA_R_16F, side, CUBLAS_COMPUTE_32F,
                            CUBLAS_GEMM_DEFAULT));
    queue_.synchronize();
  }

 private:
  using halves = vigil::buffer<std::uint16_t>;
  static constexpr int side = 8192;

  halves factor_;
  halves product_;
  stream queue_;
  cublasHandle_t blas_ = nullptr;
};

/// Saturates the link towards the GPU, which is where the polls' answers travel.
class copy {
 public:
  explicit copy(vigil::device gpu)
      : host_(vigil::buffer<std::byte>::mapped(gpu, bytes)),
        local_(vigil::buffer<std::byte>::on_device(gpu, bytes)) {}

  void operator()() {
    check(cudaMemcpyAsync(local_.view().data(), host_.view().data(), bytes, cudaMemcpyHostToDevice,
                          queue_.get()));
    queue_.synchronize();
  }

 private:
  static constexpr std::size_t bytes = std::size_t{64} << 20;

  vigil::buffer<std::byte> host_;
  vigil::buffer<std::byte> local_;
  stream queue_;
};

void allocate_and_free() {
  void* block = nullptr;
  check(cudaMalloc(&block, std::size_t{64} << 20));
  check(cudaFree(block));
}

template <class Work>
std::function<void()> shared(vigil::device gpu) {
  return [work = std::make_shared<Work>(gpu)] { (*work)(); };
}

}  // namespace

std::string_view to_string(neighbour_kind kind) {
  if (kind == neighbour_kind::matrix_products) return "matrix products";
  if (kind == neighbour_kind::streaming) return "streaming";
  return kind == neighbour_kind::copies ? "copies" : "allocation";
}

std::function<void()> prepare_neighbour(vigil::device gpu, neighbour_kind kind) {
  std::function<void()> unit = allocate_and_free;
  if (kind == neighbour_kind::matrix_products) unit = shared<matrix_product>(gpu);
  if (kind == neighbour_kind::copies) unit = shared<copy>(gpu);
  if (kind == neighbour_kind::streaming) unit = prepare_streaming(gpu);
  unit();
  return unit;
}

neighbour::neighbour(vigil::device gpu, std::function<void()> unit)
    : thread_(std::async(std::launch::async, [this, gpu, unit = std::move(unit)] {
        check(cudaSetDevice(gpu.ordinal()));
        for (; !ending_; ++units_) unit();
      })) {}

std::uint64_t neighbour::units() {
  if (thread_.wait_for(std::chrono::seconds{0}) == std::future_status::ready) thread_.get();
  return units_;
}

}  // namespace bench
