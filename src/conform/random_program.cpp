#include "conform/random_program.h"

#include <fmt/core.h>
#include <samebits/samebits.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "conform/cases.h"
#include "graph/graph.h"

namespace samebits::conformance {
namespace {

using State = const RandomProgram::State&;
using Step = RandomProgram::Step;

/// Writes a program while it runs it lazily, to know each value's shape and dtype.
class Writer {
 public:
  Writer(uint64_t seed, Types types, bool only_maps) : random_(seed), types_(types) {
    Shape shape(1 + below(3));
    for (int64_t& each : shape) each = extent();
    if (below(4) == 0) shape = {1 + below(3), 1 + below(only_maps ? 700 : 6000)};
    add(argument(any_of(types), shape));
    for (const size_t length = 3 + below(only_maps ? 4 : 9); steps.size() < length;) {
      const int64_t kind = below(only_maps ? 10 : 13);
      if (kind < 5) {
        add_primitive();
      } else if (kind < 8) {
        add_view();
      } else if (kind < 10) {
        add_indexed();
      } else {
        add_fold();
      }
    }
  }

  std::vector<RandomProgram::Argument> arguments;
  std::vector<Step> steps;

 private:
  static constexpr int64_t kMostElements = 50000;

  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  int64_t extent() { return std::array{1, 2, 3, 4, 5, 7, 8, 12, 16, 31, 33}.at(below(11)); }
  DType any_of(Types types) {
    const std::vector<DType> dtypes = dtypes_in(types & types_);
    const bool is_usual = (types & type_bit(DType::float32)) != 0 && below(3) == 0;
    return is_usual ? DType::float32 : dtypes[below(std::ssize(dtypes))];
  }
  [[nodiscard]] const Array& last() const { return state_.values.back(); }
  [[nodiscard]] std::string last_name() const { return fmt::format("v{}", steps.size() - 1); }

  void add(Step step) {
    Array value = step.apply(state_);
    if (value.size() > kMostElements && !steps.empty()) return;
    if ((type_bit(value.dtype()) & types_) == 0) return;
    state_.values.push_back(std::move(value));
    steps.push_back(std::move(step));
  }

  /// `text` has {} for the last value.
  void add_on_last(const std::string& text, const std::function<Array(const Array&)>& apply) {
    add({fmt::format(fmt::runtime(text), last_name()),
         [=](State s) { return apply(s.values.back()); }});
  }

  Step argument(DType dtype, const Shape& shape) {
    Column column = ordinary_values(dtype, element_count(shape), random_);
    const std::vector<Bits> boundaries = boundary_values(Format(dtype));
    for (int64_t count = below(3) == 0 ? 1 + (element_count(shape) / 64) : 0; count > 0; --count) {
      const Bits boundary = boundaries[below(std::ssize(boundaries))];
      column.elements[below(element_count(shape))] = boundary;
    }
    arrays_.push_back(reshape(upload(column, Device("reference")), shape));
    arguments.push_back({shape, std::move(column)});
    return {fmt::format("{}{}", name_of(dtype), shape_text(shape)),
            [number = arrays_.size() - 1](State s) { return s.arguments[number]; }};
  }

  /// Something that broadcasts to the last value.
  Step partner(DType dtype) {
    const size_t earlier = below(std::ssize(steps));
    if (below(2) == 0 && state_.values[earlier].shape() == last().shape()) {
      return {fmt::format("{}(v{})", name_of(dtype), earlier),
              [=](State s) { return astype(s.values[earlier], dtype); }};
    }
    if (below(4) == 0) {
      const int64_t number = below(9);
      return {fmt::format("{}({})", name_of(dtype), number),
              [=](State s) { return full({}, number, dtype, s.values[0].device()); }};
    }
    Shape shape = last().shape();
    for (int64_t& each : shape) each = below(3) == 0 ? 1 : each;
    return argument(dtype, shape);
  }

  void cast_into(Types types) {
    if ((type_bit(last().dtype()) & types) != 0) return;
    const DType dtype = any_of(types);
    add_on_last(fmt::format("{}({{}})", name_of(dtype)),
                [=](const Array& x) { return astype(x, dtype); });
  }

  void add_primitive() {
    const Primitive& primitive = basic_primitives()[below(std::ssize(basic_primitives()))];
    if (primitive.name == "to_float64" && (types_ & type_bit(DType::float64)) == 0) return;
    cast_into(primitive.types);
    std::vector<Step> operands;
    std::string text;
    for (const char letter : primitive.operands) {
      operands.push_back(letter == 'a' ? Step{last_name(), [](State s) { return s.values.back(); }}
                                       : partner(dtype_of_variable(letter, last().dtype())));
      text += (text.empty() ? "" : ", ") + operands.back().text;
    }
    add({fmt::format("{}({})", primitive.name, text), [&primitive, operands](State s) {
           std::vector<Array> arrays;
           arrays.reserve(operands.size());
           for (const Step& operand : operands) arrays.push_back(operand.apply(s));
           return primitive.build(arrays);
         }});
  }

  void add_view() {
    const auto axis = static_cast<int>(below(last().ndim()));
    const int64_t length = last().shape()[axis];
    const int64_t small = 1 + below(3);
    const int64_t start = below(length);
    switch (below(7)) {
      case 0:
        add_on_last(fmt::format("swapaxes({{}}, {}, -1)", axis),
                    [=](const Array& x) { return swapaxes(x, axis, -1); });
        break;
      case 1:
        add_on_last(fmt::format("flip({{}}, {})", axis),
                    [=](const Array& x) { return flip(x, axis); });
        break;
      case 2:
        add_on_last(fmt::format("{{}}[..., {}::{}]", start % last().shape().back() / 2, small),
                    [=](const Array& x) {
                      return get_item(x,
                                      {kEllipsis, Slice{start % x.shape().back() / 2, {}, small}});
                    });
        break;
      case 3:
        add_on_last(fmt::format("pad({{}}, ({}, 1))", small),
                    [=](const Array& x) { return pad(x, {{small, 1}}); });
        break;
      case 4:
        add_on_last(fmt::format("reshape({{}}, (-1, {}))", length),
                    [=](const Array& x) { return reshape(x, {-1, length}); });
        break;
      case 5:
        add_on_last(fmt::format("roll({{}}, {}, {})", start, axis),
                    [=](const Array& x) { return roll(x, start, axis); });
        break;
      default:
        add_on_last(fmt::format("repeat({{}}, {}, {})", small + 1, axis),
                    [=](const Array& x) { return repeat(x, small + 1, axis); });
    }
  }

  /// Gathers, formulas and loops.
  void add_indexed() {
    const int64_t rows = last().shape()[0];
    const int64_t count = extent();
    const int64_t kind = below(3);
    if (kind == 0) {
      const Step indices = argument(DType::uint8, {count});
      add({fmt::format("take({}, minimum({}, {}), 0)", last_name(), indices.text, rows - 1),
           [=](State s) {
             return take(s.values.back(), minimum(astype(indices.apply(s), DType::int64), rows - 1),
                         0);
           }});
    } else if (kind == 1) {
      add_on_last(
          fmt::format(
              "build(({0}, {1}), (i, j) -> flat[2i + j] where that exists, else flat[j], of {{}})",
              count, rows),
          [=](const Array& x) {
            const Array flat = reshape(x, {-1});
            return build({count, rows}, [&](const Array& i, const Array& j) {
              return where((2 * i) + j < flat.size(), get_item(flat, {(2 * i) + j}),
                           get_item(flat, {j}));
            });
          });
    } else {
      cast_into(kNumbers);
      add_on_last("fold(3, {0}, (k, h) -> h + h - k - {0})", [](const Array& x) {
        return fold(
            3, x, [&](const Array& k, const Array& h) { return h + h - astype(k, x.dtype()) - x; });
      });
    }
  }

  void add_fold() {
    cast_into(kNumbers);
    const auto axis = static_cast<int>(below(last().ndim()));
    using Fold = std::pair<const char*, Array (*)(const Array&, int)>;
    const auto [name, apply] = std::array<Fold, 7>{
        {{"sum", [](const Array& x, int at) { return sum(x, at, kKeepDims); }},
         {"prod", [](const Array& x, int at) { return prod(x, at, kKeepDims); }},
         {"less_its_max", [](const Array& x, int at) { return x - max(x, at, kKeepDims); }},
         {"argmin", [](const Array& x, int at) { return argmin(x, at, kKeepDims); }},
         {"softmax",
          [](const Array& x, int at) { return nn::softmax(astype(x, DType::float32), at); }},
         {"cumulative_sum", [](const Array& x, int at) { return cumulative_sum(x, at); }},
         {"cumulative_max", [](const Array& x, int at) {
            return cumulative_max(x, at);
          }}}}.at(below(7));
    if (below(4) != 0) {
      add_on_last(fmt::format("{}({{}}, {})", name, axis),
                  [apply = apply, axis](const Array& x) { return apply(x, axis); });
      return;
    }
    const Step right = argument(last().dtype(), {last().shape().back(), extent()});
    add({fmt::format("matmul({}, {})", last_name(), right.text),
         [=](State s) { return matmul(s.values.back(), right.apply(s)); }});
  }

  std::mt19937_64 random_;
  Types types_;
  std::vector<Array> arrays_;
  RandomProgram::State state_{arrays_};
};

}  // namespace

RandomProgram::RandomProgram(uint64_t seed, Types types, bool only_maps) {
  Writer writer(seed, types, only_maps);
  arguments_ = std::move(writer.arguments);
  steps_ = std::move(writer.steps);
}

std::vector<Array> RandomProgram::arguments(Device device) const {
  std::vector<Array> arrays;
  arrays.reserve(arguments_.size());
  for (const auto& [shape, column] : arguments_)
    arrays.push_back(reshape(upload(column, device), shape));
  eval(arrays);
  return arrays;
}

Array RandomProgram::run(const std::vector<Array>& arguments, size_t steps) const {
  State state{arguments};
  for (const Step& step : std::span(steps_).first(steps)) state.values.push_back(step.apply(state));
  return state.values.back();
}

std::string RandomProgram::text(size_t steps) const {
  std::string text;
  for (size_t i = 0; i < steps; ++i)
    text += fmt::format("{}v{} = {}", i == 0 ? "" : "; ", i, steps_[i].text);
  return text;
}

}  // namespace samebits::conformance
