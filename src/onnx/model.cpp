#include <fmt/core.h>
#include <samebits/export.h>
#include <samebits/onnx.h>

#include <algorithm>

#include "base/error.h"
#include "onnx/importer.h"

namespace samebits::onnx {
namespace {

using io::quoted_excerpt;

constexpr size_t kCachedSpecializations = 64;

/// "'x': float32 (batch, 3), 'y': ...".
std::string ports_text(const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports)
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", quoted_excerpt(port.name),
                        port.type_text());
  return text.empty() ? "none" : text;
}

void check_input(const Port& port, const Array& array) {
  const auto fits = [](const Dimension& dimension, int64_t extent) {
    return dimension.extent < 0 || dimension.extent == extent;
  };
  const bool has_dtype = array.dtype() == port.dtype;
  if (has_dtype && (!port.shape || std::ranges::equal(*port.shape, array.shape(), fits))) return;
  throw Error(
      has_dtype ? ErrorKind::value : ErrorKind::type,
      fmt::format("the input {} is {} {}, and the model expects {}.", quoted_excerpt(port.name),
                  name_of(array.dtype()), shape_text(array.shape()), port.type_text()),
      has_dtype ? "give it that shape." : "convert it with astype.");
}

/// The inputs in the model's order.
std::vector<Array> in_order(const std::vector<Port>& ports, const Arrays& inputs) {
  for (const auto& [name, array] : inputs) {
    if (std::ranges::count(ports, name, &Port::name) > 0) continue;
    throw Error(ErrorKind::value, fmt::format("the model has no input {}.", quoted_excerpt(name)),
                fmt::format("give its inputs, which are {}.", ports_text(ports)));
  }
  std::vector<Port> missing;
  std::vector<Array> arrays;
  for (const Port& port : ports) {
    const auto given = inputs.find(port.name);
    given == inputs.end() ? missing.push_back(port) : arrays.push_back(given->second);
    if (given != inputs.end()) check_input(port, given->second);
  }
  if (missing.empty()) return arrays;
  throw Error(ErrorKind::value, fmt::format("no array was given for {}.", ports_text(missing)),
              "pass each input by its name.");
}

/// Exporters give one name to extents that may differ, so this only explains a failure.
void check_dimensions_agree(const std::vector<Port>& ports, const std::vector<Array>& arrays) {
  std::map<std::string, std::pair<size_t, int64_t>> seen;
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::vector<Dimension> dimensions = ports[i].shape.value_or(std::vector<Dimension>());
    for (size_t axis = 0; axis < dimensions.size(); ++axis) {
      const std::string& name = dimensions[axis].name;
      const int64_t extent = arrays[i].shape()[axis];
      const auto [first, expected] = seen.try_emplace(name, i, extent).first->second;
      if (name.empty() || extent == expected) continue;
      throw Error(ErrorKind::value,
                  fmt::format("the dimension {} is {} in the input {}, and {} in {}.",
                              quoted_excerpt(name), extent, quoted_excerpt(ports[i].name), expected,
                              quoted_excerpt(ports[first].name)),
                  "make them equal.");
    }
  }
}

}  // namespace

class Model::State {
 public:
  explicit State(std::shared_ptr<const Document> read)
      : document(std::move(read)),
        weights_(std::make_shared<Weights>(document)),
        decides_(document->inputs.size()) {}

  /// Calls `work` on a specialization, again whenever tracing finds more inputs that decide.
  template <typename Work>
  auto with_specialization(const Arrays& inputs, const Work& work) {
    const std::vector<Array> arrays = in_order(document->inputs, inputs);
    while (true) {
      try {
        return work(specialize(arrays));
      } catch (const NeedsValues& needs) {
        const auto lock = gate_.enter();
        for (const size_t input : needs.inputs) decides_[input] = true;
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::value) check_dimensions_agree(document->inputs, arrays);
        throw;
      }
    }
  }

  std::shared_ptr<const Document> document;

 private:
  using Known = std::vector<std::optional<Array>>;

  Specialization specialize(const std::vector<Array>& arrays) {
    const std::vector<bool> decides = [&] {
      const auto lock = gate_.enter();
      return decides_;
    }();
    const Device device = arrays.empty() ? Device() : arrays[0].device();
    Specialization result;
    Known known(arrays.size());
    std::string key = device.name();
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (decides[i]) {
        key +=
            fmt::format(" {}:{}", i, digest(known[i].emplace(arrays[i].to_device(host_device()))));
      } else {
        result.arguments.push_back(arrays[i].to_device(device));
        result.ports.push_back(document->inputs[i]);
      }
    }
    const auto lock = gate_.enter();
    if (!functions_.contains(key) && functions_.size() == kCachedSpecializations)
      functions_.clear();
    Function& function = functions_[key];
    if (!function) function = jit(function_for(std::move(known), device));
    result.function = function;
    return result;
  }

  [[nodiscard]] Function function_for(Known known, Device device) const {
    return [document = document, weights = weights_, known = std::move(known),
            device](const std::vector<Array>& given) {
      const auto count =
          static_cast<size_t>(std::ranges::count(known, false, &Known::value_type::has_value));
      if (given.size() != count) {
        throw Error(
            ErrorKind::value,
            fmt::format("the model was given {} arguments, and takes {}.", given.size(), count),
            "pass one for each of the specialization's ports.");
      }
      const DefaultDevice chosen(device);
      std::vector<Argument> arguments;
      auto next = given.begin();
      for (const std::optional<Array>& value : known)
        arguments.push_back({value ? value->to_device(device) : *next++, value});
      return import_graph(*document, *weights, arguments);
    };
  }

  std::shared_ptr<Weights> weights_;
  Gate gate_;
  std::vector<bool> decides_;
  std::map<std::string, Function> functions_;
};

std::string Port::type_text() const {
  const std::string_view type = dtype ? name_of(*dtype) : "any type";
  if (!shape) return fmt::format("{} of any shape", type);
  std::string text;
  for (const auto& [extent, symbol] : *shape) {
    const std::string quoted = quoted_excerpt(symbol.empty() ? "?" : symbol);
    text += text.empty() ? "" : ", ";
    text += extent >= 0 ? std::to_string(extent) : quoted.substr(1, quoted.size() - 2);
  }
  return fmt::format("{} ({}{})", type, text, shape->size() == 1 ? "," : "");
}

Model::Model(const std::string& path) : state_(std::make_shared<State>(read_file(path))) {}

Model::Model(std::span<const std::byte> content)
    : state_(std::make_shared<State>(
          read_content({reinterpret_cast<const char*>(content.data()), content.size()}))) {}

const std::vector<Port>& Model::inputs() const { return state_->document->inputs; }

const std::vector<Port>& Model::outputs() const { return state_->document->outputs; }

int64_t Model::opset() const {
  const Opsets& opsets = state_->document->opsets;
  return opsets.contains("") ? opsets.at("") : 0;
}

Arrays Model::operator()(const Arrays& inputs) const {
  const std::vector<Array> results = state_->with_specialization(
      inputs, [](const Specialization& each) { return each.function(each.arguments); });
  Arrays named;
  for (size_t i = 0; i < results.size(); ++i) named[outputs()[i].name] = results[i];
  return named;
}

Model::Specialization Model::specialize(const Arrays& inputs) const {
  return state_->with_specialization(inputs, [](const Specialization& each) {
    detail::trace(each.function, each.arguments);
    return each;
  });
}

Explanation Model::explain(const Arrays& inputs) const {
  return state_->with_specialization(inputs, [](const Specialization& each) {
    return samebits::explain(each.function, each.arguments);
  });
}

void Model::compile(const Arrays& inputs, const std::string& path, std::string_view target,
                    const std::vector<std::string>& open) const {
  // The device of the trace decides the layout of the weights, and only the CPU has its own.
  const bool is_for_cpu = target.empty() ? path.ends_with(".sbp") : target.starts_with("cpu");
  const DefaultDevice device(is_for_cpu ? Device("cpu") : host_device());
  Arrays examples;
  for (const auto& [name, array] : inputs) examples[name] = array.to_device(Device());
  state_->with_specialization(examples, [&](const Specialization& each) {
    ExportOptions options;
    std::set<std::string> unused(open.begin(), open.end());
    for (const Port& port : each.ports) {
      for (size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
        const std::string& name = (*port.shape)[axis].name;
        if (std::ranges::count(open, name) == 0) continue;
        options.dynamic[options.input_names.size()].push_back(static_cast<int>(axis));
        unused.erase(name);
      }
      options.input_names.push_back(port.name);
    }
    if (!unused.empty()) {
      throw Error(
          ErrorKind::value,
          fmt::format("compile: no input has the dimension {}.", quoted_excerpt(*unused.begin())),
          fmt::format("name one from {}.", ports_text(each.ports)));
    }
    for (const Port& port : outputs()) options.output_names.push_back(port.name);
    export_program(each.function, each.arguments, path, target, options);
  });
}

}  // namespace samebits::onnx
