#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "schedule/knobs.h"
#include "tile/nest.h"
#include "tile/profile.h"

/// The process's table of tuned schedules.
namespace samebits {

struct Knob {
  std::string_view name;
  int Knobs::* field;
  std::span<const int> values;
};
std::span<const Knob> all_knobs();

/// The profile, the family and the size class of a Nest without parameters, as a line starts.
std::string choice_key(const Profile& profile, const Nest& nest);

Knobs chosen_knobs(const Profile& profile, const Nest& nest);
void choose_knobs(const std::string& key, Knobs knobs);

/// " warps=8 items=16".
std::string knobs_text(Knobs knobs);

/// Grows with each change of the table, so that caches can tell what is out of date.
uint32_t choices_epoch();

}  // namespace samebits
