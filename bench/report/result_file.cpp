#include "result_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <stdexcept>

namespace bench {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const fs::path& path, std::string_view defect) {
  throw std::runtime_error{fmt::format("{}: {}", path.string(), defect)};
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

bool is_comparable(const json& result) {
  const auto positive = [&](const char* key) {
    return result.contains(key) && result[key].is_number() && result[key] > 0;
  };
  const auto text = [&](const char* key) {
    return result.contains(key) && result[key].is_string();
  };
  return text("scenario") && text("method") && positive("payload_bytes") && positive("clients") &&
         (result.contains("p50_us") ? positive("p50_us") : positive("requests_per_s")) &&
         (!result.contains("condition") || text("condition")) &&
         (!result.contains("spread") || result["spread"].is_number());
}

}  // namespace

void check_writable(const fs::path& path) { fs::remove(write_draft(path, "\n")); }

void write_result_file(const fs::path& path, const json& document) {
  const std::string text = document.dump(1, ' ', false, json::error_handler_t::replace) + "\n";
  fs::rename(write_draft(path, text), fs::weakly_canonical(path));
}

json read_result_file(const fs::path& path) {
  if (fs::is_directory(path)) refuse(path, "a folder, not a result file");
  std::ifstream file{path};
  if (!file) refuse(path, fmt::format("cannot read: {}", std::strerror(errno)));

  json document;
  try {
    document = json::parse(file);
  } catch (const json::parse_error& defect) {
    // The parser's own message quotes the file, whose bytes may not be text.
    refuse(path, fmt::format("truncated, or not JSON in UTF-8, at byte {}", defect.byte));
  } catch (const json::out_of_range&) {
    refuse(path, "a number in it is too large");
  }
  const char* const foreign = "not a vigil-bench result file; make one with --json";
  if (!document.contains("schema") || !document["schema"].is_number() || document["schema"] < 1) {
    refuse(path, foreign);
  }
  if (document["schema"] > schema_version) {
    refuse(path, fmt::format("schema {} is newer than this vigil-bench reads ({}); upgrade it",
                             document["schema"].dump(), schema_version));
  }
  if (!document["environment"].is_object() || !document["results"].is_array()) {
    refuse(path, foreign);
  }
  for (std::size_t i = 0; i < document["results"].size(); ++i) {
    if (is_comparable(document["results"][i])) continue;
    refuse(path, fmt::format("result {} needs text for scenario and method, and positive numbers "
                             "for payload_bytes, clients, and p50_us or requests_per_s",
                             i + 1));
  }
  return document;
}

}  // namespace bench
