// The elementary functions and the remainder, against the C library in double precision.

#include "support/accuracy.h"

#include <bit>
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <random>

#include "support/every_device.h"

namespace samebits {
namespace {

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

std::vector<float> special_values() {
  std::vector<float> values;
  // The last is the float32 that comes closest to a multiple of pi/2.
  for (const float value : {0.0F,
                            0x1p-149F,
                            0x1p-126F,
                            0.5F,
                            0.75F,
                            1.0F,
                            2.0F,
                            2.5F,
                            3.0F,
                            4.0F,
                            88.72283F,
                            88.72284F,
                            103.97F,
                            0x1p24F,
                            0x1.fffffep23F,
                            0x1.fffffep127F,
                            kInf,
                            kNaN,
                            std::numbers::pi_v<float>,
                            0x1.f37c8ap95F}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

/// Special values, then any bit patterns, then values of the sizes at which the functions bend.
std::vector<float> arguments(size_t count) {
  std::mt19937 generator(1);
  std::vector<float> values = special_values();
  while (values.size() < count) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(generator())));
    const auto unit = static_cast<float>(static_cast<int32_t>(generator())) * 0x1p-31F;
    values.push_back(std::ldexp(unit, static_cast<int>(generator() % 8)));
  }
  return values;
}

TEST_P(EveryDevice, ElementaryFunctionsKeepTheirBounds) {
  const std::vector<float> x = arguments(is_hardware() ? 200000 : 4000);
  for (const Elementary& function : kElementary) {
    const std::vector<float> y = function.ours(asarray(x)).to_vector<float>();
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_LE(ulp_error(y[i], function.exact(x[i])), function.bound)
          << function.name << "(" << std::hexfloat << x[i] << ") = " << y[i];
    }
  }
}

void expect_powers(const std::vector<float>& x, const std::vector<float>& y, const Array& powers) {
  const std::vector<float> got = powers.to_vector<float>();
  for (size_t i = 0; i < x.size(); ++i) {
    // Converting quiets a signalling NaN, for which the C library has a rule of its own.
    const double exact = std::pow(std::isnan(x[i]) ? double{kNaN} : x[i], double{y[i]});
    ASSERT_LE(ulp_error(got[i], exact), 2)
        << "pow(" << std::hexfloat << x[i] << ", " << y[i] << ") = " << got[i];
  }
}

TEST_P(EveryDevice, PowKeepsItsBound) {
  std::vector<float> x;
  std::vector<float> y;
  for (const float base : special_values()) {
    for (const float exponent : special_values()) {
      x.push_back(base);
      y.push_back(exponent);
    }
  }
  // Exponents that spread the results from underflow to overflow.
  std::mt19937 generator(2);
  for (const float base : arguments(is_hardware() ? 200000 : 4000)) {
    x.push_back(std::abs(base));
    y.push_back(static_cast<float>(((generator() * 0x1p-32 * 290) - 155) / std::log2(x.back())));
  }
  expect_powers(x, y, pow(asarray(x), asarray(y)));
}

TEST_P(EveryDevice, SmallPowersKeepTheSameBound) {
  const std::vector<float> x = arguments(4000);
  for (int exponent = -2; exponent <= 5; ++exponent) {
    expect_powers(x, std::vector(x.size(), static_cast<float>(exponent)),
                  pow(asarray(x), exponent));
  }
}

template <typename Real, typename Unsigned>
void expect_exact_remainders(size_t count) {
  std::mt19937_64 generator(3);
  // Shifts make subnormals and clearing low bits makes short significands.
  const auto any_positive = [&] {
    Unsigned bits = static_cast<Unsigned>(generator()) >> 1;
    if (generator() % 4 == 0) bits >>= generator() % (8 * sizeof(Real));
    if (generator() % 4 == 0) bits &= ~Unsigned{0} << (generator() % (8 * sizeof(Real)));
    return std::bit_cast<Real>(bits);
  };
  std::vector<Real> a;
  std::vector<Real> b;
  std::vector<Real> expected;
  for (size_t i = 0; i < count; ++i) {
    a.push_back(any_positive());
    b.push_back(any_positive());
    const Real rest = std::fmod(a.back(), b.back());
    expected.push_back(std::isnan(rest) ? kNaN : rest);
  }
  EXPECT_THAT(asarray(a) % asarray(b), HasBitsOf(expected));
}

TEST_P(EveryDevice, RemaindersAreExactForAnyRatio) {
  const size_t count = is_hardware() ? 200000 : 2000;
  expect_exact_remainders<float, uint32_t>(count);
  expect_exact_remainders<double, uint64_t>(count);
}

TEST_P(EveryDevice, StdComplexIsAScalarAndAnElement) {
  using Number = std::complex<float>;
  const Array z = asarray(std::vector<Number>{{1, 2}, {3, -4}}) * Number(0, 2);
  EXPECT_EQ(z.to_vector<Number>(), (std::vector<Number>{{-4, 2}, {8, 6}}));
  EXPECT_EQ(sum(z).item<Number>(), Number(4, 8));
}

TEST_P(EveryDevice, ScalarsRoundAsArraysDo) {
  std::mt19937_64 generator(4);
  std::vector<double> values = {65519.99, 65520, 0x1p-25, 0x1p-134, 0x1p-150, 0x1.ffp127, -0.0};
  while (values.size() < 32) {
    values.push_back(std::ldexp(static_cast<int64_t>(generator()), -40 - (generator() % 180)));
  }
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::int16}) {
    std::vector<Array> scalars;
    scalars.reserve(values.size());
    for (const double value : values) scalars.push_back(full({}, value, dtype));
    EXPECT_THAT(stack(scalars), HasElementsOf(astype(asarray(values), dtype)));
  }
}

}  // namespace
}  // namespace samebits
