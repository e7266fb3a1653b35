#pragma once

#include <functional>

namespace samebits::webgpu {

/// Runs one call of wgpu-native, and returns false if the library gave up in it.
///
/// The library aborts the process where submitting or waiting finds the device lost. By then it has
/// unwound its own frames and holds no lock, so a handler for SIGABRT can return here. Any other
/// abort goes on to the handler that was there before. `call` must own nothing that needs
/// destroying.
bool survives(const std::function<void()>& call);

}  // namespace samebits::webgpu
