#include "runtime/choices.h"

#include <fmt/core.h>
#include <samebits/error.h>
#include <samebits/tuning.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "base/locks.h"
#include "runtime/family.h"

namespace samebits {
namespace {

using Choices = std::map<std::string, Knobs>;

constexpr std::string_view kHeading = "samebits tuning 1";
constexpr size_t kMostBytes = size_t{16} << 20;
constexpr std::array kWarps = {1, 2, 4, 8, 16, 32};
constexpr std::array kItems = {1, 2, 4, 8, 16, 32, 64};
constexpr std::array kTiles = {1, 2, 3, 4, 5, 6};
constexpr std::array kStages = {2, 3, 4, 5, 6};
constexpr std::array<Knob, 4> kKnobs = {{{"warps", &Knobs::warps, kWarps},
                                         {"items", &Knobs::items, kItems},
                                         {"tile", &Knobs::tile, kTiles},
                                         {"stages", &Knobs::stages, kStages}}};

constinit std::atomic<uint32_t> epoch = 0;

bool read_setting(const std::string& word, Knobs& knobs) {
  for (const Knob& knob : kKnobs) {
    for (const int value : knob.values) {
      if (word != fmt::format("{}={}", knob.name, value)) continue;
      knobs.*knob.field = value;
      return true;
    }
  }
  return false;
}

Choices parse(std::string_view text, std::string_view source) {
  int number = 0;
  const auto refuse = [&](std::string_view cause) {
    throw Error(ErrorKind::format, fmt::format("{}: line {}: {}.", source, number, cause),
                "use the text that `tune` returns, in UTF-8, or take that line out.");
  };
  if (text.size() > kMostBytes) refuse("the text has over 16 MiB");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Choices choices;
  bool has_heading = false;
  std::string copy(text);
  if (copy.find('\n') == std::string::npos) std::ranges::replace(copy, '\r', '\n');
  std::istringstream lines(copy);
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::istringstream words(line.substr(0, line.find('#')));
    std::array<std::string, 3> first;
    if (!(words >> first[0])) continue;
    words >> first[1] >> first[2];
    const std::string key = fmt::format("{} {} {}", first[0], first[1], first[2]);
    if (key == kHeading) {
      has_heading = true;
      continue;
    }
    if (!has_heading) refuse(fmt::format("the text does not start with \"{}\"", kHeading));
    if (first[1].size() != 16 || first[2].empty() ||
        first[2].find_first_not_of("0123456789x") != std::string::npos) {
      refuse("it does not start with a profile, a kernel and its sizes");
    }
    Knobs& knobs = choices[key] = {};
    for (std::string word; words >> word;) {
      if (!read_setting(word, knobs)) refuse(fmt::format("{:?} is no setting", word.substr(0, 40)));
    }
  }
  return choices;
}

Choices first_choices() {
  const char* const path = std::getenv("SAMEBITS_TUNING");
  if (path == nullptr || *path == '\0') return {};
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad()) {
    throw Error(ErrorKind::file, fmt::format("SAMEBITS_TUNING: '{}' cannot be read.", path),
                "set it to a file with the text that `tune` returns, or unset it.");
  }
  text.resize(file.gcount());
  return parse(text, "SAMEBITS_TUNING");
}

/// Guarded by Table::choices.
Choices& choices() {
  static auto* const table = new Choices(first_choices());
  return *table;
}

}  // namespace

std::span<const Knob> all_knobs() { return kKnobs; }

std::string choice_key(const Profile& profile, const Nest& nest) {
  std::string key = fmt::format("{} {:016x}", profile.name, HashNest()(family_key(nest)));
  for (const Axis& axis : nest.axes) {
    key += fmt::format("{}{}", &axis == nest.axes.data() ? ' ' : 'x',
                       std::bit_ceil(static_cast<uint64_t>(axis.extent.value)));
  }
  return key;
}

Knobs chosen_knobs(const Profile& profile, const Nest& nest) {
  const auto lock = lock_table(Table::choices);
  if (choices().empty()) return {};
  const auto found = choices().find(choice_key(profile, nest));
  return found == choices().end() ? Knobs{} : found->second;
}

void choose_knobs(const std::string& key, Knobs knobs) {
  const auto lock = lock_table(Table::choices);
  choices()[key] = knobs;
  ++epoch;
}

std::string knobs_text(Knobs knobs) {
  std::string text;
  for (const Knob& knob : kKnobs) {
    if (knobs.*knob.field != 0) text += fmt::format(" {}={}", knob.name, knobs.*knob.field);
  }
  return text;
}

uint32_t choices_epoch() { return epoch; }

std::string tuning() {
  std::string text = fmt::format("{}\n", kHeading);
  const auto lock = lock_table(Table::choices);
  for (const auto& [key, knobs] : choices()) text += key + knobs_text(knobs) + '\n';
  return text;
}

void pin_tuning(std::string_view text) {
  Choices pinned = parse(text, "pin_tuning");
  const auto lock = lock_table(Table::choices);
  choices() = std::move(pinned);
  ++epoch;
}

}  // namespace samebits
