#pragma once

#include "graph/store.h"

namespace samebits::lazy {

/// Takes a stored array's buffer if nothing else refers to either. The array then has no value.
Buffer surrender(const Array& array);

}  // namespace samebits::lazy
