#pragma once

#include <filesystem>

#include "result.hpp"

namespace bench {

/// Throws unless `write_result_file` could write there now.
void check_writable(const std::filesystem::path& path);

/// Replaces the file with the whole document, or leaves it as it was and throws.
void write_result_file(const std::filesystem::path& path, const json& document);

/// Throws one line that names the file and its defect, unless every result can be compared.
json read_result_file(const std::filesystem::path& path);

}  // namespace bench
