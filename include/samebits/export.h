#pragma once

#include <samebits/runtime.h>

#include <string>
#include <string_view>
#include <vector>

namespace samebits {

/// Compiles `function` for the dtypes and shapes of `arguments`, and writes it to `path` with the
/// arrays that it captures. It needs no device of the target, and the arrays may be on any device.
///
/// The target "webgpu" gives a folder that a web page runs. An earlier export there is replaced,
/// other files stay, and a failure leaves the folder as it was.
void export_program(const Function& function, const std::vector<Array>& arguments,
                    const std::string& path, std::string_view target = "webgpu");

}  // namespace samebits
