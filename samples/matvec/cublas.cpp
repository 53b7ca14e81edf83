#include <cublas_v2.h>

#include "../cuda_stream.hpp"
#include "matvec.hpp"

namespace {

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error{cublasGetStatusString(status)};
}

struct Library {
  sample::cuda_stream stream;
  cublasHandle_t handle = nullptr;

  Library() {
    check(cublasCreate(&handle));
    check(cublasSetStream(handle, stream.get()));
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { cublasDestroy(handle); }
};

}  // namespace

void multiply_with_cublas(Matrix matrix, LargeProduct vectors, Workspace space, bool copying) {
  static const Library blas;
  const auto copy = [](float* target, const float* source, std::size_t count) {
    sample::check(cudaMemcpyAsync(target, source, count * sizeof(float), cudaMemcpyDefault,
                                  blas.stream.get()));
  };
  const float one = 1;
  const float zero = 0;
  const auto columns = static_cast<int>(matrix.columns);
  if (copying) copy(space.x.data(), vectors.x.data(), matrix.columns);
  check(cublasSgemv(blas.handle, CUBLAS_OP_T, columns, static_cast<int>(matrix.rows), &one,
                    matrix.values.data(), columns, copying ? space.x.data() : vectors.x.data(), 1,
                    &zero, copying ? space.partial_sums.data() : vectors.y.data(), 1));
  if (copying) copy(vectors.y.data(), space.partial_sums.data(), matrix.rows);
  blas.stream.wait();
}
