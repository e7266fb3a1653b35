#include "artifact/tracer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>
#include <stdexcept>

#include "base/error.h"
#include "graph/complex.h"
#include "graph/exporting.h"
#include "graph/store.h"
#include "io/file.h"
#include "runtime/tracing.h"
#include "runtime/transfer.h"

namespace samebits::artifact {
namespace {

[[noreturn]] void refuse(std::string_view cause, std::string_view fix) {
  throw Error(ErrorKind::value, fmt::format("export: {}.", cause), fix);
}

struct OpenAxis {
  size_t input;
  size_t axis;
};
using OpenAxes = std::vector<OpenAxis>;

std::vector<Shape> shapes_of(const std::vector<Port>& inputs) {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Port& port : inputs) shapes.push_back(port.shape);
  return shapes;
}

std::vector<Shape> with_extent(std::vector<Shape> shapes, const OpenAxes& axes, int64_t extent) {
  for (const auto [input, axis] : axes) shapes[input][axis] = extent;
  return shapes;
}

/// What may be the axes of one size, smallest first: every subset of a few axes, or those of many
/// that have one position.
std::vector<std::vector<bool>> candidate_subsets(const OpenAxes& axes) {
  constexpr size_t kFew = 8;
  std::vector<std::vector<bool>> subsets;
  for (unsigned key = 0; key < (axes.size() <= kFew ? 1U << axes.size() : kMaxRank); ++key) {
    std::vector<bool>& subset = subsets.emplace_back();
    for (size_t i = 0; i < axes.size(); ++i)
      subset.push_back(axes.size() <= kFew ? (key >> i & 1) != 0 : axes[i].axis == key);
  }
  std::ranges::stable_sort(subsets, {},
                           [](const auto& subset) { return std::ranges::count(subset, true); });
  return subsets;
}

/// Splits axes of one extent into the groups that can change on their own. An extent of 1 would
/// broadcast, so the trials do without.
std::vector<OpenAxes> independent_groups(Tracer& tracer, const std::vector<Shape>& example,
                                         OpenAxes axes) {
  const int64_t extent = std::max<int64_t>(example[axes[0].input][axes[0].axis], 2);
  const std::vector<Shape> base = with_extent(example, axes, extent);
  for (const std::vector<bool>& subset : candidate_subsets(axes)) {
    std::array<OpenAxes, 2> sides;
    for (size_t i = 0; i < axes.size(); ++i) sides.at(subset[i] ? 0 : 1).push_back(axes[i]);
    const auto takes = [&](int64_t other) {
      return other > 1 && tracer.try_trace(with_extent(base, sides[0], other));
    };
    if (sides[0].empty() || sides[1].empty() || !(takes(2 * extent) || takes(extent / 2))) continue;
    std::vector<OpenAxes> groups = independent_groups(tracer, example, sides[1]);
    groups.insert(groups.begin(), sides[0]);
    return groups;
  }
  return {axes};
}

/// The least divisor of the extent by which it can change.
int64_t find_step(Tracer& tracer, const std::vector<Port>& inputs, const OpenAxes& axes) {
  constexpr int64_t kLongestStep = 65536;
  const auto [input, axis] = axes[0];
  const int64_t extent = inputs[input].shape[axis];
  for (int64_t step = 1; step <= std::min(extent, kLongestStep); ++step) {
    if (extent % step != 0) continue;
    for (const int64_t other : {extent - step, extent + step}) {
      if (other > 1 && tracer.try_trace(with_extent(shapes_of(inputs), axes, other))) return step;
    }
  }
  refuse(
      fmt::format("axis {} of {} cannot stay open, since at other extents the function raises: {}",
                  axis, io::quoted_excerpt(inputs[input].name), tracer.last_failure),
      "take that size from the argument's shape, and open every axis that must equal it.");
}

/// A snapshot leaves out a result's last reshape.
void reshape_output(Graph& graph, size_t position, const Shape& shape) {
  NodeId& output = graph.outputs[position];
  if (graph.shape_of(output) == shape) return;
  graph.nodes.push_back({.kind = NodeKind::view,
                         .dtype = graph.nodes[output].dtype,
                         .shape = static_cast<uint32_t>(graph.shapes.size()),
                         .operands = {output},
                         .payload = graph.views.size()});
  graph.shapes.push_back(shape);
  graph.views.emplace_back();
  output = static_cast<NodeId>(graph.nodes.size() - 1);
}

std::vector<Port> ports_of(size_t count, const std::vector<std::string>& names,
                           std::string_view kind) {
  if (!names.empty() && names.size() != count) {
    refuse(fmt::format("there are {} {}s and {} names for them", count, kind, names.size()),
           "give one name for each, or none.");
  }
  std::vector<Port> ports(count);
  for (size_t i = 0; i < count; ++i)
    ports[i].name = names.empty() ? fmt::format("{}{}", kind, i) : names[i];
  if (const std::string problem = problem_with_names(ports); !problem.empty())
    refuse(problem, "give each array a short name of its own.");
  return ports;
}

void mark_open_axes(const ExportOptions& options, std::vector<Port>& inputs) {
  for (const auto& [position, axes] : options.dynamic) {
    if (position >= inputs.size()) {
      refuse(fmt::format("`dynamic` names argument {}, and there are {}", position, inputs.size()),
             "count the arguments from 0.");
    }
    Port& port = inputs[position];
    const auto rank = static_cast<int>(port.shape.size());
    for (const int given : axes) {
      const int axis = given < 0 ? given + rank : given;
      if (axis < 0 || axis >= rank || port.shape[axis] == 0) {
        throw Error(ErrorKind::axis,
                    fmt::format("export: `dynamic` names axis {} of {}, whose shape is {}.", given,
                                io::quoted_excerpt(port.name), shape_text(port.shape)),
                    "name an axis that it has, and that is not empty.");
      }
      port.open.resize(rank, -1);
      port.open[axis] = 0;
    }
  }
}

}  // namespace

Sketch Tracer::trace(const std::vector<Shape>& shapes) {
  std::vector<Array> examples;
  for (size_t i = 0; i < shapes.size(); ++i) {
    lazy::check_shape(shapes[i]);
    examples.push_back(lazy::placeholder(arguments_[i].dtype(), shapes[i], arguments_[i].device()));
  }
  const TracedCall call(function_, examples);
  std::vector<Array> captures;
  TracedWork work = call.work_for(call.results(), captures);
  if (work.structure.nodes.size() > kMostNodes) {
    refuse(fmt::format("the function has over {} operations", kMostNodes),
           "export a part of it, or write its loop with `fold`.");
  }
  Sketch sketch = sketch_of(work.structure, std::move(work.scalars));
  results.clear();
  for (const Array& result : call.results()) {
    reshape_output(sketch.graph, results.size(), lazy::interleaved(result).shape());
    results.push_back({.dtype = result.dtype(), .shape = result.shape()});
  }
  for (Node& node : sketch.graph.nodes) {
    if (is_complex(node.dtype)) {  // It has no elements.
      node.dtype = real_dtype(node.dtype);
      sketch.graph.shapes[node.shape].push_back(2);
    }
    if (node.kind != NodeKind::input) continue;
    const auto [is_argument, position] = work.inputs[node.payload];
    node.payload = is_argument ? position : arguments_.size() + number_of(captures[position]);
  }
  return sketch;
}

// Other exceptions, such as an interrupt, say nothing about the shapes.
std::optional<Sketch> Tracer::try_trace(const std::vector<Shape>& shapes) {
  try {
    return trace(shapes);
  } catch (const std::runtime_error& error) {
    last_failure = error.what();
  } catch (const std::logic_error& error) {
    last_failure = error.what();
  }
  last_failure.resize(std::min(last_failure.size(), last_failure.find("\nFix:")));
  if (last_failure.ends_with('.')) last_failure.pop_back();
  return std::nullopt;
}

size_t Tracer::number_of(const Array& capture) {
  if (const auto known = by_node_.find(ArrayAccess::id(capture)); known != by_node_.end())
    return known->second;
  const auto [entry, is_new] = by_digest_.try_emplace(digest(capture), constants.size());
  if (is_new) {
    constants.push_back(capture);
    by_node_[ArrayAccess::id(capture)] = entry->second;
  }
  return entry->second;
}

Box find_open_sizes(Tracer& tracer, std::vector<Port>& inputs) {
  std::map<int64_t, OpenAxes> by_extent;
  for (size_t input = 0; input < inputs.size(); ++input) {
    for (size_t axis = 0; axis < inputs[input].open.size(); ++axis) {
      if (inputs[input].open[axis] == 0)
        by_extent[inputs[input].shape[axis]].push_back({input, axis});
    }
  }
  std::vector<OpenAxes> groups;
  for (const auto& [extent, axes] : by_extent)
    std::ranges::move(independent_groups(tracer, shapes_of(inputs), axes),
                      std::back_inserter(groups));
  std::ranges::sort(groups, {},
                    [](const OpenAxes& axes) { return std::pair(axes[0].input, axes[0].axis); });
  if (groups.size() > kMostOpenSizes) {
    refuse(fmt::format("{} sizes are open, and the limit is {}", groups.size(), kMostOpenSizes),
           "open fewer axes. Those that must be equal count once.");
  }
  Box box;
  for (const OpenAxes& axes : groups) {
    const int64_t extent = inputs[axes[0].input].shape[axes[0].axis];
    const int64_t step = find_step(tracer, inputs, axes);
    const int64_t most = int64_t{1} << (groups.size() == 1 ? 30 : 16);
    for (const auto [input, axis] : axes) inputs[input].open[axis] = static_cast<int>(box.size());
    box.push_back({step, std::max(most / step * step, 4 * extent), step});
  }
  return box;
}

Source trace_source(const Function& function, const std::vector<Array>& arguments,
                    std::string_view target, const ExportOptions& options) {
  Source source{.tier = lazy::current_tier(),
                .inputs = ports_of(arguments.size(), options.input_names, "input"),
                .notes = options.notes};
  for (size_t i = 0; i < arguments.size(); ++i) {
    source.inputs[i].dtype = arguments[i].dtype();
    source.inputs[i].shape = arguments[i].shape();
  }
  mark_open_axes(options, source.inputs);
  const bool is_open =
      std::ranges::any_of(source.inputs, [](const Port& port) { return !port.open.empty(); });
  const lazy::Exporting exporting(target, is_open);
  Tracer tracer(function, arguments);
  Sketch example = tracer.trace(shapes_of(source.inputs));
  const Graph& graph = example.graph;
  if (graph.outputs.empty()) refuse("the function returns no array", "return its results.");
  source.outputs = ports_of(graph.outputs.size(), options.output_names, "output");
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    source.outputs[i].dtype = tracer.results[i].dtype;
    source.outputs[i].shape = tracer.results[i].shape;
  }
  if (is_open) {
    source.cases = find_cases(tracer, source.inputs, find_open_sizes(tracer, source.inputs));
  } else {
    source.cases.push_back({{Box{}}, std::move(example)});
  }
  for (const Case& each : source.cases) {
    const Graph& other = each.sketch.graph;
    const auto fits = [&](NodeId output, const Port& port) {
      return other.nodes[output].dtype == real_dtype(port.dtype);
    };
    if (!std::ranges::equal(other.outputs, source.outputs, fits))
      refuse("the number or the dtypes of the function's results depend on an open size",
             "return the same arrays at each size.");
  }
  for (const Array& constant : tracer.constants) {
    const auto host = std::make_shared<HostBytes>(constant);
    source.constants.push_back({constant.dtype(), constant.shape(), host->bytes(), host});
  }
  return source;
}

}  // namespace samebits::artifact
