#include "artifacts.h"

namespace samebits::python {
namespace {

void connect(nb::object dtypes, nb::object to_dtype, nb::object asarray, nb::object errors) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  package() = {.dtypes = dtypes.release(),
               .to_dtype = to_dtype.release(),
               .asarray = asarray.release(),
               .errors = errors.release(),
               .numpy_array = nb::getattr(numpy, "ndarray").release(),
               .numpy_scalar = nb::getattr(numpy, "generic").release()};
}

}  // namespace

Package& package() {
  static Package instance;
  return instance;
}

}  // namespace samebits::python

NB_MODULE(_core, module) {
  using namespace samebits::python;
  nb::set_leak_warnings(false);  // `package()` keeps the module's types alive on purpose.
  module.attr("version") = SAMEBITS_VERSION;
  module.attr("max_rank") = samebits::kMaxRank;
  module.def("connect", connect);
  define_errors();
  watch_signals();
  define_array(module);
  define_dlpack(module);
  define_linalg(module);
  define_artifacts(module);
  define_loops(module);
  define_onnx(module);
  define_operations(module);
  define_runtime(module);
  define_sorting(module);
  define_tracing(module);
  define_training(module);
}
