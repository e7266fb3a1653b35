#include "cuda/programs.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <random>

#include "graph/lazy.h"

namespace samebits::cuda_test {
namespace {

using enum DType;
using Arrays = std::vector<Array>;

constexpr std::array kDTypes{bool_,  int8,   int16,   int32,    int64,   uint8,  uint16,
                             uint32, uint64, float16, bfloat16, float32, float64};

HostArray host_array(DType dtype, const Shape& shape, const std::function<Bits(int64_t)>& element) {
  HostArray array{dtype, shape, std::vector<std::byte>(element_count(shape) * size_of(dtype))};
  for (int64_t i = 0; i < element_count(shape); ++i) {
    const Bits bits = element(i);
    std::memcpy(&array.bytes[i * size_of(dtype)], &bits, size_of(dtype));
  }
  return array;
}

int fraction_bits(DType dtype) { return std::countr_zero(canonical_nan(dtype)) + 1; }

/// The bits of 2^exponent.
Bits power_of_two(DType dtype, int exponent) {
  const Bits bias = canonical_nan(dtype) >> (fraction_bits(dtype) + 1);
  return (bias + exponent) << fraction_bits(dtype);
}

std::vector<Bits> float_edges(DType dtype) {
  const Bits nan = canonical_nan(dtype);
  const Bits least_normal = Bits{1} << fraction_bits(dtype);
  const Bits half = least_normal / 2;
  const Bits infinity = nan - half;
  const Bits one = power_of_two(dtype, 0);
  std::vector<Bits> edges{0,
                          1,
                          least_normal - 1,
                          least_normal,
                          one - least_normal,
                          one,
                          one + 1,
                          one + half,
                          infinity - 1,
                          infinity,
                          nan,
                          infinity + 1,
                          nan + half - 1,
                          one + least_normal + (half / 2)};
  if (is_word(dtype)) {
    // The limits of the integers, and ties and limits of the half types.
    for (const int exponent : {31, 32, 63, 64}) edges.push_back(power_of_two(dtype, exponent));
    edges.insert(edges.end(), {power_of_two(dtype, 31) - 1, power_of_two(dtype, 16) - (half >> 10),
                               power_of_two(dtype, -25), one + (half >> 7), one + (half >> 10)});
  }
  const Bits sign = Bits{1} << ((8 * size_of(dtype)) - 1);
  for (size_t i = 0, count = edges.size(); i < count; ++i) edges.push_back(edges[i] | sign);
  return edges;
}

std::vector<Bits> edges_of(DType dtype) {
  if (dtype == bool_) return {0, 1};
  if (is_float(dtype)) return float_edges(dtype);
  const Bits ones = ~Bits{0} >> (64 - (8 * size_of(dtype)));
  std::vector<Bits> edges{0,
                          1,
                          2,
                          7,
                          31,
                          32,
                          33,
                          63,
                          64,
                          65,
                          99,
                          ones / 2,
                          ones / 2 + 1,
                          ones - 6,
                          ones,
                          (1 << 24) + 1,
                          0x100000001,
                          0x7FFFFFBFFFFFFFFF,
                          0x9E3779B97F4A7C15};
  for (Bits& edge : edges) edge &= ones;
  return edges;
}

/// Two arrays that hold all pairs of edge values, a third operand, and a condition.
std::vector<HostArray> edge_inputs(DType dtype) {
  const std::vector<Bits> edges = edges_of(dtype);
  const int64_t count = std::ssize(edges);
  const Shape shape{16 * count * count};
  return {host_array(dtype, shape, [&](int64_t i) { return edges[i % count]; }),
          host_array(dtype, shape, [&](int64_t i) { return edges[i / count % count]; }),
          host_array(dtype, shape, [&](int64_t i) { return edges[(i + i / 61) % count]; }),
          host_array(bool_, shape, [](int64_t i) { return i % 7 % 2; })};
}

/// Calls `visit` for each primitive whose last operand has this dtype, and each of its results.
void for_each_primitive(DType operand, const std::function<void(Operation, DType)>& visit) {
  for (int number = 0; number <= static_cast<int>(Operation::bitcast); ++number) {
    for (const DType result : kDTypes) {
      const auto operation = static_cast<Operation>(number);
      if (is_defined(operation, result, operand)) visit(operation, result);
    }
  }
}

Array primitive(Operation operation, DType result, const Arrays& x) {
  if (operation == Operation::select) return lazy::map(operation, result, x[3], x[0], x[1]);
  const int count = operand_count(operation);
  return lazy::map(operation, result, x[0], count > 1 ? x[1] : Array{}, count > 2 ? x[2] : Array{});
}

/// Floats have either sign and a magnitude in [1/4, 2), so that sums round.
HostArray random_array(DType dtype, const Shape& shape) {
  std::mt19937_64 generator(element_count(shape));
  return host_array(dtype, shape, [&](int64_t) {
    const Bits bits = generator();
    if (!is_float(dtype)) return dtype == bool_ ? bits & 1 : bits;
    const Bits magnitude = power_of_two(dtype, -2) + (bits % (Bits{3} << fraction_bits(dtype)));
    return magnitude | (generator() << ((8 * size_of(dtype)) - 1));
  });
}

Array transposed(const Array& x) { return matrix_transpose(x); }

class Catalogue {
 public:
  explicit Catalogue(int64_t growth) : growth_(growth) {}

  /// Adds the program for each of the dtypes and shapes. Extents above 16 grow.
  void add(const std::string& name, const std::vector<DType>& dtypes,
           const std::vector<std::vector<Shape>>& cases,
           const std::function<Array(const Arrays&)>& function) {
    for (const DType dtype : dtypes) {
      for (const std::vector<Shape>& shapes : cases) {
        Program program{.name = fmt::format("{} of {}", name, name_of(dtype)),
                        .function = [function](const Arrays& x) { return Arrays{function(x)}; }};
        for (Shape shape : shapes) {
          for (int64_t& extent : shape) {
            extent += extent > 16 ? growth_ : 0;
            program.name += fmt::format(" {}", extent);
          }
          program.inputs.push_back(random_array(dtype, shape));
        }
        programs.push_back(std::move(program));
      }
    }
  }

  std::vector<Program> programs;

 private:
  int64_t growth_;
};

void add_maps(Catalogue& all) {
  const std::vector dtypes{bool_, int8, bfloat16, float32, int64};
  all.add("transpose", dtypes, {{{96, 200}}, {{67, 129}}},
          [](const Arrays& x) { return maximum(transposed(x[0]), flip(transposed(x[0]), 0)); });
  all.add("pad and reshape", dtypes, {{{37, 24}}},
          [](const Arrays& x) { return reshape(transposed(pad(x[0], {{1, 2}, {3, 0}})), {-1}); });
  all.add("broadcast", {float16, float64}, {{{50, 64}, {64}}, {{50, 3}, {50, 1}}},
          [](const Arrays& x) { return x[0] * x[1] + 0.5; });
  all.add("gather", {uint8, float32}, {{{100, 64}}, {{33, 7}}}, [](const Arrays& x) {
    return take(x[0], arange(41, int32, x[0].device()) * 7 % x[0].shape()[0], 0);
  });
  all.add("elementary", {float32, bfloat16}, {{{1000}}}, [](const Arrays& x) {
    return exp(x[0]) + log(abs(x[0])) + sin(x[0] * 1e5) + erf(x[0]) * tanh(-x[0]);
  });
}

void add_rows(Catalogue& all) {
  const std::vector<std::vector<Shape>> shapes{{{300, 5}},    {{70, 100}},  {{40, 4096}},
                                               {{600, 4001}}, {{2, 65536}}, {{2, 100000}},
                                               {{1, 2200000}}};
  all.add("softmax", {float32, bfloat16}, shapes,
          [](const Arrays& x) { return nn::softmax(x[0]); });
  all.add("row sums", {float32, float64, int32}, shapes,
          [](const Arrays& x) { return sum(x[0], 1); });
  all.add("argmax", {float32}, shapes, [](const Arrays& x) { return argmax(x[0], 1); });
  all.add("column sums", {float32, float64}, {{{5, 300}}, {{3000, 70}}, {{5000, 512}}},
          [](const Arrays& x) { return sum(x[0], 0); });
  all.add("layer norm", {bfloat16}, {{{600, 4096}, {4096}}},
          [](const Arrays& x) { return nn::layer_norm(x[0], x[1], x[1]); });
  all.add("nearest", {float32}, {{{200, 1, 16}, {1, 100, 16}}},
          [](const Arrays& x) { return argmin(sum(square(x[0] - x[1]), 2), 1); });
}

void add_scans(Catalogue& all) {
  const std::vector<std::vector<Shape>> shapes{
      {{300, 7}}, {{20, 1000}}, {{3, 30000}}, {{3, 100001}}, {{1, 1500000}}};
  all.add("row prefixes", {float32, float64, int64}, shapes,
          [](const Arrays& x) { return cumulative_sum(x[0], 1); });
  all.add("running maxima", {float32}, shapes,
          [](const Arrays& x) { return cumulative_max(x[0], 1); });
  all.add("column prefixes", {float32, float64}, {{{700, 300}}, {{9000, 40}}},
          [](const Arrays& x) { return cumulative_sum(x[0], 0); });
}

void add_products(Catalogue& all) {
  all.add("product", {float32, bfloat16, float64, int32},
          {{{5, 7}, {7, 3}},
           {{128, 320}, {320, 256}},
           {{67, 301}, {301, 45}},
           {{500, 1024}, {1024}},
           {{1, 600}, {600, 520}},
           {{16, 40000}, {40000, 16}},
           {{260, 25000}, {25000, 300}},
           {{3, 40, 64}, {3, 64, 40}}},
          [](const Arrays& x) { return matmul(x[0], x[1]); });
  all.add("large product", {float32}, {{{2200, 40}, {40, 2048}}},
          [](const Arrays& x) { return matmul(x[0], x[1]); });
  all.add("product by a transpose", {float32, float16}, {{{100, 520}, {72, 520}}},
          [](const Arrays& x) { return nn::relu(matmul(x[0], transposed(x[1]))); });
}

}  // namespace

std::vector<Array> Program::inputs_on(Device device) const {
  Arrays arrays;
  for (const HostArray& input : inputs) {
    arrays.push_back(from_bytes(input.bytes, input.dtype, input.shape, device));
  }
  return arrays;
}

std::vector<Program> primitive_programs() {
  std::vector<Program> programs;
  for (const DType dtype : kDTypes) {
    for_each_primitive(dtype, [&](Operation operation, DType result) {
      programs.push_back(
          {fmt::format("{} of {} to {}", name_of(operation), name_of(dtype), name_of(result)),
           edge_inputs(dtype),
           [=](const Arrays& x) { return Arrays{primitive(operation, result, x)}; }});
    });
    if (!is_half(dtype)) continue;
    programs.push_back({fmt::format("{} through float32", name_of(dtype)), edge_inputs(dtype),
                        [=](const Arrays& x) {
                          return Arrays{lazy::map(Operation::cast, dtype,
                                                  lazy::map(Operation::cast, float32, x[0]))};
                        }});
    programs.push_back(
        {fmt::format("arithmetic on {}", name_of(dtype)), edge_inputs(dtype), [](const Arrays& x) {
           return Arrays{x[0] + x[1], x[0] - x[1], x[0] * x[1] + flip(x[2], 0), minimum(x[0], x[1]),
                         maximum(x[0], x[1])};
         }});
  }
  return programs;
}

std::vector<Program> constant_programs() {
  std::vector<Program> programs;
  for (const DType dtype : kDTypes) {
    for_each_primitive(dtype, [&](Operation operation, DType result) {
      const auto function = [=](Arrays x) {
        Arrays results;
        for (const Bits edge : edges_of(dtype)) {
          const size_t replaced = operand_count(operation) > 1 ? 1 : 0;
          x[replaced] = lazy::constant(edge, dtype, x[2].shape(), x[2].device());
          results.push_back(primitive(operation, result, x));
        }
        return results;
      };
      programs.push_back({fmt::format("{} of constant {} to {}", name_of(operation), name_of(dtype),
                                      name_of(result)),
                          edge_inputs(dtype), function});
    });
  }
  return programs;
}

std::vector<Program> generator_programs(int64_t growth) {
  Catalogue all(growth);
  add_maps(all);
  add_rows(all);
  add_scans(all);
  add_products(all);
  return std::move(all.programs);
}

}  // namespace samebits::cuda_test
