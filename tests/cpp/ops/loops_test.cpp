// The C++ spelling of build and fold. tests/python/test_loops.py has their behaviour.

#include "support/every_device.h"

namespace samebits {
namespace {

TEST_P(EveryDevice, AFormulaTakesItsIndicesOneByOneOrTogether) {
  const Array x = array({1.0F, 2.0F, 3.0F});
  const auto shifted = [&](const Array& i) { return where(i + 1 < 3, get_item(x, {i + 1}), 0); };
  EXPECT_THAT(build({3}, shifted), HasBitsOf({2.0F, 3.0F, 0.0F}));
  EXPECT_THAT(build({2, 2}, [](const Array& i, const Array& j) { return (10 * i) + j; }),
              HasBitsOf<int64_t>({0, 1, 10, 11}));
  EXPECT_THAT(build({}, [] { return 1.5; }), HasBitsOf({1.5F}));

  const std::vector<Array> pair =
      build({1, 2}, [](const std::vector<Array>& index) { return Tuple{index[1], true}; });
  EXPECT_THAT(pair[0], HasBitsOf<int64_t>({0, 1}));
  EXPECT_THAT(pair[1], HasBitsOf({true, true}));
  EXPECT_THROW(build({2, 2}, shifted), Error);
}

TEST_P(EveryDevice, AFoldCarriesOneValueOrSeveral) {
  const Array digits = array<uint32_t>({1, 2, 3});
  const auto append = [&](const Array& k, const Array& number) {
    return (number * 10) + get_item(digits, {k});
  };
  EXPECT_THAT(fold(3, 0, append), HasBitsOf({123U}));

  const std::vector<Array> fibonacci =
      fold(10, {0, 1}, [](const Array&, const std::vector<Array>& pair) -> Tuple {
        return {pair[1], pair[0] + pair[1]};
      });
  EXPECT_THAT(fibonacci[0], HasBitsOf<int64_t>({55}));
  EXPECT_THAT(fibonacci[1], HasBitsOf<int64_t>({89}));
}

}  // namespace
}  // namespace samebits
