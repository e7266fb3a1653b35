#pragma once

#include <samebits/runtime.h>

#include <chrono>
#include <string_view>

/// The file SAMEBITS_TRACE, in the JSON that Perfetto and Chrome read.
namespace samebits::timeline {

using Clock = std::chrono::steady_clock;

bool is_recording();

/// Adds a slice of this thread that ends now. The file is whole after each.
void record(std::string_view category, std::string_view device, const KernelReport& kernel,
            Clock::time_point start);

}  // namespace samebits::timeline
