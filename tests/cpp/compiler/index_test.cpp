#include "algebra/index.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <isl/ctx.h>
#include <isl/set.h>

#include <array>
#include <cmath>
#include <memory>
#include <random>
#include <string>

namespace samebits::algebra {
namespace {

using Coordinates = std::array<int64_t, 3>;

int64_t evaluate(const Index& index, const Coordinates& at) {
  int64_t sum = index.constant;
  for (const IndexTerm& term : index.terms) {
    const auto quotient = [&] {
      return static_cast<int64_t>(
          std::floor(static_cast<double>(evaluate(term.quotient->dividend, at)) /
                     static_cast<double>(term.quotient->divisor)));
    };
    sum += term.coefficient * (term.quotient ? quotient() : at.at(term.variable));
  }
  return sum;
}

int64_t between(std::mt19937& random, int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random() % (most - least + 1));
}

/// An index in no particular form.
Index random_index(std::mt19937& random, int depth) {
  Index index{.constant = between(random, -9, 9)};
  for (int64_t count = between(random, 1, 3); count > 0; --count) {
    IndexTerm term{.coefficient = std::array{1, 1, 1, -1, 2, 3, 4, -4, 6, 8, 12}.at(random() % 11)};
    if (depth > 0 && random() % 2 == 0) {
      term.quotient = std::make_shared<IndexQuotient>(
          IndexQuotient{random_index(random, depth - 1), between(random, 1, 12)});
    } else {
      term.variable = static_cast<int32_t>(random() % 3);
    }
    index.terms.push_back(term);
  }
  return index;
}

TEST(Index, NormalFormsKeepTheirValuesAndLieInTheirIntervals) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is repeatable.
  const std::array same{variable(0), variable(1), variable(2)};
  for (int trial = 0; trial < 3000; ++trial) {
    const Coordinates extents{between(random, 1, 7), between(random, 1, 4), between(random, 1, 3)};
    const Index original = random_index(random, 3);
    const Index normal = substitute(original, same, extents);
    const Interval range = interval(normal, extents);
    for (int64_t flat = 0; flat < extents[0] * extents[1] * extents[2]; ++flat) {
      const Coordinates at{flat % extents[0], flat / extents[0] % extents[1],
                           flat / extents[0] / extents[1]};
      const int64_t value = evaluate(original, at);
      ASSERT_EQ(evaluate(normal, at), value) << "trial " << trial;
      ASSERT_LE(range.least, value) << "trial " << trial;
      ASSERT_GE(range.most, value) << "trial " << trial;
    }
  }
}

/// Decides Presburger formulas over boxes that are too large to walk through.
class Oracle {
 public:
  static std::string text(const Index& index) {
    std::string sum = fmt::format("({}", index.constant);
    for (const IndexTerm& term : index.terms) {
      const std::string atom =
          term.quotient
              ? fmt::format("floor({} / {})", text(term.quotient->dividend), term.quotient->divisor)
              : fmt::format("x{}", term.variable);
      sum += fmt::format(" + {} * {}", term.coefficient, atom);
    }
    return sum + ')';
  }

  [[nodiscard]] bool can_hold(const std::string& formula, const Coordinates& extents) const {
    const std::string set =
        fmt::format("{{ [x0, x1, x2] : 0 <= x0 < {} and 0 <= x1 < {} and 0 <= x2 < {} and ({}) }}",
                    extents[0], extents[1], extents[2], formula);
    isl_set* const points = isl_set_read_from_str(context_.get(), set.c_str());
    const isl_bool is_empty = isl_set_is_empty(points);
    isl_set_free(points);
    EXPECT_NE(is_empty, isl_bool_error) << set;
    return is_empty == isl_bool_false;
  }

 private:
  std::unique_ptr<isl_ctx, void (*)(isl_ctx*)> context_{isl_ctx_alloc(), isl_ctx_free};
};

TEST(Index, IslAgreesOnLargeBoxes) {
  const Oracle isl;
  std::mt19937 random(2);
  const std::array same{variable(0), variable(1), variable(2)};
  int changed = 0;
  for (int trial = 0; trial < 400; ++trial) {
    const Coordinates extents{between(random, 1, 1 << 30), between(random, 1, 5000),
                              between(random, 1, 4)};
    const Index original = random_index(random, 2);
    const Index normal = substitute(original, same, extents);
    const auto [least, most] = interval(normal, extents);
    const std::string before = Oracle::text(original);
    const std::string after = Oracle::text(normal);
    changed += before != after ? 1 : 0;
    ASSERT_FALSE(isl.can_hold(
        fmt::format("{0} != {1} or {0} < {2} or {0} > {3}", before, after, least, most), extents))
        << before << " became " << after;
    ASSERT_TRUE(isl.can_hold(fmt::format("{} != {} + 1", before, after), extents));
  }
  EXPECT_GT(changed, 200);
}

TEST(Index, ARemainderStaysBelowItsDivisor) {
  const std::array<int64_t, 1> extents{1000};
  const Index quarter = floor_divide(variable(0), 4, extents);
  const Interval range = interval(add(quarter, floor_divide(quarter, 6, extents), -6), extents);
  EXPECT_EQ(range.least, 0);
  EXPECT_EQ(range.most, 5);
}

TEST(Index, ALowDigitLeavesADivision) {
  const std::array<int64_t, 2> extents{100, 4};
  const Index result = floor_divide(add(variable(0, 4), variable(1)), 8, extents);
  EXPECT_TRUE(compare(result, floor_divide(variable(0), 2, extents)) == 0);
}

TEST(Index, FlatteningUndoesUnflattening) {
  const std::array<int64_t, 4> shape{3, 1, 5, 7};
  const std::array<int64_t, 1> extents{105};
  EXPECT_TRUE(compare(flatten(unflatten(variable(0), shape, extents), shape), variable(0)) == 0);
}

}  // namespace
}  // namespace samebits::algebra
