#pragma once

#include <samebits/runtime.h>

#include "convert.h"

namespace samebits::python {

/// The fields of the package's Explanation.
nb::object to_python(const Explanation& explanation);

void define_artifacts(nb::module_& module);
void define_onnx(nb::module_& module);

}  // namespace samebits::python
