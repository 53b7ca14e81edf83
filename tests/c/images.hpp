#pragma once

#include <vigil/vigil.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "support/fixtures.hpp"

// What the tests of the C API share.
namespace test {

inline constexpr std::int64_t by_default = VIGIL_DEFAULT_TIMEOUT;

inline std::string file_bytes(const std::filesystem::path& path) {
  std::ifstream file{path, std::ios::binary};
  return {std::istreambuf_iterator<char>{file}, {}};
}

inline std::string image_bytes(const char* name = "test_image.vigil") {
  return file_bytes(std::filesystem::read_symlink("/proc/self/exe").parent_path() / name);
}

using c_runtime = std::unique_ptr<vigil_runtime, decltype(&vigil_runtime_destroy)>;

/// Null if it is refused.
inline c_runtime start_image(const std::string& bytes, const vigil_options* options = nullptr,
                             const void* handler = nullptr, std::size_t size = 0) {
  const int device = where().ordinal();
  vigil_image* image = nullptr;
  vigil_runtime* started = nullptr;
  if (vigil_image_from_memory(bytes.data(), bytes.size(), &image) == VIGIL_OK) {
    vigil_start(image, device, handler, size, options, &started);
  }
  vigil_image_destroy(image);
  return {started, vigil_runtime_destroy};
}

inline bool says(const char* text) { return std::strstr(vigil_last_error(), text) != nullptr; }

}  // namespace test
