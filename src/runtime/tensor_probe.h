#pragma once

#include "runtime/backend.h"

namespace samebits {

/// Whether the device's tensor cores give the reference interpreter's bits, with each instruction
/// and dtype that the generators use, on operands that reach every clause of the model.
bool follows_tensor_model(Backend& backend);

}  // namespace samebits
