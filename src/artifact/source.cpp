#include "artifact/source.h"

#include <fmt/core.h>
#include <samebits/ops.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "graph/complex.h"
#include "io/file.h"

namespace samebits::artifact {
namespace {

std::string range_text(const OpenSize& size) {
  return fmt::format("{} to {}{}", size.least, size.most,
                     size.step == 1 ? "" : fmt::format(" in steps of {}", size.step));
}

/// "float32 (n0, 8)".
std::string form_text(const Port& port) {
  std::string text;
  for (size_t axis = 0; axis < port.shape.size(); ++axis) {
    const bool is_open = !port.open.empty() && port.open[axis] >= 0;
    text += fmt::format("{}{}{}", axis == 0 ? "" : ", ", is_open ? "n" : "",
                        is_open ? port.open[axis] : port.shape[axis]);
  }
  return fmt::format("{} ({}{})", name_of(port.dtype), text, port.shape.size() == 1 ? "," : "");
}

/// Takes each open size from the first argument that has it.
Sizes sizes_of(const Source& source, std::span<const Array> arguments, Device device) {
  if (arguments.size() != source.inputs.size()) {
    throw Error(ErrorKind::value,
                fmt::format("the program takes {} arrays, and was given {}.", source.inputs.size(),
                            arguments.size()),
                "pass one for each of its inputs, which `samebits explain` lists.");
  }
  Sizes sizes(source.size_count(), -1);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Port& port = source.inputs[i];
    const Array& argument = arguments[i];
    for (size_t axis = 0; axis < std::min(port.open.size(), argument.shape().size()); ++axis) {
      if (port.open[axis] >= 0 && sizes[port.open[axis]] < 0)
        sizes[port.open[axis]] = argument.shape()[axis];
    }
    if (argument.device() != device) {
      throw Error(ErrorKind::value,
                  fmt::format("the program runs on {}, and its input {} is on {}.", device.name(),
                              io::quoted_excerpt(port.name), argument.device().name()),
                  "move it with to_device.");
    }
    if (argument.dtype() == port.dtype && argument.shape() == shape_at(port, sizes)) continue;
    const Shape wanted = shape_at(port, sizes);
    const bool is_tied = wanted.size() == argument.shape().size() && !port.open.empty();
    throw Error(argument.dtype() == port.dtype ? ErrorKind::value : ErrorKind::type,
                fmt::format("the program's input {} is {}{}, and was given {} {}.",
                            io::quoted_excerpt(port.name), form_text(port),
                            is_tied ? ", here " + shape_text(wanted) : "",
                            name_of(argument.dtype()), shape_text(argument.shape())),
                "pass such an array, or export again with this one; `dynamic` keeps sizes open.");
  }
  return sizes;
}

[[noreturn]] void refuse_sizes(const Source& source, const Sizes& sizes) {
  throw Error(
      ErrorKind::value,
      fmt::format("the program does not take the open sizes {}: it takes those within {} at "
                  "which its function could be traced.",
                  shape_text(sizes), list_text("()", source.bounds(), range_text)),
      "pass other sizes, or export again with arguments of these.");
}

Sketch sketch_for(const Source& source, const Sizes& sizes) {
  for (const Case& each : source.cases) {
    if (std::ranges::none_of(each.boxes, [&](const Box& box) { return contains(box, sizes); }))
      continue;
    Sketch sketch = each.sketch;
    Numbers numbers;
    for_each_number(sketch, [&](int64_t& number, NumberUse) { numbers.push_back(number); });
    if (!artifact::apply(each.formulas, sizes, numbers)) break;
    auto next = numbers.begin();
    for_each_number(sketch, [&](int64_t& number, NumberUse) { number = *next++; });
    return sketch;
  }
  refuse_sizes(source, sizes);
}

}  // namespace

bool contains(const Box& box, const Sizes& sizes) {
  return std::ranges::equal(box, sizes, [](const OpenSize& range, int64_t size) {
    return range.least <= size && size <= range.most && size % range.step == 0;
  });
}

Box Source::bounds() const {
  Box all = cases[0].boxes[0];
  for (const Case& each : cases) {
    for (const Box& box : each.boxes) {
      for (size_t i = 0; i < all.size(); ++i)
        all[i] = {std::min(all[i].least, box[i].least), std::max(all[i].most, box[i].most),
                  all[i].step};
    }
  }
  return all;
}

Sizes example_sizes(std::span<const Port> inputs, size_t count) {
  Sizes sizes(count);
  for (const Port& port : inputs) {
    for (size_t axis = 0; axis < port.open.size(); ++axis) {
      if (port.open[axis] >= 0) sizes[port.open[axis]] = port.shape[axis];
    }
  }
  return sizes;
}

Shape shape_at(const Port& input, const Sizes& sizes) {
  Shape shape = input.shape;
  for (size_t axis = 0; axis < input.open.size(); ++axis) {
    if (input.open[axis] >= 0) shape[axis] = sizes[input.open[axis]];
  }
  return shape;
}

std::string problem_with_names(std::span<const Port> ports) {
  if (ports.size() > kMostPorts)
    return fmt::format("there are over {} inputs or outputs", kMostPorts);
  std::set<std::string_view> seen;
  for (const Port& port : ports) {
    const std::string& name = port.name;
    const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7F; };
    if (name.empty() || name.size() > kLongestName || std::ranges::any_of(name, is_control)) {
      return fmt::format("the name {} is empty, has over {} bytes or has a control character",
                         io::quoted_excerpt(name), kLongestName);
    }
    if (!seen.insert(name).second)
      return fmt::format("the name {} is used twice", io::quoted_excerpt(name));
  }
  return "";
}

std::vector<Array> call(const Source& source, std::span<const Array> arguments,
                        std::span<const Array> constants, Device device) {
  std::vector<Array> inputs(arguments.begin(), arguments.end());
  inputs.insert(inputs.end(), constants.begin(), constants.end());
  for (Array& input : inputs) input = lazy::interleaved(input);
  std::vector<Array> results =
      rebuild(sketch_for(source, sizes_of(source, arguments, device)), inputs, device);
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape& shape = results[i].shape();
    if (is_complex(source.outputs[i].dtype) && is_word(results[i].dtype()) &&
        is_float(results[i].dtype()) && !shape.empty() && shape.back() == 2) {
      results[i] = lazy::from_parts(get_item(results[i], {kEllipsis, 0}),
                                    get_item(results[i], {kEllipsis, 1}));
    }
  }
  return results;
}

}  // namespace samebits::artifact
