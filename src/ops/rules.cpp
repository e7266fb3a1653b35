#include "ops/rules.h"

#include <samebits/ops.h>

#include <algorithm>

#include "graph/complex.h"
#include "ops/views.h"

namespace samebits::ops {
namespace {

bool has_complex(const Arrays& arrays) {
  return std::ranges::any_of(arrays, [](const Array& x) { return is_complex(x.dtype()); });
}

/// Arrays without elements, which tell `joined_like` what is complex and keep nothing alive.
Arrays models_of(const Arrays& arrays) {
  Arrays models;
  for (const Array& x : arrays) models.push_back(lazy::constant(0, x.dtype(), {0}, x.device()));
  return models;
}

/// The rule on the parts of its arrays.
tape::Rule on_parts(const tape::Call& whole) {
  return [inputs = models_of(whole.inputs), saved = models_of(whole.saved),
          outputs = models_of(whole.values), rule = whole.rule](const Backward& parts) {
    Backward pass{lazy::joined_like(inputs, parts.inputs), lazy::joined_like(saved, parts.saved),
                  lazy::joined_like(outputs, parts.outputs),
                  lazy::joined_like(outputs, parts.cotangents)};
    size_t first = 0;
    for (const Array& model : inputs) {
      const size_t last = first + (is_complex(model.dtype()) ? 1 : 0);
      pass.wanted.push_back(parts.wanted[first] || parts.wanted[last]);
      first = last + 1;
    }
    const Cotangents joined = rule(pass);
    Cotangents split;
    for (size_t i = 0; i < joined.size(); ++i) {
      const tape::Cotangent& each = joined[i];
      split.push_back(each ? tape::Cotangent(real(*each)) : each);
      if (is_complex(inputs[i].dtype()))
        split.push_back(each ? tape::Cotangent(imag(*each)) : each);
    }
    return split;
  };
}

}  // namespace

Arrays with_rule(const Arrays& values, const Arrays& inputs, const Arrays& saved, tape::Rule rule) {
  if (!tape::is_recording()) return values;
  tape::Call call{inputs, saved, values, std::move(rule)};
  if (!has_complex(values) && !has_complex(inputs) && !has_complex(saved)) {
    return tape::attach(std::move(call));
  }
  return lazy::joined_like(values,
                           tape::attach({lazy::real_arrays(inputs), lazy::real_arrays(saved),
                                         lazy::real_arrays(values), on_parts(call)}));
}

Array with_slope(const Array& value, const Array& x, Slope slope) {
  if (!tape::is_recording()) return value;
  return with_rule({value}, {x}, {}, [slope](const Backward& pass) {
    return Cotangents{pass.cotangents[0] * conj(slope(pass.inputs[0], pass.outputs[0]))};
  })[0];
}

Array with_slopes(const Array& value, const Array& a, const Array& b, Slopes slopes) {
  if (!tape::is_recording()) return value;
  return with_rule({value}, {a, b}, {}, [slopes](const Backward& pass) {
    const auto [first, second] = slopes(pass.inputs[0], pass.inputs[1], pass.outputs[0]);
    return Cotangents{pass.cotangents[0] * conj(first), pass.cotangents[0] * conj(second)};
  })[0];
}

Array without_derivative(const Array& value) {
  if (!tape::is_recording()) return value;
  return with_rule({value}, {}, {}, [](const Backward&) { return Cotangents{}; })[0];
}

Array with_derivative_of(const Array& value, const Array& stand_in) {
  if (!tape::is_recording()) return value;
  return with_rule({value}, {stand_in}, {},
                   [](const Backward& pass) { return Cotangents{pass.cotangents[0]}; })[0];
}

Array with_slope_of_norm(const Array& root, const Array& square) {
  return with_slope(root, square,
                    [](const Array&, const Array& y) { return 0.5 / where(y == 0, kInfinity, y); });
}

Array afresh(const Array& x, int version) {
  // The view of an attached value is one already, and the same view twice would be merged.
  Array copy = lazy::view(x, x.shape(), identity_view(x.ndim()));
  return version > 0 ? afresh(copy, version - 1) : copy;
}

}  // namespace samebits::ops
