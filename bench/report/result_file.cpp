#include "result_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <system_error>

#include "printable.hpp"

namespace bench {
namespace {

namespace fs = std::filesystem;

/// Copying and printing JSON recurse. A file of schema 1 is five levels deep.
constexpr int deepest_nesting = 64;
constexpr std::size_t longest_parser_message = 240;

[[noreturn]] void refuse(const fs::path& path, std::string_view defect) {
  throw std::runtime_error{fmt::format("{}: {}", printable(path.string()), printable(defect))};
}

/// Follows links, even to a file that does not exist yet.
fs::path real_path(fs::path path) {
  while (!fs::exists(path) && fs::is_symlink(path))
    path = path.parent_path() / fs::read_symlink(path);
  return fs::weakly_canonical(path);
}

/// A pipe or a device is written as it is. A file is replaced in one step, by a draft beside it.
fs::path first_written(const fs::path& path) {
  if (path.empty() || fs::is_directory(path))
    refuse(path, "not a regular file; give --json a file name");
  if (fs::exists(path) && access(path.c_str(), W_OK) != 0) refuse(path, "cannot write: read-only");
  if (fs::exists(path) && !fs::is_regular_file(path)) return path;
  return real_path(path).concat(fmt::format(".{}.part", getpid()));
}

/// `path` is what the user has named.
void write_text(const fs::path& target, const std::string& text, const fs::path& path) {
  const bool is_draft = target != path;
  std::FILE* file = std::fopen(target.c_str(), is_draft ? "wx" : "w");
  if (file == nullptr) refuse(path, fmt::format("cannot write: {}", std::strerror(errno)));

  const bool written = std::fputs(text.c_str(), file) >= 0 && std::fflush(file) == 0 &&
                       (!is_draft || fsync(fileno(file)) == 0);
  if (std::fclose(file) != 0 || !written) {
    const std::string cause = std::strerror(errno);
    if (is_draft) fs::remove(target);
    refuse(path, "cannot write: " + cause);
  }
}

json parse_file(const fs::path& path) {
  std::error_code reported_by_open;
  if (fs::is_directory(path, reported_by_open)) refuse(path, "a folder, not a result file");
  std::ifstream file{path};
  if (!file) refuse(path, fmt::format("cannot read: {}", std::strerror(errno)));

  try {
    return json::parse(file, [&](int depth, json::parse_event_t, const json&) {
      if (depth <= deepest_nesting) return true;
      refuse(path, fmt::format("nested more than {} deep, so not a result file", deepest_nesting));
    });
  } catch (const json::parse_error& defect) {
    // It quotes the last token, which may be the rest of the file.
    const auto message = std::string_view{defect.what()}.substr(0, longest_parser_message);
    refuse(path, fmt::format("truncated, or not JSON in UTF-8: {}", message));
  } catch (const json::out_of_range&) {
    refuse(path, "a number in it is too large");
  }
}

void check_comparable(const fs::path& path, const json& result, std::size_t position) {
  const auto need = [&](const char* key, const char* kind, auto fits) {
    if (result.contains(key) && fits(result[key])) return;
    refuse(path, fmt::format("result {} needs {} for {}", position, kind, key));
  };
  const auto text = [](const json& value) { return value.is_string(); };
  const auto number = [](const json& value) { return value.is_number(); };
  const auto positive = [](const json& value) { return value.is_number() && value > 0; };

  for (const char* key : {"scenario", "method"}) need(key, "text", text);
  const char* const figure =
      result.contains("requests_per_s") && !result.contains("p50_us") ? "requests_per_s" : "p50_us";
  for (const char* key : {"payload_bytes", "clients", figure}) {
    need(key, "a positive number", positive);
  }
  if (result.contains("condition")) need("condition", "text", text);
  if (result.contains("spread")) need("spread", "a number", number);
}

}  // namespace

void check_writable(const fs::path& path) {
  const fs::path target = first_written(path);
  if (target == path) return;
  write_text(target, "\n", path);
  fs::remove(target);
}

void write_result_file(const fs::path& path, const json& document) {
  const std::string text = document.dump(1, ' ', false, json::error_handler_t::replace) + "\n";
  const fs::path target = first_written(path);
  write_text(target, text, path);
  if (target != path) fs::rename(target, real_path(path));
}

json read_result_file(const fs::path& path) {
  json document = parse_file(path);
  const char* const foreign = "not a vigil-bench result file; make one with --json";
  if (!document.contains("schema")) refuse(path, foreign);
  if (!document["schema"].is_number() || document["schema"] < 1) {
    refuse(path,
           "not a vigil-bench result file: schema must be a number from 1 up, without quotes");
  }
  if (document["schema"] > schema_version) {
    refuse(path, fmt::format("schema {} is newer than this vigil-bench reads ({}); upgrade it",
                             document["schema"].dump(), schema_version));
  }
  if (!document["environment"].is_object() || !document["results"].is_array()) {
    refuse(path, foreign);
  }
  for (std::size_t i = 0; i < document["results"].size(); ++i) {
    check_comparable(path, document["results"][i], i + 1);
  }
  return document;
}

}  // namespace bench
