// The C++ spelling of training. tests/python has its behaviour.

#include <map>
#include <string>

#include "support/every_device.h"

namespace samebits {
namespace {

using Arrays = std::vector<Array>;

TEST_P(EveryDevice, AGradientIsNestedLikeItsArgumentAndTakesAStep) {
  using Tree = std::map<std::string, std::pair<Array, Arrays>>;
  const Tree tree = {{"layer", {array({5.0F, 0.0F, 7.0F}), {array({1.0F})}}}};
  const auto loss = [](const Tree& given, float scale) {
    return prod(given.at("layer").first) + sum(given.at("layer").second[0] * scale);
  };
  const auto [value, gradients] = value_and_grad(loss)(tree, 2.0F);
  EXPECT_THAT(value, HasBitsOf({2.0F}));
  const Arrays total = distributed::Communicator::world().sum_shards(
      {{0, leaves(gradients)}, {1, leaves(gradients)}});
  const optim::Sgd sgd{.learning_rate = 0.25};
  const Tree next =
      with_leaves(tree, sgd.update(leaves(tree), total, sgd.init(leaves(tree))).parameters);
  EXPECT_THAT(next.at("layer").first, HasBitsOf({5.0F, -17.5F, 7.0F}));
  EXPECT_THAT(next.at("layer").second[0], HasBitsOf({0.0F}));
}

TEST_P(EveryDevice, TransformationsCompose) {
  const auto cube = [](const Array& x) { return x * x * x; };
  const Function curvature = [&](const Arrays& x) { return Arrays{grad(grad(cube))(x[0])}; };
  const Array x = array({1.0F, 2.0F});
  EXPECT_THAT(jit(vmap(curvature))({x})[0], HasBitsOf({6.0F, 12.0F}));
  EXPECT_THAT(jvp(vmap(curvature), {x}, {x}).tangents[0], HasBitsOf({6.0F, 12.0F}));
}

}  // namespace
}  // namespace samebits
