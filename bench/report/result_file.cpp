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

/// Writes `text` beside the file, where a rename can replace it in one step.
fs::path write_draft(const fs::path& path, const std::string& text) {
  if (path.empty() || (fs::exists(path) && !fs::is_regular_file(path))) {
    refuse(path, "not a regular file; give --json a file name");
  }
  fs::path draft = fs::weakly_canonical(path).concat(fmt::format(".{}.part", getpid()));
  if (fs::exists(path) && access(path.c_str(), W_OK) != 0) refuse(path, "cannot write: read-only");
  std::FILE* file = std::fopen(draft.c_str(), "wx");
  if (file == nullptr) refuse(path, fmt::format("cannot write: {}", std::strerror(errno)));

  const bool written =
      std::fputs(text.c_str(), file) >= 0 && std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  if (std::fclose(file) != 0 || !written) {
    const std::string cause = std::strerror(errno);
    fs::remove(draft);
    refuse(path, "cannot write: " + cause);
  }
  return draft;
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

void check_writable(const fs::path& path) { fs::remove(write_draft(path, "\n")); }

void write_result_file(const fs::path& path, const json& document) {
  const std::string text = document.dump(1, ' ', false, json::error_handler_t::replace) + "\n";
  fs::rename(write_draft(path, text), fs::weakly_canonical(path));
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
