// `eval`, `jit` and the other users of traces, on nested lists, tuples and dicts.

#include <samebits/export.h>
#include <samebits/prove.h>
#include <samebits/runtime.h>
#include <samebits/tuning.h>

#include <algorithm>
#include <functional>

#include "artifacts.h"

namespace samebits::python {
namespace {

constexpr int kMaxDepth = 100;
constexpr size_t kMaxTraces = 256;

void check_depth(int depth) {
  if (depth <= kMaxDepth) return;
  throw Error(ErrorKind::value,
              "lists, tuples and dicts are nested more than " + std::to_string(kMaxDepth) +
                  " deep, or contain themselves.",
              "pass a flatter structure.");
}

bool is_sequence(nb::handle tree) { return PyList_Check(tree.ptr()) || PyTuple_Check(tree.ptr()); }

using LeafFunction = std::function<nb::object(nb::handle)>;

/// The same containers around the images of the leaves, which are visited in order.
nb::object map_leaves(nb::handle tree, const LeafFunction& function, int depth = 0) {
  check_depth(depth);
  if (PyDict_Check(tree.ptr())) {
    nb::object image = PyDict_CheckExact(tree.ptr())
                           ? nb::dict()
                           : nb::module_::import_("copy").attr("copy")(tree);
    for (const auto [key, value] : nb::borrow<nb::dict>(tree)) {
      image[key] = map_leaves(value, function, depth + 1);
    }
    return image;
  }
  if (!is_sequence(tree)) return function(tree);
  nb::list items;
  for (const nb::handle item : nb::tuple(tree)) items.append(map_leaves(item, function, depth + 1));
  if (PyList_CheckExact(tree.ptr())) return items;
  if (PyTuple_CheckExact(tree.ptr())) return nb::tuple(items);
  return nb::hasattr(tree, "_fields") ? tree.type()(*items) : tree.type()(items);
}

template <typename Visit>
void for_each_leaf(nb::handle tree, const Visit& visit, int depth = 0) {
  check_depth(depth);
  if (PyDict_Check(tree.ptr())) {
    for (const auto [key, value] : nb::borrow<nb::dict>(tree)) {
      for_each_leaf(value, visit, depth + 1);
    }
  } else if (is_sequence(tree)) {
    for (const nb::handle item : nb::tuple(tree)) for_each_leaf(item, visit, depth + 1);
  } else {
    visit(tree);
  }
}

void eval_tree(nb::handle tree) {
  std::vector<Array> arrays;
  for_each_leaf(tree, [&](nb::handle leaf) {
    if (const ArrayObject* array = as_array_object(leaf)) arrays.push_back(array->value);
  });
  without_gil([&] { return eval(arrays), true; });
}

bool is_instance(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

/// Whether a leaf among the arguments is an input of the trace, as opposed to a part of its key.
bool is_input(nb::handle leaf) {
  return as_array_object(leaf) != nullptr || is_instance(leaf, package().numpy_array);
}

/// The arrays among a call's arguments, and a key that holds all else that a trace may depend on.
class Arguments {
 public:
  Arguments(nb::handle positional, nb::handle keywords)
      : tree_(nb::make_tuple(positional, keywords)) {
    add(positional, 0);
    add(keywords, 0);
    append(current_tier());
    append(convert(nb::none(), {}, As<Device>{}));
    convert_inputs();
  }

  [[nodiscard]] nb::handle tree() const { return tree_; }
  [[nodiscard]] const std::vector<nb::object>& objects() const { return objects_; }
  [[nodiscard]] const std::vector<Array>& arrays() const { return arrays_; }
  [[nodiscard]] nb::tuple key() const {
    return nb::make_tuple(nb::bytes(layout_.data(), layout_.size()), nb::tuple(statics_));
  }

 private:
  template <typename T>
  void append(const T& value) {
    layout_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void add(nb::handle tree, int depth) {
    check_depth(depth);
    if (PyDict_Check(tree.ptr())) {
      add_container(tree);
      for (const auto [key, value] : nb::borrow<nb::dict>(tree)) {
        add(key, depth + 1);
        add(value, depth + 1);
      }
    } else if (is_sequence(tree)) {
      add_container(tree);
      for (const nb::handle item : nb::tuple(tree)) add(item, depth + 1);
    } else if (is_input(tree)) {
      append('a');
      objects_.push_back(nb::borrow(tree));
    } else {
      add_static(tree);
    }
  }

  void add_container(nb::handle container) {
    append('c');
    append(nb::len(container));
    statics_.append(container.type());
  }

  /// Floats count by their bits: 0.0 == -0.0, and a NaN equals nothing.
  void add_static(nb::handle value) {
    append('s');
    statics_.append(value.type());
    if (PyFloat_Check(value.ptr())) {
      append(PyFloat_AsDouble(value.ptr()));
    } else if (is_instance(value, package().numpy_scalar)) {
      statics_.append(value.attr("tobytes")());
    } else {
      statics_.append(value);
    }
  }

  void convert_inputs() {
    const std::vector<nb::handle> handles(objects_.begin(), objects_.end());
    const Call call{.name = "jit", .arguments = handles};
    arrays_.reserve(handles.size());
    for (const nb::handle object : handles) {
      const Array& array = arrays_.emplace_back(convert(object, call, As<Array>{}));
      append(array.dtype());
      append(array.device());
      append(array.ndim());
      for (const int64_t extent : array.shape()) append(extent);
    }
  }

  nb::tuple tree_;
  std::vector<nb::object> objects_;
  std::vector<Array> arrays_;
  std::string layout_;
  nb::list statics_;
};

/// How the flat outputs of a traced function return to Python: first its results, then the final
/// value of each argument that it assigned to.
struct Outcome {
  nb::object results;            ///< With the type Array standing for each array.
  std::vector<size_t> assigned;  ///< Positions among the array arguments.
};

nb::handle placeholder() { return nb::type<ArrayObject>(); }

/// Calls `function` with `inputs` in the places of the array arguments.
std::vector<Array> run_traced(nb::handle function, const Arguments& arguments,
                              const std::vector<Array>& inputs, Outcome& outcome) {
  std::vector<nb::object> stand_ins;
  const nb::object tree = map_leaves(arguments.tree(), [&](nb::handle leaf) {
    if (!is_input(leaf)) return nb::borrow(leaf);
    return stand_ins.emplace_back(to_python(inputs.at(stand_ins.size())));
  });
  const nb::object returned = function(*tree[0], **tree[1]);

  std::vector<Array> outputs;
  Outcome found;
  found.results = map_leaves(returned, [&](nb::handle leaf) {
    const ArrayObject* const array = as_array_object(leaf);
    if (array != nullptr) outputs.push_back(array->value);
    return nb::borrow(array != nullptr ? placeholder() : leaf);
  });
  for (size_t position = 0; position < stand_ins.size(); ++position) {
    const ArrayObject& input = *as_array_object(stand_ins[position]);
    if (!input.was_assigned) continue;
    found.assigned.push_back(position);
    outputs.push_back(input.value);
  }
  outcome = std::move(found);
  return outputs;
}

/// The library takes a donated array's memory only from its last handle. So while the library
/// works, Python's objects are without theirs.
class Donation {
 public:
  Donation(const Arguments& arguments, std::span<const size_t> positions)
      : arguments_(arguments), positions_(positions) {
    hide(true);
  }
  ~Donation() { hide(false); }
  Donation(const Donation&) = delete;
  Donation& operator=(const Donation&) = delete;

  void hide(bool is_hidden) const {
    for (const size_t position : positions_) {
      if (ArrayObject* const object = as_array_object(arguments_.objects()[position]))
        object->value = is_hidden ? Array() : arguments_.arrays()[position];
    }
  }

 private:
  const Arguments& arguments_;
  std::span<const size_t> positions_;
};

/// The Python call that the library is serving on this thread. The library's function objects find
/// it here, so that they hold no reference that the garbage collector cannot see.
class ActiveCall {
 public:
  ActiveCall(nb::handle function, const Arguments& arguments, Outcome& outcome,
             std::span<const size_t> donated = {})
      : donation_(arguments, donated),
        function_(function),
        arguments_(&arguments),
        outcome_(&outcome),
        outer_(std::exchange(innermost(), this)) {}
  ~ActiveCall() { innermost() = outer_; }
  ActiveCall(const ActiveCall&) = delete;
  ActiveCall& operator=(const ActiveCall&) = delete;

  static std::vector<Array> trace(const std::vector<Array>& inputs) {
    const ActiveCall& call = *innermost();
    return call.released_.with_gil([&] {
      call.donation_.hide(false);
      std::vector<Array> outputs =
          run_traced(call.function_, *call.arguments_, inputs, *call.outcome_);
      call.donation_.hide(true);
      return outputs;
    });
  }

  /// Runs Python code from within the library.
  template <typename Work>
  static void with_gil(const Work& work) {
    innermost()->released_.with_gil(work);
  }

  /// The same as `trace`, but what the function raises is an Error, which tells the library that it
  /// does not take those shapes. An interrupt stays as it is.
  static std::vector<Array> probe(const std::vector<Array>& inputs) {
    try {
      return trace(inputs);
    } catch (const nb::python_error& error) {
      const std::optional<std::string> cause = innermost()->released_.with_gil([&] {
        return error.matches(PyExc_Exception)
                   ? std::optional<std::string>(nb::str(error.value()).c_str())
                   : std::nullopt;
      });
      if (!cause) throw;
      throw Error(ErrorKind::value, *cause, "make the function take these shapes.");
    }
  }

 private:
  static const ActiveCall*& innermost() {
    thread_local const ActiveCall* call = nullptr;
    return call;
  }

  Donation donation_;
  nb::handle function_;
  const Arguments* arguments_;
  Outcome* outcome_;
  const ActiveCall* outer_;
  ReleasedGil released_;
};

struct Trace {
  std::vector<size_t> donated;  ///< Positions among the array arguments.
  Function replay = jit(ActiveCall::trace, donated);
  Outcome outcome;
};

std::vector<size_t> donated_inputs(nb::handle positional, nb::handle numbers) {
  std::vector<size_t> positions;
  size_t position = 0;
  size_t number = 0;
  for (const nb::handle argument : positional) {
    const bool is_donated = PySequence_Contains(numbers.ptr(), nb::int_(number++).ptr()) == 1;
    for_each_leaf(argument, [&](nb::handle leaf) {
      if (is_input(leaf) && is_donated) positions.push_back(position);
      if (is_input(leaf)) ++position;
    });
  }
  return positions;
}

/// The trace for a key, made if need be in place of the oldest.
nb::object find_trace(const nb::dict& traces, const Arguments& arguments, nb::handle donated) {
  const nb::tuple key = arguments.key();
  if (PyObject* const found = PyDict_GetItemWithError(traces.ptr(), key.ptr())) {
    return nb::borrow(found);
  }
  if (PyErr_Occurred() != nullptr) {
    const nb::python_error cause;
    if (!cause.matches(PyExc_TypeError)) throw nb::python_error(cause);
    throw Error(ErrorKind::type,
                std::string("jit: an argument is neither an array nor hashable (") +
                    nb::str(cause.value()).c_str() + ").",
                "pass arrays and hashable values, in lists, tuples and dicts.");
  }
  if (traces.size() >= kMaxTraces) nb::del(traces[nb::borrow((*traces.begin()).first)]);
  nb::object trace = nb::cast(Trace{donated_inputs(arguments.tree()[0], donated)});
  traces[key] = trace;
  return trace;
}

void assign_arguments(const Arguments& arguments, const std::vector<size_t>& assigned,
                      std::span<const Array> values) {
  const std::vector<nb::object>& objects = arguments.objects();
  for (const size_t position : assigned) {
    const auto is_same = [&](const nb::object& other) { return other.is(objects[position]); };
    if (as_array_object(objects[position]) == nullptr ||
        std::ranges::count_if(objects, is_same) > 1) {
      throw Error(ErrorKind::value,
                  "jit: the function assigns to an argument that is a NumPy array or was passed "
                  "twice.",
                  "pass asarray(x) for that argument.");
    }
  }
  for (size_t i = 0; i < assigned.size(); ++i) {
    as_array_object(objects[assigned[i]])->assign(values[i]);
  }
}

nb::object call_jitted(const nb::dict& traces, nb::handle function, nb::handle positional,
                       nb::handle keywords, nb::handle donated) {
  const Arguments arguments(positional, keywords);
  const nb::object holder = find_trace(traces, arguments, donated);
  Trace& trace = *nb::inst_ptr<Trace>(holder);
  const std::vector<Array> outputs = [&] {
    const ActiveCall call(function, arguments, trace.outcome, trace.donated);
    return trace.replay(arguments.arrays());
  }();
  deliver_warnings();

  const Outcome outcome = trace.outcome;  // Another thread may trace again meanwhile.
  size_t used = 0;
  nb::object results = map_leaves(outcome.results, [&](nb::handle leaf) {
    return leaf.is(placeholder()) ? to_python(outputs.at(used++)) : nb::borrow(leaf);
  });
  if (used + outcome.assigned.size() != outputs.size()) {
    throw Error(ErrorKind::value,
                "jit: two traces with the same arguments returned unlike results.",
                "make the function depend on its arguments alone.");
  }
  assign_arguments(arguments, outcome.assigned, std::span(outputs).subspan(used));
  return results;
}

/// Calls `work` with the arrays among the arguments, while `ActiveCall::trace` is the function.
template <typename Work>
auto with_call(nb::handle function, nb::handle positional, nb::handle keywords, Outcome& outcome,
               const Work& work) {
  const Arguments arguments(positional, keywords);
  auto result = [&] {
    const ActiveCall call(function, arguments, outcome);
    return work(arguments.arrays());
  }();
  deliver_warnings();
  return result;
}

nb::object explain_call(nb::handle function, nb::handle positional, nb::handle keywords) {
  Outcome outcome;
  return to_python(with_call(function, positional, keywords, outcome, [](const auto& arrays) {
    return explain(ActiveCall::trace, arrays);
  }));
}

nb::object tune_call(nb::handle function, nb::handle positional, nb::handle keywords) {
  Outcome outcome;
  return to_python(with_call(function, positional, keywords, outcome,
                             [](const auto& arrays) { return tune(ActiveCall::trace, arrays); }));
}

/// The function's results, with the type Array for each array, and the inputs that it assigns to.
nb::tuple fields_of(const Outcome& outcome) {
  return nb::make_tuple(outcome.results,
                        to_python(Shape(outcome.assigned.begin(), outcome.assigned.end())));
}

nb::tuple outcome_of(nb::handle function, nb::handle positional) {
  Outcome outcome;
  with_call(function, positional, nb::dict(), outcome,
            [](const auto& arrays) { return detail::trace(ActiveCall::trace, arrays), true; });
  return fields_of(outcome);
}

nb::list prove_call(nb::handle function, nb::handle positional, nb::handle device,
                    nb::handle timeout) {
  const Call context{.name = "prove", .arguments = {}};
  ProveOptions options{.timeout = convert(timeout, context, As<int>{})};
  if (!device.is_none()) options.device = convert(device, context, As<Device>{});
  Outcome outcome;
  const std::vector<Proof> proofs =
      with_call(function, positional, nb::dict(), outcome,
                [&](const auto& arrays) { return prove(ActiveCall::trace, arrays, options); });
  nb::list results;
  for (const Proof& proof : proofs) {
    nb::list obligations;
    for (const Obligation& each : proof.obligations) {
      obligations.append(nb::make_tuple(to_python(each.name), name_of(each.verdict),
                                        to_python(each.detail), to_python(each.script)));
    }
    results.append(nb::make_tuple(to_python(proof.subject), name_of(proof.verdict()),
                                  to_python(proof.wgsl), obligations));
  }
  return results;
}

void export_call(nb::handle function, nb::handle positional, const nb::bytes& path,
                 nb::handle target, nb::handle dynamic, const nb::tuple& texts,
                 nb::handle check_outcome) {
  const Call context{.name = "export", .arguments = {}};
  const std::string file(path.c_str(), path.size());
  const std::string name = convert(target, context, As<std::string>{});
  ExportOptions options{.input_names = convert(texts[0], context, As<std::vector<std::string>>{}),
                        .output_names = convert(texts[1], context, As<std::vector<std::string>>{}),
                        .notes = convert(texts[2], context, As<std::string>{})};
  for (const auto [position, axes] : nb::borrow<nb::dict>(dynamic))
    options.dynamic[nb::cast<size_t>(position)] = convert(axes, context, As<std::vector<int>>{});
  Outcome outcome;
  const auto probe = [&](const std::vector<Array>& inputs) {
    std::vector<Array> outputs = ActiveCall::probe(inputs);
    ActiveCall::with_gil([&] { check_outcome(*fields_of(outcome)); });
    return outputs;
  };
  with_call(function, positional, nb::dict(), outcome, [&](const auto& arrays) {
    return export_program(probe, arrays, file, name, options), true;
  });
}

}  // namespace

void define_tracing(nb::module_& module) {
  const nb::class_<Trace> trace(module, "Trace");
  module.def("eval", eval_tree);
  module.def("call_jitted", call_jitted);
  module.def("explain", explain_call);
  module.def("prove", prove_call, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("tune", tune_call);
  module.def("outcome_of", outcome_of);
  module.def("export", export_call, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg());
}

}  // namespace samebits::python
