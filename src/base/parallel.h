#pragma once

#include <cstddef>
#include <functional>

namespace samebits {

/// Calls `work` with each number below `count`, in rising order of their starts, on this thread and
/// up to 15 new ones. `work` must not throw.
void in_parallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace samebits
