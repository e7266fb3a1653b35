// The operations of ops.h, bits.h, nn.h and random.h.

#include <samebits/bits.h>
#include <samebits/nn.h>
#include <samebits/ops.h>
#include <samebits/random.h>

#include "convert.h"

namespace samebits::python {
namespace {

void define_creation(nb::module_& module) {
  define(module, "promote_dtypes", static_cast<DType (*)(DType, DType)>(result_type));
  define(module, "promote_scalar", static_cast<DType (*)(DType, Scalar)>(result_type));
  define(module, "result_type", static_cast<DType (*)(const std::vector<Operand>&)>(result_type));
  define(module, "can_cast", can_cast);
  define(module, "astype", astype);
  define(module, "bitcast", bitcast);
  define(module, "zeros", zeros);
  define(module, "ones", ones);
  define(module, "empty", empty);
  define(module, "full", full);
  define(module, "zeros_like", zeros_like);
  define(module, "ones_like", ones_like);
  define(module, "empty_like", empty_like);
  define(module, "full_like", full_like);
  define(module, "arange",
         static_cast<Array (*)(Scalar, Scalar, Scalar, std::optional<DType>, Device)>(arange));
  define(module, "linspace", linspace);
  define(module, "eye", eye);
  define(module, "tril", tril);
  define(module, "triu", triu);
}

void define_views(nb::module_& module) {
  define(module, "reshape", reshape);
  define(module, "permute_dims", permute_dims);
  define(module, "matrix_transpose", matrix_transpose);
  define(module, "swapaxes", swapaxes);
  define(module, "moveaxis", moveaxis);
  define(module, "expand_dims", expand_dims);
  define(module, "squeeze", squeeze);
  define(module, "broadcast_shapes", broadcast_shapes);
  define(module, "broadcast_to", broadcast_to);
  define(module, "broadcast_arrays", broadcast_arrays);
  define(module, "flip", flip);
  define(module, "roll",
         static_cast<Array (*)(const Array&, const std::vector<int64_t>&, const Axes&)>(roll));
  define(module, "repeat", repeat);
  define(module, "tile", tile);
  define(module, "pad", pad);
  define(module, "concat", concat);
  define(module, "stack", stack);
  define(module, "unstack", unstack);
  define(module, "split", split);
  define(module, "split_at", split_at);
  define(module, "take", take);
  define(module, "take_along_axis", take_along_axis);
}

void define_elementwise(nb::module_& module) {
  define(module, "add", add);
  define(module, "subtract", subtract);
  define(module, "multiply", multiply);
  define(module, "divide", divide);
  define(module, "floor_divide", floor_divide);
  define(module, "remainder", remainder);
  define(module, "pow", pow);
  define(module, "maximum", maximum);
  define(module, "minimum", minimum);
  define(module, "copysign", copysign);
  define(module, "equal", equal);
  define(module, "not_equal", not_equal);
  define(module, "less", less);
  define(module, "less_equal", less_equal);
  define(module, "greater", greater);
  define(module, "greater_equal", greater_equal);
  define(module, "logical_and", logical_and);
  define(module, "logical_or", logical_or);
  define(module, "logical_xor", logical_xor);
  define(module, "bitwise_and", bitwise_and);
  define(module, "bitwise_or", bitwise_or);
  define(module, "bitwise_xor", bitwise_xor);
  define(module, "bitwise_left_shift", bitwise_left_shift);
  define(module, "bitwise_right_shift", bitwise_right_shift);
  define(module, "fma", fma);
  define(module, "clip", clip);
  define(module, "where", where);
  define(module, "negative", negative);
  define(module, "positive", positive);
  define(module, "abs", abs);
  define(module, "sign", sign);
  define(module, "square", square);
  define(module, "reciprocal", reciprocal);
  define(module, "floor", floor);
  define(module, "ceil", ceil);
  define(module, "trunc", trunc);
  define(module, "round", round);
  define(module, "sqrt", sqrt);
  define(module, "exp", exp);
  define(module, "log", log);
  define(module, "sin", sin);
  define(module, "cos", cos);
  define(module, "tanh", tanh);
  define(module, "erf", erf);
  define(module, "expm1", expm1);
  define(module, "log1p", log1p);
  define(module, "log2", log2);
  define(module, "log10", log10);
  define(module, "tan", tan);
  define(module, "asin", asin);
  define(module, "acos", acos);
  define(module, "atan", atan);
  define(module, "sinh", sinh);
  define(module, "cosh", cosh);
  define(module, "asinh", asinh);
  define(module, "acosh", acosh);
  define(module, "atanh", atanh);
  define(module, "atan2", atan2);
  define(module, "hypot", hypot);
  define(module, "logaddexp", logaddexp);
  define(module, "nextafter", nextafter);
  define(module, "real", real);
  define(module, "imag", imag);
  define(module, "conj", conj);
  define(module, "make_complex", make_complex);
  define(module, "signbit", signbit);
  define(module, "isnan", isnan);
  define(module, "isinf", isinf);
  define(module, "isfinite", isfinite);
  define(module, "logical_not", logical_not);
  define(module, "bitwise_invert", bitwise_invert);
}

void define_reductions(nb::module_& module) {
  define(module, "sum", sum);
  define(module, "prod", prod);
  define(module, "max", max);
  define(module, "min", min);
  define(module, "argmax", argmax);
  define(module, "argmin", argmin);
  define(module, "mean", mean);
  define(module, "var", var);
  define(module, "any", any);
  define(module, "all", all);
  define(module, "cumulative_sum", cumulative_sum);
  define(module, "cumulative_prod", cumulative_prod);
  define(module, "cumulative_max", cumulative_max);
  define(module, "cumulative_min", cumulative_min);
  define(module, "matmul", matmul);
  define(module, "std", stddev);
}

void define_namespaces(nb::module_& module) {
  define(module, "popcount", bits::popcount);
  define(module, "clz", bits::clz);
  define(module, "ctz", bits::ctz);
  define(module, "reverse", bits::reverse);
  define(module, "rotl", bits::rotl);
  define(module, "rotr", bits::rotr);
  define(module, "extract", bits::extract);
  define(module, "insert", bits::insert);
  define(module, "relu", nn::relu);
  define(module, "sigmoid", nn::sigmoid);
  define(module, "silu", nn::silu);
  define(module, "gelu", nn::gelu);
  define(module, "softmax", nn::softmax);
  define(module, "log_softmax", nn::log_softmax);
  define(module, "logsumexp", nn::logsumexp);
  define(module, "layer_norm", nn::layer_norm);
  define(module, "rms_norm", nn::rms_norm);
  define(module, "cross_entropy", nn::cross_entropy);
  define(module, "attention", nn::attention);
  define(module, "conv2d", nn::conv2d);
  define(module, "max_pool2d", nn::max_pool2d);
  define(module, "avg_pool2d", nn::avg_pool2d);
  define(module, "random_key", random::key);
  define(module, "random_split", random::split);
  define(module, "random_uniform", random::uniform);
  define(module, "random_normal", random::normal);
  define(module, "random_integers", random::integers);
}

}  // namespace

void define_operations(nb::module_& module) {
  define_creation(module);
  define_views(module);
  define_elementwise(module);
  define_reductions(module);
  define_namespaces(module);
}

}  // namespace samebits::python
