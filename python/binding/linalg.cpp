// The operations of linalg.h and utility.h.

#include <samebits/linalg.h>
#include <samebits/utility.h>

#include "convert.h"

namespace samebits::python {

void define_linalg(nb::module_& module) {
  using List = const std::vector<int>&;
  define(module, "tensordot", static_cast<Array (*)(const Array&, const Array&, int)>(tensordot));
  define(module, "tensordot",
         static_cast<Array (*)(const Array&, const Array&, List, List)>(tensordot));
  define(module, "vecdot", vecdot);
  define(module, "einsum", einsum);
  define(module, "cross", linalg::cross);
  define(module, "outer", linalg::outer);
  define(module, "diagonal", linalg::diagonal);
  define(module, "trace", linalg::trace);
  define(module, "matrix_power", linalg::matrix_power);
  define(module, "vector_norm", linalg::vector_norm);
  define(module, "matrix_norm", linalg::matrix_norm);
  define(module, "nuclear_norm", linalg::nuclear_norm);
  define(module, "meshgrid", meshgrid);
  define(module, "diff", diff);
  define(module, "count_nonzero", count_nonzero);
  define(module, "as_strided", as_strided);
}

}  // namespace samebits::python
