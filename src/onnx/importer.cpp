// Walks a model's nodes and builds Graph. Functions are inlined, and loops are unrolled.
//
// Each application of an operator is kept as a step. When an operator needs an operand's value, the
// steps that lead to it are applied again on the host, so one formula serves both sides.

#include "onnx/importer.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <unordered_map>

#include "base/error.h"
#include "onnx/operators.h"

namespace samebits::onnx {
namespace {

using io::quoted_excerpt;

constexpr int64_t kMostSteps = int64_t{1} << 18;
constexpr int64_t kMostHostElements = int64_t{1} << 22;
constexpr int64_t kMostDecidingElements = int64_t{1} << 16;
/// Larger constants are not worth computing on the host unasked.
constexpr int64_t kMostFoldedElements = 64;

struct Step;

struct Value {
  std::optional<Array> array;  ///< A tensor has none until it is used.
  std::optional<Array> channels_last;
  std::optional<Array> host;
  bool is_foldable = false;  ///< It follows from small constants and from shapes.
  bool is_folded = false;
  // Where it comes from: one of these.
  const Tensor* tensor = nullptr;
  std::optional<size_t> input;
  Step* step = nullptr;
};

/// Null for one that is left out.
using Values = std::vector<Value*>;

struct Step {
  size_t number = 0;
  const Operator* formula = nullptr;
  const Node* node = nullptr;
  int64_t opset = 0;
  std::vector<const Attribute*> attributes;
  Values inputs;
  Values outputs;

  /// The inputs whose elements it depends on.
  [[nodiscard]] Values sources() const {
    Values values = inputs;
    if (formula->form == Form::of_shape && !values.empty()) values.pop_back();
    std::erase(values, nullptr);
    return values;
  }
};

struct Scope {
  const Scope* outer = nullptr;
  int64_t opset = 0;
  std::map<Name, const Attribute*> attributes;  ///< Of the enclosing function's call.
  std::unordered_map<Name, Value*> values;
  int depth = 0;

  [[nodiscard]] Value* find(Name name) const {
    if (name.empty()) return nullptr;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end())
        return found->second;
    }
    malformed(fmt::format("{} has no value", quoted_excerpt(name)));
  }
  [[nodiscard]] Scope inner() const { return {this, opset, attributes, {}, depth + 1}; }
};

int64_t standard_opset(const Opsets& opsets) { return opsets.contains("") ? opsets.at("") : 0; }

Value& require(const Values& values, size_t position) {
  if (position < values.size() && values[position] != nullptr) return *values[position];
  malformed(fmt::format("its operand {} is missing", position));
}

/// The operators that control flow is made of.
constexpr Operator kStack("Stack", [](const Call& call) {
  std::vector<Array> layers;
  for (size_t i = 1; call.has(i); ++i) layers.push_back(call[i]);
  return stack(layers, static_cast<int>(call.known_integer(0)));
});
constexpr Operator kLayer("Layer", [](const Call& call) {
  return get_item(moveaxis(call[0], static_cast<int>(call.known_integer(1)), 0),
                  {call.known_integer(2)});
});

class Importer {
 public:
  Importer(const Document& document, Weights& weights) : document_(document), weights_(weights) {}

  std::vector<Array> run(const std::vector<Argument>& arguments) {
    Values inputs;
    inputs.reserve(arguments.size());
    for (const auto& [array, known] : arguments)
      inputs.push_back(add({.array = array, .host = known, .input = inputs.size()}));
    const Values outputs =
        run_body(document_.main, {.opset = standard_opset(document_.opsets)}, inputs);
    std::vector<Array> arrays;
    arrays.reserve(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) arrays.push_back(on_device(require(outputs, i)));
    return arrays;
  }

 private:
  /// A step's view of its inputs.
  class Operands final : public Call {
   public:
    /// The operands come with their channels last if `rank` is not 0.
    Operands(Importer& importer, const Step& step, bool is_on_host = false, int rank = 0)
        : Call(*step.node, step.opset, step.attributes),
          importer_(importer),
          step_(step),
          is_on_host_(is_on_host),
          rank_(rank) {}

    [[nodiscard]] bool has(size_t input) const override {
      return input < step_.inputs.size() && step_.inputs[input] != nullptr;
    }
    Array operator[](size_t input) const override {
      const bool is_image = step_.formula->form == Form::channels_last && input == 0;
      if (!is_image && rank_ == 0) return plain(input);
      const std::optional<Array>& moved = value(input).channels_last;
      if (moved && !is_on_host_ && (is_image || moved->ndim() == rank_)) return *moved;
      const Array x = plain(input);
      if (is_image) return moveaxis(require_rank(x, 2), 1, -1);
      return x.ndim() == 0 ? x : moveaxis(expand_dims(x, axis_range(0, rank_ - x.ndim())), 1, -1);
    }
    [[nodiscard]] Array prototype(size_t input) const override {
      return prototype_of(value(input));
    }
    [[nodiscard]] Array factor(size_t input, const std::vector<int>& axes) const override {
      const Tensor* const tensor = value(input).tensor;
      if (tensor == nullptr || tensor->shape.size() != axes.size())
        return permute_dims(plain(input), axes);
      return importer_.weights_.get_factor(*tensor, axes);
    }
    [[nodiscard]] Array known(size_t input) const override {
      return importer_.on_host(value(input));
    }
    [[nodiscard]] bool is_number(size_t input) const override {
      return value(input).is_foldable && prototype(input).size() == 1;
    }

   private:
    [[nodiscard]] Value& value(size_t input) const { return require(step_.inputs, input); }
    [[nodiscard]] Array plain(size_t input) const {
      return is_on_host_ ? known(input) : importer_.on_device(value(input));
    }

    Importer& importer_;
    const Step& step_;
    bool is_on_host_;
    int rank_;
  };

  Value* add(Value value) { return &values_.emplace_back(std::move(value)); }

  Value* constant(const Tensor& tensor) {
    const bool is_small = tensor.bytes.size() <= kMostFoldedElements * size_of(tensor.dtype);
    return add({.is_foldable = is_small, .tensor = &tensor});
  }

  Value* number(Scalar scalar) {
    return add({.array = full({}, scalar),
                .host = full({}, scalar, {}, host_device()),
                .is_foldable = true,
                .is_folded = true});
  }

  static Array prototype_of(const Value& value) {
    return value.array ? *value.array : zeros(value.tensor->shape, value.tensor->dtype);
  }

  Array on_device(Value& value) {
    if (value.is_foldable && !value.is_folded && prototype_of(value).size() == 1) {
      value.array = as_number(on_host(value));
      value.is_folded = true;
    }
    if (!value.array) value.array = weights_.get(*value.tensor);
    return *value.array;
  }

  /// The steps that have yet to run on the host for a value, in order.
  std::map<size_t, Step*> steps_behind(Value& root) {
    std::map<size_t, Step*> steps;
    NeedsValues needs;
    for (Values pending = {&root}; !pending.empty();) {
      Value& value = *pending.back();
      pending.pop_back();
      if (value.host) continue;
      const int64_t most = value.input ? kMostDecidingElements : kMostHostElements;
      if (prototype_of(value).size() > most) {
        unsupported(fmt::format(
            "a shape, an axis or a branch that depends on the values of {}, with over {} elements",
            value.input ? "the input " + quoted_excerpt(document_.inputs[*value.input].name)
                        : "an array",
            most));
      }
      if (value.input) needs.inputs.push_back(*value.input);
      if (value.tensor != nullptr) value.host = weights_.get(*value.tensor);
      if (value.step != nullptr && steps.emplace(value.step->number, value.step).second)
        std::ranges::copy(value.step->sources(), std::back_inserter(pending));
    }
    if (!needs.inputs.empty()) throw std::move(needs);
    return steps;
  }

  Array on_host(Value& value) {
    const DefaultDevice host(host_device());
    for (const auto& [number, step] : steps_behind(value)) {
      const Results results = apply(*step, true, 0);
      for (size_t i = 0; i < step->outputs.size(); ++i) {
        const bool is_image = step->formula->form == Form::channels_last && i == 0;
        step->outputs[i]->host = is_image ? moveaxis(results[0], -1, 1) : results.at(i);
      }
    }
    if (!value.host) internal_error("a step gives its outputs on the host");
    return *value.host;
  }

  Results apply(const Step& step, bool is_on_host, int rank) {
    return (*step.formula)(Operands(*this, step, is_on_host, rank));
  }

  /// Kernels store what the Graph's shapes say, so images keep their channels last from one
  /// convolution to the next. Returns the rank at which an elementwise step can, or 0.
  static int rank_with_channels_last(const Step& step) {
    int rank = 0;
    int image_rank = 0;
    for (const Value* const value : step.sources()) {
      rank = std::max(rank, prototype_of(*value).ndim());
      if (value->channels_last) image_rank = std::max(image_rank, value->channels_last->ndim());
    }
    return step.formula->form == Form::elementwise && rank == image_rank ? rank : 0;
  }

  Values record(Step draft) {
    draft.number = steps_.size();
    Step& step = steps_.emplace_back(std::move(draft));
    const Form form = step.formula->form;
    const int rank = rank_with_channels_last(step);
    const bool is_foldable = std::ranges::all_of(step.sources(), &Value::is_foldable);
    const Device device;
    const Results results = [&] {
      const DefaultDevice chosen(form == Form::on_host ? host_device() : device);
      return apply(step, form == Form::on_host, rank);
    }();
    for (const Array& result : results) {
      Value value = {.array = result.to_device(device),
                     .is_foldable = is_foldable && result.size() <= kMostFoldedElements,
                     .step = &step};
      if (rank != 0 || (form == Form::channels_last && step.outputs.empty())) {
        value.channels_last = result;
        value.array = moveaxis(result, -1, 1);
      }
      step.outputs.push_back(add(std::move(value)));
    }
    return step.outputs;
  }

  void count_step() {
    if (++step_count_ > kMostSteps)
      unsupported(
          fmt::format("over {} nodes, once functions and loops are written out", kMostSteps));
  }

  Values run_body(const Body& body, Scope scope, const Values& inputs) {
    count_step();
    if (scope.depth > kMostNesting)
      unsupported(fmt::format("functions and graphs that nest over {} deep", kMostNesting));
    if (inputs.size() > body.inputs.size())
      malformed(fmt::format("its body takes {} inputs, not {}", body.inputs.size(), inputs.size()));
    for (const Tensor* const tensor : body.initializers)
      scope.values[tensor->name] = constant(*tensor);
    for (size_t i = 0; i < body.inputs.size(); ++i)
      scope.values.emplace(body.inputs[i], i < inputs.size() ? inputs[i] : nullptr);
    for (const Node& node : body.nodes) {
      try {
        const Values outputs = run_node(node, scope);
        for (size_t i = 0; i < node.outputs.size(); ++i) {
          if (node.outputs[i].empty()) continue;
          if (i >= outputs.size()) unsupported(fmt::format("its output {}", i));
          scope.values[node.outputs[i]] = outputs[i];
        }
      } catch (const Error& error) {
        throw located(error, node);
      }
    }
    Values outputs;
    for (const Name name : body.outputs) outputs.push_back(scope.find(name));
    return outputs;
  }

  static Error located(const Error& error, const Node& node) {
    const std::string_view text = error.what();
    const std::string_view mark = "\nFix: ";
    const size_t end = std::min(text.rfind(mark), text.size());
    const Name name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    return {error.kind(),
            fmt::format("the {} node {}: {}", quoted_excerpt(node.type), quoted_excerpt(name),
                        text.substr(0, end)),
            text.substr(std::min(end + mark.size(), text.size()))};
  }

  Values run_node(const Node& node, const Scope& scope) {
    count_step();
    Step step = {.node = &node, .opset = scope.opset};
    for (const Name name : node.inputs) step.inputs.push_back(scope.find(name));
    for (const Attribute& attribute : node.attributes) {
      const auto passed = scope.attributes.find(attribute.reference);
      const Attribute* const referred = passed == scope.attributes.end() ? nullptr : passed->second;
      step.attributes.push_back(attribute.reference.empty() ? &attribute : referred);
    }
    if (const LocalFunction* const function = document_.function_of(node))
      return run_function(*function, step, scope);
    // A graph that is a function's default attribute has not been counted.
    if (!node.domain.empty() || !is_supported(node.type, scope.opset)) unsupported("this operator");
    if (node.type == "Constant") return {run_constant(step)};
    if (node.type == "Identity") return {&require(step.inputs, 0)};
    if (node.type == "Loop") return run_loop(step, scope);
    if (node.type == "Scan") return run_scan(step, scope);
    if (node.type == "If") {
      const Operands call(*this, step);
      const Name branch = call.known_integer(0) != 0 ? "then_branch" : "else_branch";
      return run_body(call.body(branch), scope.inner(), {});
    }
    step.formula = find_operator(node.type);
    return record(std::move(step));
  }

  Values run_function(const LocalFunction& function, const Step& step, const Scope& caller) {
    Scope scope = {.opset = standard_opset(function.opsets), .depth = caller.depth + 1};
    for (const Attribute& attribute : function.defaults)
      scope.attributes[attribute.name] = &attribute;
    for (size_t i = 0; i < step.attributes.size(); ++i) {
      if (step.attributes[i] != nullptr)
        scope.attributes[step.node->attributes[i].name] = step.attributes[i];
    }
    return run_body(function.body, std::move(scope), step.inputs);
  }

  Value* run_constant(const Step& step) {
    if (step.attributes.size() != 1 || step.attributes[0] == nullptr)
      malformed("it needs one value");
    const Attribute& attribute = *step.attributes[0];
    if (attribute.tensor != nullptr) return constant(*attribute.tensor);
    // The numbers came from the call of a function.
    const Name name = step.node->attributes[0].name;
    if (!name.starts_with("value_int") && !name.starts_with("value_float"))
      unsupported("a constant of this type");
    const DefaultDevice host(host_device());
    Array array =
        name.starts_with("value_int") ? asarray(attribute.integers) : asarray(attribute.reals);
    if (!name.ends_with('s')) array = reshape(array, {});
    return add({.array = array.to_device(device_), .host = array, .is_foldable = true});
  }

  Value* compose(const Operator& formula, const Step& parent, Values inputs) {
    Step step = parent;
    step.formula = &formula;
    step.inputs = std::move(inputs);
    return record(std::move(step))[0];
  }

  /// Splits a body's outputs into the next state and a further layer of each list.
  static void advance(const Values& outputs, Values& state, std::vector<Values>& lists) {
    if (outputs.size() < state.size()) malformed("its body gives fewer values than it carries");
    lists.resize(outputs.size() - state.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      Value* const value = &require(outputs, i);
      if (i < state.size()) state[i] = value;
      if (i >= state.size()) lists[i - state.size()].push_back(value);
    }
  }

  Value* stack_of(const Step& parent, Values layers, int64_t axis) {
    layers.insert(layers.begin(), number(axis));
    return compose(kStack, parent, std::move(layers));
  }

  Values run_loop(const Step& step, const Scope& scope) {
    const Operands call(*this, step);
    const Body& body = call.body("body");
    const int64_t count = call.has(0) ? call.known_integer(0) : INT64_MAX;
    // The condition comes first.
    Values state = {call.has(1) ? step.inputs[1] : number(true)};
    for (size_t i = 2; i < step.inputs.size(); ++i) state.push_back(&require(step.inputs, i));
    std::vector<Values> lists;
    for (int64_t k = 0; k < count; ++k) {
      if (call.has(1) && !astype(on_host(*state[0]), DType::bool_).item<bool>()) break;
      Values inputs = state;
      inputs.insert(inputs.begin(), number(k));
      advance(run_body(body, scope.inner(), inputs), state, lists);
    }
    if (lists.empty() && body.outputs.size() > state.size())
      unsupported("the scan outputs of a loop that never runs");
    state.erase(state.begin());
    for (const Values& list : lists) state.push_back(stack_of(step, list, 0));
    return state;
  }

  Values run_scan(const Step& step, const Scope& scope) {
    const Operands call(*this, step);
    const size_t scanned = call.positive("num_scan_inputs");
    if (scanned > step.inputs.size()) malformed("it has fewer inputs than it scans");
    const auto option = [&](Name name, size_t position) {
      const Integers values = call.integers(name);
      return position < values.size() ? values[position] : 0;
    };
    Values state(step.inputs.begin(), step.inputs.end() - static_cast<ptrdiff_t>(scanned));
    const int64_t count = extent(call.prototype(state.size()), option("scan_input_axes", 0));
    if (count == 0) unsupported("a scan of no elements");
    std::vector<Values> lists;
    for (int64_t k = 0; k < count; ++k) {
      Values inputs = state;
      for (size_t i = 0; i < scanned; ++i) {
        const int64_t position = option("scan_input_directions", i) == 0 ? k : count - 1 - k;
        inputs.push_back(compose(kLayer, step,
                                 {step.inputs[state.size() + i],
                                  number(option("scan_input_axes", i)), number(position)}));
      }
      advance(run_body(call.body("body"), scope.inner(), inputs), state, lists);
    }
    for (size_t i = 0; i < lists.size(); ++i) {
      if (option("scan_output_directions", i) != 0) std::ranges::reverse(lists[i]);
      state.push_back(stack_of(step, lists[i], option("scan_output_axes", i)));
    }
    return state;
  }

  const Document& document_;
  Weights& weights_;
  Device device_;
  std::deque<Value> values_;
  std::deque<Step> steps_;
  int64_t step_count_ = 0;
};

}  // namespace

std::vector<Array> import_graph(const Document& document, Weights& weights,
                                const std::vector<Argument>& arguments) {
  return Importer(document, weights).run(arguments);
}

}  // namespace samebits::onnx
