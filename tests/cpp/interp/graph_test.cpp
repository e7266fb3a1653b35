#include <fmt/core.h>
#include <gmock/gmock.h>
#include <xmmintrin.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "graph/text.h"
#include "interp/graph_interpreter.h"
#include "interp/primitives.h"

namespace samebits {
namespace {

using testing::ElementsAre;
using Floats = std::vector<float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr Bits kNan = 0x7FC00000;

template <typename T>
std::vector<T> elements_of(const std::vector<std::byte>& bytes) {
  std::vector<T> result(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(result.data()));
  return result;
}

template <typename... Vectors>
Interpretation run(const std::string& text, const Vectors&... inputs) {
  const std::vector<const std::byte*> pointers{
      reinterpret_cast<const std::byte*>(inputs.data())...};
  return interpret(parse_graph(text), pointers, {});
}

uint32_t bits(float x) { return std::bit_cast<uint32_t>(x); }

std::vector<uint32_t> bits(const Floats& values) {
  std::vector<uint32_t> result;
  for (const float value : values) result.push_back(bits(value));
  return result;
}

/// Of mixed signs and magnitudes, so that another order gives other bits.
Floats random_floats(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float& value : values) {
    value = std::ldexp(std::normal_distribution<float>()(random), static_cast<int>(random() % 8));
  }
  return values;
}

std::vector<uint32_t> fold(std::string_view how, const Floats& x, size_t rows = 1) {
  const size_t length = x.size() / rows;
  const std::string shape = how.starts_with("scan") ? fmt::format(", {}", length) : "";
  const std::string text =
      fmt::format("%0 = input float32 ({0}, {1}) 0\n%1 = {2} float32 ({0}{3}) %0\noutputs %1", rows,
                  length, how, shape);
  return elements_of<uint32_t>(run(text, x).outputs[0]);
}

// The orders, as docs/numerics.md words them.

float tree(std::span<const float> x) {
  if (x.size() == 1) return x[0];
  const size_t half = std::bit_ceil(x.size()) / 2;
  return tree(x.first(half)) + tree(x.subspan(half));
}

/// Eliminates the index bits in the order 6, 7, ..., then 5 down to 0.
template <typename Combine>
float by_index_bits(std::span<const float> values, float identity, Combine combine) {
  Floats x(values.begin(), values.end());
  x.resize(std::max<size_t>(64, std::bit_ceil(x.size())), identity);
  std::vector<size_t> order;
  for (size_t bit = 64; bit < x.size(); bit *= 2) order.push_back(bit);
  order.insert(order.end(), {32, 16, 8, 4, 2, 1});
  for (const size_t bit : order) {
    for (size_t i = 0; i < x.size(); ++i) {
      if ((i & bit) == 0) x[i] = combine(x[i], x[i | bit]);
    }
  }
  return x[0];
}

Floats naive_scan(std::span<const float> x) {
  Floats y;
  for (size_t i = 1; i <= x.size(); ++i) {
    const size_t low = i & -i;
    const float block = tree(x.subspan(i - low, low));
    y.push_back(i == low ? block : y[i - low - 1] + block);
  }
  return y;
}

float naive_dot(const float* a, const float* b, size_t depth, size_t stride) {
  Floats segments;
  float chain = 0;
  for (size_t k = 0; k < depth; ++k) {
    chain = std::fma(a[k], b[k * stride], k % 256 == 0 ? 0.0F : chain);
    if (k % 256 != 255 && k + 1 != depth) continue;
    if (k % 8192 < 256) {
      segments.push_back(chain);
    } else {
      segments.back() += chain;
    }
  }
  return tree(segments) + 0.0F;
}

constexpr std::array<size_t, 14> kLengths = {1,   2,   3,    63,   64,   65,   129,
                                             341, 513, 1023, 1024, 1025, 4099, 20011};

TEST(Orders, SumsAndProductsEliminateIndexBitsInOrder) {
  for (const size_t length : kLengths) {
    const Floats x = random_floats(5 * length, length);
    Floats near_one = x;
    for (float& value : near_one) value = 1 + (value / 4096);
    Floats sums;
    Floats products;
    for (size_t first = 0; first < x.size(); first += length) {
      sums.push_back(by_index_bits({&x[first], length}, 0, std::plus{}));
      products.push_back(by_index_bits({&near_one[first], length}, 1, std::multiplies{}));
    }
    EXPECT_EQ(fold("reduce add", x, 5), bits(sums)) << length;
    EXPECT_EQ(fold("reduce multiply", near_one, 5), bits(products)) << length;
  }
}

TEST(Orders, ScansAreBrentKung) {
  for (const size_t length : kLengths) {
    const Floats x = random_floats(3 * length, length);
    Floats expected;
    for (size_t first = 0; first < x.size(); first += length) {
      std::ranges::copy(naive_scan({&x[first], length}), std::back_inserter(expected));
    }
    EXPECT_EQ(fold("scan add", x, 3), bits(expected)) << length;
  }
}

std::vector<uint32_t> dot(const Floats& a, const Floats& b, size_t batches, size_t depth) {
  const std::string text = fmt::format(
      "%0 = input float32 ({0}, {1}, {2}) 0\n%1 = input float32 ({0}, {2}, {3}) 1\n"
      "%2 = dot float32 ({0}, {1}, {3}) %0 %1\noutputs %2",
      batches, a.size() / batches / depth, depth, b.size() / batches / depth);
  return elements_of<uint32_t>(run(text, a, b).outputs[0]);
}

TEST(Orders, DotsAreChainsThenSegmentsThenATree) {
  for (const auto [depth, columns] : std::vector<std::array<size_t, 2>>{
           {1, 1}, {255, 300}, {257, 17}, {1000, 9}, {8192, 2}, {8193, 3}, {7 * 8192 + 300, 3}}) {
    const Floats a = random_floats(2 * 3 * depth, 1);
    const Floats b = random_floats(2 * depth * columns, 2);
    Floats expected;
    for (size_t row = 0; row < 6; ++row) {
      for (size_t column = 0; column < columns; ++column) {
        expected.push_back(
            naive_dot(&a[row * depth], &b[(row / 3 * depth * columns) + column], depth, columns));
      }
    }
    EXPECT_EQ(dot(a, b, 2, depth), bits(expected)) << depth;
  }
}

TEST(Orders, TrailingZerosChangeNothing) {
  for (const size_t length : kLengths) {
    for (const Floats& x : {random_floats(length, 3), Floats(length, -0.0F)}) {
      Floats padded = x;
      padded.resize((3 * length) + 9000);
      EXPECT_EQ(fold("reduce add", padded), fold("reduce add", x));
      EXPECT_EQ(dot(padded, padded, 1, padded.size()), dot(x, x, 1, length));
      std::vector<uint32_t> prefixes = fold("scan add", padded);
      prefixes.resize(length);
      EXPECT_EQ(prefixes, fold("scan add", x));
    }
  }
}

TEST(Orders, AScanSplitsIntoTilesOfAnyPowerOfTwo) {
  const Floats x = random_floats(4096, 4);
  const std::vector<uint32_t> whole = fold("scan add", x);
  for (size_t tile = 2; tile < x.size(); tile *= 2) {
    Floats totals;
    for (size_t first = 0; first < x.size(); first += tile)
      totals.push_back(tree({&x[first], tile}));
    const std::vector<uint32_t> carries = fold("scan add", totals);
    for (size_t i = 0; i < totals.size(); ++i) ASSERT_EQ(carries[i], whole[((i + 1) * tile) - 1]);
  }
}

TEST(Orders, ASumSplitsIntoTilesOfAnyPowerOfTwo) {
  const Floats x = random_floats(8192, 5);
  for (size_t tile = 128; tile < x.size(); tile *= 2) {
    Floats partial;
    for (size_t first = 0; first < x.size(); first += tile) {
      for (size_t lane = 0; lane < 64; ++lane) {
        Floats items;
        for (size_t i = lane; i < tile; i += 64) items.push_back(x[first + i]);
        partial.push_back(tree(items));
      }
    }
    EXPECT_EQ(fold("reduce add", partial), fold("reduce add", x)) << tile;
  }
}

TEST(Orders, FoldsOfOneElementAreArithmetic) {
  const Floats odd_nan{std::bit_cast<float>(0xFFA00001)};
  for (const char* how : {"reduce add", "reduce maximum", "scan multiply", "scan minimum"}) {
    EXPECT_THAT(fold(how, odd_nan), ElementsAre(kNan)) << how;
  }
  EXPECT_THAT(fold("reduce add", {-0.0F}), ElementsAre(0));
  EXPECT_THAT(fold("scan add", {-0.0F, 0.0F}), ElementsAre(0x80000000, 0));
}

/// One primitive on a run that is long enough to have a vector body and a tail, which must agree.
Bits apply(Operation operation, DType result, DType operand, Bits a, Bits b = 0, Bits c = 0) {
  constexpr size_t kCount = 67;
  const interp::DefaultFloatEnvironment environment;
  std::array<std::array<Bits, kCount>, 4> runs{};
  interp::fill(runs[1].data(), size_of(operand), a, kCount);
  interp::fill(runs[2].data(), size_of(operand), b, kCount);
  interp::fill(runs[3].data(), size_of(operand), c, kCount);
  interp::map_function(operation, result, operand)(runs[0].data(), runs[1].data(), runs[2].data(),
                                                   runs[3].data(), kCount);
  const Bits first = interp::read_element(runs[0].data(), size_of(result), 0);
  EXPECT_EQ(first, interp::read_element(runs[0].data(), size_of(result), kCount - 1));
  return first;
}

TEST(Primitives, IntegersAreTotal) {
  using enum Operation;
  const auto on = [](DType dtype, Operation operation, int64_t a, int64_t b = 0) {
    return apply(operation, dtype, dtype, a, b);
  };
  EXPECT_EQ(on(DType::int32, divide, INT32_MIN, -1), 0x80000000);
  EXPECT_EQ(on(DType::int64, divide, INT64_MIN, -1), Bits{1} << 63);
  EXPECT_EQ(on(DType::int32, divide, -9, 4), 0xFFFFFFFE);
  EXPECT_EQ(on(DType::uint32, divide, 7, -1), 0);
  EXPECT_EQ(on(DType::uint64, divide, 7, 0), 0);
  EXPECT_EQ(on(DType::int32, shift_left, 5, 32), 0);
  EXPECT_EQ(on(DType::int64, shift_left, 5, int64_t{1} << 32), 0);
  EXPECT_EQ(on(DType::int32, shift_right, -8, 40), 0xFFFFFFFF);
  EXPECT_EQ(on(DType::int32, shift_right, -8, 1), 0xFFFFFFFC);
  EXPECT_EQ(on(DType::int32, shift_right, 8, -1), 0);
  EXPECT_EQ(on(DType::uint64, shift_right, -1, 64), 0);
  EXPECT_EQ(on(DType::int64, clz, 0), 64);
  EXPECT_EQ(on(DType::int32, popcount, -1), 32);
  EXPECT_EQ(on(DType::uint32, minimum, -1, 1), 1);
  EXPECT_EQ(on(DType::int32, minimum, -1, 1), 0xFFFFFFFF);
}

TEST(Primitives, ArithmeticGivesOneNanAndMovesKeepTheirs) {
  using enum Operation;
  constexpr DType kF32 = DType::float32;
  constexpr Bits kOdd = 0xFFA00001;
  for (const Operation operation :
       {add, subtract, multiply, divide, minimum, maximum, fma, sqrt, floor, round}) {
    EXPECT_EQ(apply(operation, kF32, kF32, kOdd, bits(1), bits(1)), kNan) << name_of(operation);
    EXPECT_EQ(apply(operation, DType::float64, DType::float64, ~Bits{0}), 0x7FF8000000000000);
  }
  EXPECT_EQ(apply(maximum, kF32, kF32, bits(1), kOdd), kNan);
  EXPECT_EQ(apply(subtract, kF32, kF32, bits(kInfinity), bits(kInfinity)), kNan);
  EXPECT_EQ(apply(cast, DType::float64, kF32, kOdd), 0x7FF8000000000000);
  EXPECT_EQ(apply(negate, kF32, kF32, kOdd), 0x7FA00001);
  EXPECT_EQ(apply(absolute, kF32, kF32, kOdd), 0x7FA00001);
  EXPECT_EQ(apply(not_equal, DType::bool_, kF32, kOdd, kOdd), 1);
  EXPECT_EQ(apply(less_equal, DType::bool_, kF32, kOdd, kOdd), 0);
}

TEST(Primitives, FloatsRoundOnceAndKeepTheSignOfZero) {
  const auto on = [](Operation operation, float a, float b = 0, float c = 0) {
    return apply(operation, DType::float32, DType::float32, bits(a), bits(b), bits(c));
  };
  EXPECT_EQ(on(Operation::minimum, 0.0F, -0.0F), bits(-0.0F));
  EXPECT_EQ(on(Operation::maximum, -0.0F, 0.0F), bits(0.0F));
  EXPECT_EQ(on(Operation::round, -0.5F), bits(-0.0F));
  EXPECT_EQ(on(Operation::round, 2.5F), bits(2.0F));
  EXPECT_EQ(on(Operation::floor, -0.0F), bits(-0.0F));
  EXPECT_EQ(on(Operation::fma, 4097, 4097, -16785408.0F), bits(1.0F));
}

TEST(Primitives, CastsSaturateOrWrap) {
  using enum DType;
  const auto cast = [](DType to, DType from, Bits x) {
    return apply(Operation::cast, to, from, x);
  };
  EXPECT_EQ(cast(int32, float32, bits(0x1p31F)), 0x7FFFFFFF);
  EXPECT_EQ(cast(int32, float32, bits(-5e9F)), 0x80000000);
  EXPECT_EQ(cast(int32, float32, bits(-1.9F)), 0xFFFFFFFF);
  EXPECT_EQ(cast(int64, float32, kNan), 0);
  EXPECT_EQ(cast(uint32, float32, bits(-1.0F)), 0);
  EXPECT_EQ(cast(uint32, float32, bits(0x1.8p31F)), 0xC0000000);
  EXPECT_EQ(cast(uint64, float32, bits(kInfinity)), ~Bits{0});
  EXPECT_EQ(cast(int32, float64, std::bit_cast<Bits>(2147483646.5)), 2147483646);
  // Going through a double would round twice, and give 2^63.
  EXPECT_EQ(cast(float32, uint64, (Bits{1} << 63) + (Bits{1} << 39) + 1), bits(0x1.000002p63F));
  EXPECT_EQ(cast(float32, uint32, 0x80000081), bits(0x1.000002p31F));
  EXPECT_EQ(cast(uint64, int8, 0x80), ~Bits{0x7F});
  EXPECT_EQ(cast(int32, uint8, 0x80), 0x80);
  EXPECT_EQ(cast(int8, int64, 0x1234), 0x34);
}

/// Every half converts to its value; every midpoint between two goes to the even one, and the
/// floats on either side of it go to their own side.
void expect_exact_conversions(DType dtype, int fraction_bits, int bias) {
  const uint32_t infinity = ((2 * bias) + 1) << fraction_bits;
  const auto value = [&](uint32_t magnitude) {
    const uint32_t one = 1U << fraction_bits;
    const auto exponent = static_cast<int>(magnitude >> fraction_bits);
    return std::ldexp((magnitude % one) + (exponent > 0 ? one : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  };
  for (uint32_t half = 0; half <= 0xFFFF; ++half) {
    const uint32_t magnitude = half & 0x7FFF;
    const float sign = half == magnitude ? 1 : -1;
    const auto narrow = [&](float x) {
      return apply(Operation::cast, dtype, DType::float32, bits(sign * x));
    };
    const float exact = magnitude < infinity ? static_cast<float>(value(magnitude)) : kInfinity;
    ASSERT_EQ(apply(Operation::cast, DType::float32, dtype, half),
              magnitude > infinity ? kNan : bits(sign * exact));
    if (magnitude > infinity) continue;
    ASSERT_EQ(narrow(exact), half);
    if (magnitude == infinity) {
      ASSERT_EQ(narrow(std::numeric_limits<float>::max()), half);
      continue;
    }
    const auto middle = static_cast<float>((value(magnitude) + value(magnitude + 1)) / 2);
    ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), half);
    ASSERT_EQ(narrow(middle), half + (half % 2));
    ASSERT_EQ(narrow(std::nextafter(middle, kInfinity)), half + 1);
  }
  for (const Bits nan : {0x7F800001U, 0xFFFFFFFFU}) {
    EXPECT_EQ(apply(Operation::cast, dtype, DType::float32, nan), canonical_nan(dtype));
  }
}

TEST(Primitives, EveryFloat16Converts) { expect_exact_conversions(DType::float16, 10, 15); }
TEST(Primitives, EveryBfloat16Converts) { expect_exact_conversions(DType::bfloat16, 7, 127); }

TEST(GraphInterpreter, IgnoresAndRestoresTheCallersFlags) {
  constexpr unsigned kFlushAndRoundUp = 0x1F80 | 0x8040 | 0x4000;
  const Floats a{0x1p-140F, 1};
  const Floats b{0x1p-140F, 0x1p-30F};
  const unsigned saved = _mm_getcsr();
  _mm_setcsr(kFlushAndRoundUp);
  const Interpretation result =
      run("%0 = input float32 (2) 0\n%1 = input float32 (2) 1\n%2 = map add float32 (2) %0 "
          "%1\noutputs %2",
          a, b);
  const unsigned after = _mm_getcsr();
  _mm_setcsr(saved);
  EXPECT_EQ(after, kFlushAndRoundUp);
  EXPECT_THAT(elements_of<uint32_t>(result.outputs[0]), ElementsAre(bits(0x1p-139F), bits(1)));
}

TEST(GraphInterpreter, AGatherOutsideItsAxisFaults) {
  const std::string text =
      "%0 = input int16 (2, 3) 0\n%1 = input int64 (2, 2) 1\n%2 = gather int16 (2, 2) %0 %1 1\n"
      "outputs %2";
  const std::vector<int16_t> source{1, 2, 3, 4, 5, 6};
  const Interpretation good = run(text, source, std::vector<int64_t>{2, 0, 1, 1});
  EXPECT_FALSE(good.fault);
  EXPECT_THAT(elements_of<int16_t>(good.outputs[0]), ElementsAre(3, 1, 5, 5));
  EXPECT_TRUE(run(text, source, std::vector<int64_t>{0, 0, 3, 0}).fault);
  EXPECT_TRUE(run(text, source, std::vector<int64_t>{0, -1, 0, 0}).fault);
}

int64_t value_at(const Index& index, std::span<const int64_t> point) {
  int64_t sum = index.constant;
  for (const IndexTerm& term : index.terms) {
    const double atom =
        term.quotient ? std::floor(static_cast<double>(value_at(term.quotient->dividend, point)) /
                                   static_cast<double>(term.quotient->divisor))
                      : static_cast<double>(point[term.variable]);
    sum += term.coefficient * static_cast<int64_t>(atom);
  }
  return sum;
}

Index random_index(std::mt19937& random, int depth) {
  const auto between = [&](int least, int most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  Index index{between(-9, 30)};
  for (int32_t axis = 0; axis < 3; ++axis) {
    if (between(0, 1) == 0) index.terms.push_back({between(-5, 5), axis});
  }
  if (depth > 0 && between(0, 2) > 0) {
    index.terms.push_back({between(-3, 3), -1,
                           std::make_shared<IndexQuotient>(
                               IndexQuotient{random_index(random, depth - 1), between(1, 7)})});
  }
  return index;
}

TEST(GraphInterpreter, AViewIsItsDefinitionAtEveryElement) {
  constexpr int64_t kSource = 200;
  std::mt19937 random(6);
  for (int round = 0; round < 500; ++round) {
    Shape shape;
    for (int axis = 0; axis < 3; ++axis) shape.push_back(std::array{1, 2, 5, 23}[random() % 4]);
    const Index coordinate = random_index(random, 2);
    Index room{kSource - 1 - coordinate.constant, coordinate.terms};
    for (IndexTerm& term : room.terms) term.coefficient = -term.coefficient;
    const View view{{coordinate}, {coordinate, room, random_index(random, 1)}};
    const Graph graph{{{.kind = NodeKind::iota, .dtype = DType::int64},
                       {.kind = NodeKind::view, .dtype = DType::int64, .shape = 1}},
                      {{kSource}, shape},
                      {view},
                      {1}};
    std::vector<int64_t> expected;
    for (int64_t i = 0; i < element_count(shape); ++i) {
      const std::array point{i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
      const bool valid = std::ranges::all_of(
          view.conditions, [&](const Index& condition) { return value_at(condition, point) >= 0; });
      expected.push_back(valid ? value_at(coordinate, point) : 0);
    }
    const std::string text = to_text(graph);
    ASSERT_EQ(elements_of<int64_t>(interpret(graph, {}, {}).outputs[0]), expected) << text;
    ASSERT_EQ(elements_of<int64_t>(run(text).outputs[0]), expected) << text;
  }
}

TEST(GraphInterpreter, SharedValuesSurvivePiecewiseEvaluation) {
  constexpr uint32_t kLength = 2500;
  std::mt19937 random(7);
  for (int round = 0; round < 100; ++round) {
    std::string text = "%0 = iota uint32 (2500)\n%1 = constant uint32 (2500) 77\n";
    std::vector<std::vector<uint32_t>> values(2, std::vector<uint32_t>(kLength, 77));
    std::iota(values[0].begin(), values[0].end(), 0);
    for (size_t id = 2; id < 30; ++id) {
      const size_t a = id - 1 - (random() % std::min<size_t>(id, 3));
      const size_t b = random() % id;
      std::vector<uint32_t> value = values[a];
      if (const auto kind = random() % 8; kind == 0) {
        text += fmt::format("%{} = view uint32 (2500) %{} at [2499 - a0]\n", id, a);
        std::ranges::reverse(value);
      } else if (kind == 1) {
        text += fmt::format("%{} = scan add uint32 (2500) %{}\n", id, a);
        std::partial_sum(value.begin(), value.end(), value.begin());
      } else {
        text += fmt::format("%{} = map add uint32 (2500) %{} %{}\n", id, a, b);
        std::ranges::transform(value, values[b], value.begin(), std::plus{});
      }
      values.push_back(value);
    }
    const std::array<size_t, 4> outputs{29, random() % 30, random() % 30, 29};
    const Interpretation result =
        run(text + fmt::format("outputs %29 %{} %{} %29", outputs[1], outputs[2]));
    for (size_t i = 0; i < outputs.size(); ++i) {
      ASSERT_EQ(elements_of<uint32_t>(result.outputs[i]), values[outputs[i]]) << text;
    }
  }
}

TEST(GraphInterpreter, SumsMoreThanTwoBillionElementsWithoutStoringThem) {
  const Interpretation result =
      run("%0 = constant int8 (2147483712) 1\n%1 = map cast int64 (2147483712) %0\n"
          "%2 = reduce add int64 () %1\n%3 = view int8 () %0 at [2147483711]\noutputs %2 %3");
  EXPECT_THAT(elements_of<int64_t>(result.outputs[0]), ElementsAre(2147483712));
  EXPECT_THAT(elements_of<int8_t>(result.outputs[1]), ElementsAre(1));
}

}  // namespace
}  // namespace samebits
