// Generated code against the reference interpreter, on both instruction sets.

#include <gtest/gtest.h>
#include <samebits/error.h>
#include <samebits/runtime.h>
#include <xmmintrin.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <random>
#include <sstream>
#include <string>

#include "device/cpu/host.h"
#include "graph/lazy.h"

namespace samebits {
namespace {

using Arrays = std::vector<Array>;
using Program = std::function<Array(const Arrays&)>;

struct Input {
  DType dtype;
  Shape shape;
  std::vector<Bits> elements;

  [[nodiscard]] Array on(Device device) const {
    std::vector<std::byte> bytes(elements.size() * size_of(dtype));
    for (size_t i = 0; i < elements.size(); ++i) {
      std::memcpy(&bytes[i * size_of(dtype)], &elements[i], size_of(dtype));
    }
    return from_bytes(bytes, dtype, shape, device);
  }
};

std::vector<Bits> bits_of(const Array& x) {
  const size_t size = size_of(x.dtype());
  std::vector<Bits> elements(static_cast<size_t>(x.size()));
  std::vector<std::byte> bytes(elements.size() * size);
  x.copy_to(bytes, x.dtype());
  for (size_t i = 0; i < elements.size(); ++i) std::memcpy(&elements[i], &bytes[i * size], size);
  return elements;
}

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for (int i = 0; i <= static_cast<int>(DType::float64); ++i) {
    dtypes.push_back(static_cast<DType>(i));
  }
  return dtypes;
}

Bits float_bits(DType dtype, double value) {
  return dtype == DType::float32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                 : std::bit_cast<uint64_t>(value);
}

/// Bit patterns at which primitives change their behaviour, with their neighbours and negatives.
std::vector<Bits> edge_values(DType dtype) {
  if (dtype == DType::bool_) return {0, 1};
  const Bits sign = Bits{1} << ((8 * size_of(dtype)) - 1);
  std::vector<Bits> centres = {1, 7, 32, 64, sign, 0x7C00, 0x7F80, 0x123456789ABCDEF1};
  if (is_float(dtype) && is_word(dtype)) {
    centres = {1, canonical_nan(dtype)};
    for (const double value :
         {0.5, 1.0, 1.00390625, 2.5, 2049.0, 65520.0, 0x1p-25, 0x1p-126, 0x1p23, 0x1p31, 0x1p32,
          0x1p52, 0x1p63, 0x1p64, 0x1.ffffffp127, std::numeric_limits<double>::infinity()}) {
      centres.push_back(float_bits(dtype, value));
    }
  } else if (is_word(dtype)) {
    // Halfway between two floats, where rounding twice goes wrong.
    centres.insert(centres.end(), {0x1000001, 0x80000080, Bits{1} << 32, 0x20000000000001,
                                   0x10000010000000, 0x4000004000000000, 0x8000008000000000});
  }
  std::vector<Bits> values;
  for (const Bits centre : centres) {
    for (const Bits value : {centre - 1, centre, centre + 1}) {
      values.push_back(value);
      values.push_back(is_float(dtype) ? value ^ sign : 0 - value);
    }
  }
  for (Bits& value : values) value &= sign | (sign - 1);
  return values;
}

Input random_input(DType dtype, const Shape& shape, uint64_t seed) {
  std::mt19937_64 generator(seed);
  std::normal_distribution<double> normal;
  Input input{dtype, shape, std::vector<Bits>(static_cast<size_t>(element_count(shape)))};
  for (Bits& element : input.elements) {
    element =
        is_float(dtype) && is_word(dtype) ? float_bits(dtype, normal(generator)) : generator();
    if (dtype == DType::bool_) element &= 1;
  }
  return input;
}

/// Every pair of edge values for the first two operands, then random bits.
std::vector<Input> operands_for(const std::vector<DType>& dtypes) {
  constexpr int64_t kCount = 14001;
  std::mt19937_64 generator(1);
  std::vector<Input> inputs;
  size_t period = 1;
  for (const DType dtype : dtypes) {
    const std::vector<Bits> edges = edge_values(dtype);
    Input& input = inputs.emplace_back(Input{dtype, {kCount}, {}});
    for (size_t i = 0; i < kCount; ++i) {
      const Bits edge = edges[(inputs.size() == 3 ? generator() : i / period) % edges.size()];
      const Bits noise = generator() >> (generator() % 2 == 0 ? 0 : generator() % 64);
      input.elements.push_back(i < 12000 || dtype == DType::bool_ ? edge : noise);
    }
    period *= edges.size();
  }
  return inputs;
}

/// One coordinate of a view: `constant` plus multiples of the view's axes.
Index linear(int64_t constant, const std::vector<int64_t>& coefficients) {
  Index index;
  index.constant = constant;
  for (uint32_t axis = 0; axis < coefficients.size(); ++axis) {
    if (coefficients[axis] == 0) continue;
    IndexTerm term;
    term.coefficient = coefficients[axis];
    term.variable = axis;
    index.terms.push_back(term);
  }
  return index;
}

Array transposed(const Array& x) {
  return lazy::view(x, {x.shape()[1], x.shape()[0]}, {{linear(0, {0, 1}), linear(0, {1, 0})}, {}});
}

class EveryInstructionSet : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (cpu::widest_vector_bits() < GetParam()) GTEST_SKIP() << "this processor lacks it";
  }

  static Device device() { return Device(GetParam() == 512 ? "_cpu:avx512:3" : "_cpu:avx2:3"); }

  static Array run(Device device, const Program& program, const std::vector<Input>& inputs) {
    Arrays arrays;
    for (const Input& input : inputs) arrays.push_back(input.on(device));
    return program(arrays);
  }

  static void expect_reference_bits(const std::string& name, const std::vector<Input>& inputs,
                                    const Program& program) {
    const std::vector<Bits> expected = bits_of(run(Device("reference"), program, inputs));
    std::vector<Bits> actual;
    ASSERT_NO_THROW(actual = bits_of(run(device(), program, inputs))) << name;
    const auto at =
        static_cast<size_t>(std::ranges::mismatch(actual, expected).in1 - actual.begin());
    if (at == actual.size()) return;
    std::ostringstream operands;
    for (const Input& input : inputs) {
      operands << ' ' << name_of(input.dtype) << testing::PrintToString(input.shape);
      if (input.elements.size() == actual.size()) operands << std::hex << '=' << input.elements[at];
    }
    ADD_FAILURE() << name << operands.str() << ": element " << at << " is " << std::hex
                  << actual[at] << ", not " << expected[at];
  }

  template <typename Visit>
  static void for_each_primitive(Visit visit) {
    for (int number = 0; number <= static_cast<int>(Operation::bitcast); ++number) {
      const auto operation = static_cast<Operation>(number);
      for (const DType result : all_dtypes()) {
        for (const DType operand : all_dtypes()) {
          if (is_defined(operation, result, operand)) visit(operation, result, operand);
        }
      }
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Cpu, EveryInstructionSet, testing::Values(256, 512));

TEST_P(EveryInstructionSet, EveryPrimitiveGivesTheReferenceBitsOnEdgeValues) {
  for_each_primitive([](Operation operation, DType result, DType operand) {
    std::vector<DType> dtypes(static_cast<size_t>(operand_count(operation)), operand);
    if (operation == Operation::select) dtypes[0] = DType::bool_;
    const std::string name = std::string(name_of(operation)) + " to " + name_of(result).data();
    expect_reference_bits(name, operands_for(dtypes), [&](Arrays x) {
      x.resize(3);
      return lazy::map(operation, result, x[0], x[1], x[2]);
    });
  });
}

TEST_P(EveryInstructionSet, ConstantOperandsGiveTheSameBitsAsStoredOnes) {
  for_each_primitive([](Operation operation, DType result, DType operand) {
    using enum Operation;
    const bool is_shift = operation == shift_left || operation == shift_right;
    if (!is_shift && (!is_float(operand) || (operation != minimum && operation != maximum))) return;
    std::vector<Bits> constants = {0, 5, 31, 32, 63, 64, 256, 0x80000000};
    if (!is_shift) {
      constants = {canonical_nan(operand), identity_of(operation, operand)};
      for (const double value : {0.0, -0.0, 1.0}) constants.push_back(float_bits(operand, value));
    }
    for (const Bits constant : constants) {
      const std::vector<Bits> edges = edge_values(operand);
      expect_reference_bits(std::string(name_of(operation)) + " by " + std::to_string(constant),
                            {{operand, {std::ssize(edges)}, edges}}, [&](const Arrays& x) {
                              const Array y =
                                  lazy::constant(constant, operand, x[0].shape(), x[0].device());
                              return lazy::map(operation, result, x[0], y);
                            });
    }
  });
}

TEST_P(EveryInstructionSet, ViewsOfEveryDtypeReadTheRightElements) {
  for (const DType dtype : all_dtypes()) {
    const std::vector<Input> matrix = {random_input(dtype, {37, 70}, 2)};
    const auto expect_view = [&](const char* name, const Shape& shape, const View& view) {
      expect_reference_bits(name, matrix,
                            [&](const Arrays& x) { return lazy::view(x[0], shape, view); });
    };
    const Index row = linear(0, {1, 0});
    expect_view("transpose", {70, 37}, {{linear(0, {0, 1}), row}, {}});
    expect_view("flip", {37, 70}, {{row, linear(69, {0, -1})}, {}});
    expect_view("step", {37, 23}, {{row, linear(1, {0, 3})}, {}});
    expect_view("broadcast", {37, 50}, {{row, linear(4, {})}, {}});
    expect_view(
        "pad", {40, 90},
        {{linear(-1, {1, 0}), linear(-3, {0, 1})},
         {linear(-1, {1, 0}), linear(37, {-1, 0}), linear(-3, {0, 1}), linear(72, {0, -1})}});
    expect_reference_bits("flattened transpose", matrix, [](const Arrays& x) {
      return transposed(lazy::reshape(transposed(x[0]), {74, 35}));
    });
  }
}

TEST_P(EveryInstructionSet, GathersReadEveryDtypeAndReportABadIndex) {
  for (const DType dtype : all_dtypes()) {
    std::vector<Input> inputs = {random_input(dtype, {9, 21}, 3),
                                 random_input(DType::int64, {9, 45}, 4)};
    for (Bits& index : inputs[1].elements) index %= 21;
    const Program gather = [](const Arrays& x) { return lazy::gather(x[0], x[1], 1); };
    expect_reference_bits("gather", inputs, gather);
    for (const Bits bad : {Bits{21}, ~Bits{0}, Bits{1} << 32}) {
      inputs[1].elements.back() = bad;
      EXPECT_THROW(bits_of(run(device(), gather, inputs)), Error);
    }
  }
}

TEST_P(EveryInstructionSet, FoldsFollowTheReferenceOrder) {
  using enum Operation;
  for (const DType dtype : {DType::float32, DType::float64, DType::int32, DType::uint64}) {
    for (const Shape& shape : {Shape{33, 4}, {5, 100}, {3, 2999}, {1, 140009}, {40, 16}}) {
      const std::vector<Input> input = {random_input(dtype, shape, 5)};
      for (const Operation operation : {add, maximum}) {
        for (const auto fold : {lazy::reduce, lazy::scan}) {
          const std::string name =
              (fold == lazy::scan ? "scan " : "reduce ") + std::string(name_of(operation));
          expect_reference_bits(name, input,
                                [&](const Arrays& x) { return fold(operation, x[0], 0); });
          expect_reference_bits(name + " of columns", input, [&](const Arrays& x) {
            return fold(operation, transposed(x[0]), 0);
          });
        }
      }
    }
  }
}

TEST_P(EveryInstructionSet, FoldsTreatZerosAndNaNsAsTheReferenceDoes) {
  using enum Operation;
  Input input{DType::float32, {3, 700}, std::vector<Bits>(2100, 0x80000000)};
  input.elements[1000] = 0;
  input.elements[2000] = 0xFF800001;
  for (const Operation operation : {add, multiply, minimum, maximum}) {
    for (const auto fold : {lazy::reduce, lazy::scan}) {
      expect_reference_bits(std::string(name_of(operation)), {input},
                            [&](const Arrays& x) { return fold(operation, x[0], 0); });
    }
  }
}

TEST_P(EveryInstructionSet, ProductsFollowTheReferenceOrder) {
  for (const DType dtype : {DType::float32, DType::float64, DType::int32}) {
    for (const auto [m, k, n] : {std::array<int64_t, 3>{50, 600, 130},
                                 {1, 300, 70},
                                 {70, 513, 1},
                                 {13, 17000, 20},
                                 {1, 40000, 1}}) {
      expect_reference_bits("dot", {random_input(dtype, {m, k}, 6), random_input(dtype, {k, n}, 7)},
                            [](const Arrays& x) { return lazy::dot(x[0], x[1]); });
      expect_reference_bits(
          "dot of transposes", {random_input(dtype, {k, m}, 6), random_input(dtype, {n, k}, 7)},
          [](const Arrays& x) { return lazy::dot(transposed(x[0]), transposed(x[1])); });
    }
  }
}

TEST_P(EveryInstructionSet, MoreLiveValuesThanRegistersKeepTheirBits) {
  using enum Operation;
  for (const DType dtype : {DType::float32, DType::float64}) {
    std::vector<Input> inputs;
    inputs.reserve(20);
    for (uint64_t seed = 0; seed < 20; ++seed)
      inputs.push_back(random_input(dtype, {7, 301}, seed));
    // The second loop uses, last first, the numbers and masks that the first one made.
    expect_reference_bits("spills", inputs, [&](const Arrays& x) {
      Arrays steps = {x[0]};
      Arrays masks;
      for (size_t i = 1; i < 50; ++i) {
        masks.push_back(lazy::map(less, DType::bool_, steps.back(), x[i % x.size()]));
        steps.push_back(lazy::map(select, dtype, masks.back(), x[i % x.size()],
                                  lazy::map(subtract, dtype, steps.back(), x[(i + 3) % x.size()])));
      }
      Array result = steps.back();
      for (size_t i = masks.size(); i-- > 0;) {
        result =
            lazy::map(select, dtype, masks[i], lazy::map(add, dtype, result, steps[i]), result);
      }
      return lazy::reduce(add, result);
    });
  }
}

TEST_P(EveryInstructionSet, TheCallersFloatModesNeitherActNorChange) {
  constexpr unsigned kFlushAndRoundUp = 0x1F80 | 0x8000 | 0x4000 | 0x0040;
  const std::vector<Input> inputs = {
      {DType::float32, {1 << 20}, std::vector<Bits>(1 << 20, 5)},
      {DType::float32, {1 << 20}, std::vector<Bits>(1 << 20, 0x3F000000)}};
  const Array halved = run(
      device(),
      [](const Arrays& x) { return lazy::map(Operation::multiply, DType::float32, x[0], x[1]); },
      inputs);
  const unsigned saved = _mm_getcsr();
  _mm_setcsr(kFlushAndRoundUp);
  const std::vector<Bits> result = bits_of(halved);
  const unsigned after = _mm_getcsr();
  _mm_setcsr(saved);
  EXPECT_EQ(std::ranges::count(result, 2), 1 << 20);  // Half of 5 steps, to the even neighbour.
  EXPECT_EQ(after & ~0x3FU, kFlushAndRoundUp);
}

TEST_P(EveryInstructionSet, TheInnerLoopOfAProductOnlyLoadsAndMultiplies) {
  const Arrays factors = {random_input(DType::float32, {500, 512}, 8).on(device()),
                          random_input(DType::float32, {512, 512}, 9).on(device())};
  const Function product = [](const Arrays& x) { return Arrays{lazy::dot(x[0], x[1])}; };
  const std::string source = explain(product, factors).kernels.at(0).source;
  const size_t first = source.find("vfmadd231ps");
  ASSERT_NE(first, std::string::npos);
  std::istringstream run(source.substr(first, source.find('L', first) - first));
  int products = 0;
  for (std::string line; std::getline(run, line);) {
    products += line.find("vfmadd231ps") != std::string::npos ? 1 : 0;
    EXPECT_EQ(line.find("rsp"), std::string::npos) << line;
    EXPECT_EQ(line.find("vmovaps"), std::string::npos) << line;
  }
  EXPECT_GE(products, 48);
}

}  // namespace
}  // namespace samebits
