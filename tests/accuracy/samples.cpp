#include "samples.h"

#include <samebits/nn.h>

#include <cstdio>
#include <mutex>
#include <numbers>
#include <random>
#include <string_view>
#include <tuple>

#include "base/parallel.h"
#include "support/accuracy.h"

namespace samebits {
namespace {

constexpr uint64_t kBatch = 4096;

struct Number {
  explicit Number(double x = 0) {
    mpfr_init2(value, 100);
    mpfr_set_d(value, x, MPFR_RNDN);
  }
  ~Number() { mpfr_clear(value); }
  Number(const Number&) = delete;
  Number& operator=(const Number&) = delete;

  mpfr_t value;
};

void exact_logaddexp(mpfr_ptr y, mpfr_srcptr a, mpfr_srcptr b) {
  if (mpfr_less_p(a, b) != 0) std::swap(a, b);
  if (mpfr_inf_p(a) != 0 && mpfr_nan_p(b) == 0) {
    mpfr_set(y, a, MPFR_RNDN);
    return;
  }
  mpfr_sub(y, b, a, MPFR_RNDN);
  mpfr_exp(y, y, MPFR_RNDN);
  mpfr_log1p(y, y, MPFR_RNDN);
  mpfr_add(y, y, a, MPFR_RNDN);
}

/// `1 / (1 + exp(-x))`.
void logistic(mpfr_ptr y, mpfr_srcptr x) {
  mpfr_neg(y, x, MPFR_RNDN);
  mpfr_exp(y, y, MPFR_RNDN);
  mpfr_add_ui(y, y, 1, MPFR_RNDN);
  mpfr_ui_div(y, 1, y, MPFR_RNDN);
}

void exact_gelu(mpfr_ptr y, mpfr_srcptr x, mpfr_srcptr /*unused*/) {
  Number factor(0.5);
  mpfr_sqrt(factor.value, factor.value, MPFR_RNDN);
  mpfr_mul(y, x, factor.value, MPFR_RNDN);
  mpfr_erf(y, y, MPFR_RNDN);
  mpfr_add_ui(y, y, 1, MPFR_RNDN);
  mpfr_mul(y, y, x, MPFR_RNDN);
  mpfr_div_ui(y, y, 2, MPFR_RNDN);
}

void exact_gelu_tanh(mpfr_ptr y, mpfr_srcptr x, mpfr_srcptr /*unused*/) {
  Number slope;
  mpfr_const_pi(slope.value, MPFR_RNDN);
  mpfr_ui_div(slope.value, 8, slope.value, MPFR_RNDN);
  mpfr_sqrt(slope.value, slope.value, MPFR_RNDN);
  mpfr_pow_ui(y, x, 3, MPFR_RNDN);
  mpfr_mul_ui(y, y, 44715, MPFR_RNDN);
  mpfr_div_ui(y, y, 1000000, MPFR_RNDN);
  mpfr_add(y, y, x, MPFR_RNDN);
  mpfr_mul(y, y, slope.value, MPFR_RNDN);
  logistic(y, y);
  mpfr_mul(y, y, x, MPFR_RNDN);
}

Sampled unary(const char* name, Array (*ours)(const Array&),
              int (*exact)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), double bound = 2) {
  return {name, DType::float64, [ours](const Array& x, const Array&) { return ours(x); },
          [exact](mpfr_ptr y, mpfr_srcptr x, mpfr_srcptr) { exact(y, x, MPFR_RNDN); }, bound};
}

Sampled binary(const char* name, DType dtype, Array (*ours)(const Operand&, const Operand&),
               int (*exact)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t)) {
  return {name, dtype, ours,
          [exact](mpfr_ptr y, mpfr_srcptr a, mpfr_srcptr b) { exact(y, a, b, MPFR_RNDN); }, 2};
}

template <typename Real>
class Arguments {
 public:
  /// Batch 0 starts with every pair of special values.
  Arguments(std::string_view name, uint64_t batch) : random_(batch) {
    for (const Real x : batch == 0 ? special_values() : std::vector<Real>()) {
      for (const Real y : special_values()) add(x, y);
    }
    while (first.size() < kBatch) {
      const Real x = any();
      if (below(2) == 0) {
        add(x, any());
      } else if (name == "pow") {  // Results from underflow to overflow.
        add(std::abs(x), unit() * 1.1 * Limits::max_exponent / std::log2(std::abs(x)));
      } else {
        add(x, x * std::ldexp(unit(), below(4)));
      }
    }
  }

  std::vector<Real> first;
  std::vector<Real> second;

 private:
  using Limits = std::numeric_limits<Real>;

  static std::vector<Real> special_values() {
    // The last is the float64 that comes closest to a multiple of pi/2.
    const std::vector<double> sizes = {0,
                                       0.5,
                                       1,
                                       2,
                                       2.5,
                                       3,
                                       1000,
                                       710.4,
                                       745.1,
                                       0x1p53,
                                       Limits::denorm_min(),
                                       Limits::min(),
                                       Limits::max(),
                                       Limits::infinity(),
                                       Limits::quiet_NaN(),
                                       1 - (Limits::epsilon() / 2),
                                       1 + Limits::epsilon(),
                                       0x1.6ac5b262ca1ffp849};
    std::vector<Real> values;
    for (const double size : sizes) {
      values.insert(values.end(), {static_cast<Real>(size), static_cast<Real>(-size)});
    }
    return values;
  }

  void add(Real x, double y) {
    first.push_back(x);
    second.push_back(static_cast<Real>(y));
  }
  int below(int count) { return static_cast<int>(random_() % count); }
  double unit() { return static_cast<double>(static_cast<int64_t>(random_())) * 0x1p-63; }

  /// Of any size, or of those at which functions bend, or near 1, or near a multiple of pi/2.
  Real any() {
    constexpr int kLeast = Limits::min_exponent - Limits::digits;
    const double x = unit();
    switch (below(8)) {
      case 0:
      case 1: return std::ldexp(x, kLeast + below(Limits::max_exponent - kLeast + 1));
      case 2: return std::ldexp(x, -below(Limits::digits + 4));
      case 3: return std::copysign(1 + std::ldexp(x, -below(Limits::digits)), unit());
      case 4: return std::round(std::ldexp(x, below(40))) * (std::numbers::pi / 2);
      case 5: return std::ldexp(x, below(11));
      default: return 2 * x;
    }
  }

  std::mt19937_64 random_;
};

template <typename Real>
double error_of(const Sampled& function, Real x, Real y, Real got) {
  Number result;
  function.exact(result.value, Number(x).value, Number(y).value);
  const long double exact = mpfr_get_ld(result.value, MPFR_RNDN);
  if (function.scale == nullptr || !std::isfinite(exact) || !std::isfinite(got)) {
    return ulp_error(got, exact);
  }
  const long double size = std::max<long double>(std::abs(exact), std::abs(function.scale(x, y)));
  return static_cast<double>(std::abs(got - exact) / ulp_of<Real>(size));
}

/// The error, and the arguments.
using Worst = std::tuple<double, double, double>;

template <typename Real>
Worst worst_of(const Sampled& function, uint64_t batch) {
  const Arguments<Real> arguments(function.name, batch);
  const Array result = function.ours(asarray(arguments.first), asarray(arguments.second));
  const std::vector<Real> got = result.to_vector<Real>();
  Worst worst;
  for (size_t i = 0; i < got.size(); ++i) {
    const Real x = arguments.first[i];
    const Real y = arguments.second[i];
    const double error = error_of(function, x, y, got[i]);
    if (error > std::get<0>(worst)) worst = {error, x, y};
  }
  return worst;
}

}  // namespace

std::vector<Sampled> sampled_functions() {
  using enum DType;
  const auto argument = [](double x, double) { return x; };
  std::vector<Sampled> all = {
      unary("exp", exp, mpfr_exp, 1),
      unary("log", log, mpfr_log, 1),
      unary("sin", sin, mpfr_sin),
      unary("cos", cos, mpfr_cos),
      unary("tanh", tanh, mpfr_tanh),
      unary("erf", erf, mpfr_erf),
      unary("expm1", expm1, mpfr_expm1),
      unary("log1p", log1p, mpfr_log1p),
      unary("log2", log2, mpfr_log2),
      unary("log10", log10, mpfr_log10),
      unary("tan", tan, mpfr_tan),
      unary("asin", asin, mpfr_asin),
      unary("acos", acos, mpfr_acos),
      unary("atan", atan, mpfr_atan),
      unary("sinh", sinh, mpfr_sinh),
      unary("cosh", cosh, mpfr_cosh),
      unary("asinh", asinh, mpfr_asinh),
      unary("acosh", acosh, mpfr_acosh),
      unary("atanh", atanh, mpfr_atanh),
      {"sigmoid", float64, [](const Array& x, const Array&) { return nn::sigmoid(x); },
       [](mpfr_ptr y, mpfr_srcptr x, mpfr_srcptr) { logistic(y, x); }, 3},
      {"silu", float64, [](const Array& x, const Array&) { return nn::silu(x); },
       [](mpfr_ptr y, mpfr_srcptr x, mpfr_srcptr) {
         logistic(y, x);
         mpfr_mul(y, y, x, MPFR_RNDN);
       },
       3, argument},
      {"gelu", float64, [](const Array& x, const Array&) { return nn::gelu(x); }, exact_gelu, 3,
       argument},
      {"gelu_tanh", float64, [](const Array& x, const Array&) { return nn::gelu(x, "tanh"); },
       exact_gelu_tanh, 3, argument},
  };
  for (const DType dtype : {float32, float64}) {
    all.push_back(binary("pow", dtype, pow, mpfr_pow));
    all.push_back(binary("atan2", dtype, atan2, mpfr_atan2));
    all.push_back(binary("hypot", dtype, hypot, mpfr_hypot));
    all.push_back({"logaddexp", dtype, logaddexp, exact_logaddexp, 2,
                   [](double a, double b) { return std::max(a, b); }});
  }
  return all;
}

bool keeps_bound_on_samples(const Sampled& function, uint64_t count) {
  std::mutex mutex;
  Worst worst;
  in_parallel((count / kBatch) + 1, [&](size_t batch) {
    const Worst own = function.dtype == DType::float32 ? worst_of<float>(function, batch)
                                                       : worst_of<double>(function, batch);
    const std::scoped_lock lock(mutex);
    if (std::get<0>(own) > std::get<0>(worst)) worst = own;
  });
  const auto [error, x, y] = worst;
  std::printf("%-11s %s %.4f ULP at %a, %a, of %g allowed\n", function.name,
              std::string(name_of(function.dtype)).c_str(), error, x, y, function.bound);
  std::fflush(stdout);
  return error <= function.bound;
}

}  // namespace samebits
