#pragma once

#include <samebits/runtime.h>

#include <string>
#include <string_view>
#include <vector>

/// Choosing schedules by timing them. It changes no bit in `exact` or `tensor`.
namespace samebits {

/// Times other schedules for each kernel of the call, on these arguments and their device. The
/// winners then serve this process and its exports, for kernels of the same form and size class on
/// the same profile. Returns `tuning()`.
std::string tune(const Function& function, const std::vector<Array>& arguments);

/// All the choices in force, as text with one on each line.
std::string tuning();

/// Replaces them by those of such a text. A process starts with the file SAMEBITS_TUNING.
void pin_tuning(std::string_view text);

}  // namespace samebits
