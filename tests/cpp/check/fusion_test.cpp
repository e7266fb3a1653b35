#include <gtest/gtest.h>

#include <algorithm>

#include "check/check.h"
#include "check/edits.h"
#include "check/precedents.h"
#include "check/samples.h"
#include "check/sum.h"
#include "fuse/fuse.h"
#include "graph/text.h"
#include "tile/text.h"

namespace samebits::samples {
namespace {

using Edit = void (*)(Graph&, Fusion&);

std::string verdict(const Graph& graph, const Fusion& fusion) {
  return rejection([&] { check_fusions(graph, {&fusion, 1}); });
}

/// Whether the graph's fusion passes, and fails with that obligation and those words once edited.
testing::AssertionResult fails(const std::string& text, const std::string& obligation,
                               const std::string& words, Edit edit) {
  Graph graph = parse_graph(text);
  Fusion fusion = fuse(graph).back();
  const std::string before = verdict(graph, fusion);
  if (!before.empty()) return testing::AssertionFailure() << "before the edit: " << before;
  edit(graph, fusion);
  const std::string after = verdict(graph, fusion);
  if (after.starts_with("check: obligation '" + obligation + "'") &&
      after.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << (after.empty() ? "accepted" : after);
}

Expression& first(Fusion& fusion, ExpressionKind kind) {
  return *std::ranges::find(fusion.nest.expressions, kind, &Expression::kind);
}

using enum ExpressionKind;

TEST(RejectsFusion, WithAnotherValue) {
  EXPECT_TRUE(fails(sum_of_two(9), "value", "not loaded",
                    [](Graph&, Fusion& f) { std::swap(f.inputs[0], f.inputs[1]); }));
  EXPECT_TRUE(fails(sum_of_two(9), "value", "node 2, expression 2",
                    [](Graph&, Fusion& f) { first(f, map).operation = Operation::add; }));
  EXPECT_TRUE(fails(reshaped(), "value", "offset",
                    [](Graph&, Fusion& f) { f.nest.quotients[0].dividend.constant.value = 1; }));
  EXPECT_TRUE(fails(reshaped(), "value", "position",
                    [](Graph&, Fusion& f) { first(f, position).formula.terms[0].id = 0; }));
  EXPECT_TRUE(fails(reshaped(), "value", "frame",
                    [](Graph&, Fusion& f) { f.nest.outputs[0].offset.constant.value = 1; }));
  // The padding would be 1 / 0.
  EXPECT_TRUE(fails(padded(9, 2), "value", "zero", [](Graph&, Fusion& f) {
    f.nest.outputs[0].expression = f.nest.expressions.back().operands[1];
  }));
  EXPECT_TRUE(fails(padded(9, 2), "value", "constant",
                    [](Graph&, Fusion& f) { first(f, constant).value.value += 1; }));
  EXPECT_TRUE(fails(folded("add", 5, 5), "value", "move with its axis", [](Graph&, Fusion& f) {
    first(f, reduce).axis = 0;
    first(f, load).formula.terms = {{{6}, AtomKind::axis, 0}};
  }));
  EXPECT_TRUE(fails(scanned(5, 5), "value", "another axis",
                    [](Graph&, Fusion& f) { first(f, scan).axis = 0; }));
  EXPECT_TRUE(fails(product(5, 5, 5), "value", "", [](Graph&, Fusion& f) {
    std::swap(first(f, dot).operands[0], first(f, dot).operands[1]);
  }));
}

TEST(RejectsFusion, InOtherArithmetic) {
  EXPECT_TRUE(fails(tensor_product(DType::float32, 5, 5, 5), "value", "",
                    [](Graph&, Fusion& f) { first(f, dot).tier = Tier::exact; }));
  EXPECT_TRUE(fails(tensor_product(DType::float32, 5, 5, 5), "value", "",
                    [](Graph&, Fusion& f) { first(f, dot).tier = Tier::fast; }));
  const std::string attended = attention(Tier::exact, DType::float32, 16, 140, 2, true);
  EXPECT_TRUE(
      fails(attended, "value", "", [](Graph&, Fusion& f) { first(f, scan).exclusive = false; }));
  EXPECT_TRUE(fails(attended, "value", "", [](Graph&, Fusion& f) {
    std::swap(first(f, decay).operands[0], first(f, decay).operands[1]);
  }));
}

/// The `occurrence`th expression of a kind.
ExpressionId nth(const Fusion& fusion, ExpressionKind kind, int occurrence) {
  ExpressionId id = 0;
  while (fusion.nest.expressions.at(id).kind != kind || occurrence-- > 0) ++id;
  return id;
}

Expression& second(Fusion& fusion, ExpressionKind kind) {
  return fusion.nest.expressions[nth(fusion, kind, 1)];
}

TEST(RejectsFusion, WithAnotherLoop) {
  const std::string text = recurrence(5, 5);
  EXPECT_TRUE(fails(text, "value", "", [](Graph&, Fusion& f) {
    second(f, state).operands[0] = first(f, state).operands[0];
  }));
  EXPECT_TRUE(fails(text, "value", "not that state", [](Graph&, Fusion& f) {
    std::swap(first(f, loop).operands[0], second(f, loop).operands[0]);
  }));
  EXPECT_TRUE(fails(text, "value", "not that state", [](Graph&, Fusion& f) {
    Expression& difference = f.nest.expressions[first(f, update).operands[1]];
    std::swap(difference.operands[0], difference.operands[1]);
  }));
  EXPECT_TRUE(fails(text, "coverage", "number of steps",
                    [](Graph&, Fusion& f) { f.nest.axes[first(f, loop).axis].extent.value -= 1; }));
  // The second state's next value would come from the first one's.
  EXPECT_TRUE(fails(text, "value", "not that state", [](Graph&, Fusion& f) {
    const Expression& sum = f.nest.expressions[second(f, update).operands[1]];
    const ExpressionId product = sum.operands[0];
    const ExpressionId difference = first(f, update).operands[1];
    f.nest.expressions[std::max(product, difference)].operands[0] = std::min(product, difference);
  }));
}

TEST(RejectsFusion, WhoseStateLeavesItsLoop) {
  const std::string text = recurrence(5, 5);
  EXPECT_TRUE(fails(text, "form", "does not span",
                    [](Graph&, Fusion& f) { f.nest.outputs[0].expression = nth(f, state, 0); }));
  EXPECT_TRUE(fails(text, "form", "its own loop",
                    [](Graph&, Fusion& f) { second(f, state).operands[0] = nth(f, state, 0); }));
  EXPECT_TRUE(fails(text, "form", "last update",
                    [](Graph&, Fusion& f) { first(f, loop).operands[1] = nth(f, update, 0); }));
  // Element i of the state would need element 4 - i.
  const Graph mirrored = parse_graph(
      "%0 = input float32 (5) 0\n%1 = state float32 (3, 5) %0 0\n"
      "%2 = view float32 (3, 5) %1 at [a0, -a1 + 4]\n%3 = update float32 (3, 5) %1 %2 %1 0\n"
      "%4 = loop float32 (5) %1 %3\noutputs %4\n");
  EXPECT_NE(verdict(mirrored, fuse(mirrored).back()).find("another element"), std::string::npos);
}

TEST(RejectsFusion, ThatMayReachOutside) {
  EXPECT_TRUE(fails(padded(9, 2), "bounds", "guard",
                    [](Graph&, Fusion& f) { first(f, load).guard.pop_back(); }));
  EXPECT_TRUE(fails(padded(9, 2), "bounds", "outside its source", [](Graph& g, Fusion& f) {
    g.views[0].conditions[1].constant += 1;
    f = fuse(g).back();
  }));
  EXPECT_TRUE(fails(gathered(9, 4), "bounds", "gather's bound",
                    [](Graph&, Fusion& f) { first(f, bound).value.value += 1; }));
  EXPECT_TRUE(fails(gathered(9, 4), "bounds", "no bound",
                    [](Graph&, Fusion& f) { f.nest.expressions.back().operands[0] = 0; }));
  EXPECT_TRUE(fails(gathered(9, 4, false), "bounds", "no fault", [](Graph&, Fusion& f) {
    f.nest.outputs[0].expression = f.nest.expressions.back().operands[1];
  }));
  EXPECT_TRUE(fails(sum_of_two(9), "bounds", "no node", [](Graph&, Fusion& f) {
    f.nest.expressions.push_back(first(f, load));
    f.nest.expressions.back().formula.constant.value = 1;
  }));
  EXPECT_TRUE(fails(sum_of_two(9), "bounds", "frame",
                    [](Graph&, Fusion& f) { f.nest.axes[0].extent.value += 1; }));
}

TEST(RejectsFusion, ThatMissesElements) {
  EXPECT_TRUE(fails(sum_of_two(9), "coverage", "each element",
                    [](Graph&, Fusion& f) { f.nest.axes[0].extent.value -= 1; }));
  EXPECT_TRUE(fails(transposed(5, 5), "coverage", "each element",
                    [](Graph&, Fusion& f) { f.frames[0][1] = f.frames[0][0]; }));
  EXPECT_TRUE(fails(sum_of_two(9), "coverage", "each element", [](Graph&, Fusion& f) {
    f.nest.axes.push_back({{2}});
    f.nest.outputs[0].axes = 3;
  }));
  EXPECT_TRUE(fails(folded("add", 3, 9), "coverage", "extent",
                    [](Graph&, Fusion& f) { f.nest.axes[1].extent.value -= 1; }));
}

TEST(RejectsFusion, WhoseIndicesDoNotFit) {
  EXPECT_TRUE(fails(transposed(1 << 16, (1 << 15) + 1), "overflow", "32 bits",
                    [](Graph&, Fusion& f) { f.nest.wide = false; }));
  EXPECT_TRUE(fails(reshaped(), "overflow", "negative", [](Graph&, Fusion& f) {
    f.nest.quotients[0].dividend.constant.value -= 10;
    first(f, load).formula.constant.value += 61;
  }));
}

std::vector<std::string> graphs() {
  return {sum_of_two(9),
          transposed(5, 5),
          padded(9, 2),
          reshaped(),
          gathered(9, 4),
          gathered(9, 4, false),
          folded("add", 5, 5),
          normalized(5, 5),
          scanned(5, 5),
          scanned(5, 6, true),
          product(5, 5, 5),
          product(1, 1, 3),
          recurrence(5, 5),
          recurrence(3, 1, true),
          nested_loops(5),
          tensor_product(DType::bfloat16, 3, 20, 3),
          attention(Tier::exact, DType::float32, 16, 140, 2, true)};
}

TEST(CheckFusion, EveryMutantThatItAcceptsIsRight) {
  std::mt19937 random(4);
  int accepted = 0;
  int rejected = 0;
  for (const std::string& graph : graphs()) {
    const Sample sample = make(graph, cpu());
    ASSERT_EQ(verdict(sample.graph, sample.fusion), "") << graph;
    const Judge judge(sample);
    for (int trial = 0; trial < 1000; ++trial) {
      Fusion mutant = sample.fusion;
      for (int count = trial % 3; count >= 0; --count) edits::mutate(mutant.nest, random);
      if (mutant.nest == sample.fusion.nest) continue;
      if (!verdict(sample.graph, mutant).empty()) {
        ++rejected;
        continue;
      }
      ++accepted;
      ASSERT_EQ(judge.complaint(schedule(mutant.nest, cpu(), {.plain = true})), "")
          << to_text(mutant.nest);
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_GT(rejected, 5000);
}

TEST(CheckFusion, SurvivesDamagedNests) {
  std::mt19937 random(5);
  int rejected = 0;
  for (const std::string& graph : graphs()) {
    const Sample sample = make(graph, cpu());
    for (int trial = 0; trial < 1000; ++trial) {
      Fusion damaged = sample.fusion;
      edits::damage(damaged.nest, random);
      rejected += verdict(sample.graph, damaged).empty() ? 0 : 1;
    }
  }
  EXPECT_GT(rejected, 6000);
  EXPECT_NE(verdict({}, {}), "");
}

/// Adds a copy of all the nodes, and gives the same fusion of those.
Fusion repeat(Graph& graph, Fusion fusion) {
  const auto count = static_cast<NodeId>(graph.nodes.size());
  for (NodeId id = 0; id < count; ++id) {
    Node node = graph.nodes[id];
    for (int position = operand_count(node); position-- > 0;) node.operands.at(position) += count;
    graph.nodes.push_back(node);
  }
  for (NodeId& node : fusion.inputs) node += count;
  for (NodeId& node : fusion.outputs) node += count;
  return fusion;
}

constexpr const char* kScaled =
    "%0 = input float32 (5) 0\n%1 = scalar float32 (5) 0\n%2 = scalar float32 (5) 1\n"
    "%3 = map multiply float32 (5) %0 %1\n%4 = map add float32 (5) %3 %2\noutputs %4\n";

TEST(Precedents, CoverTheSameWorkOnOtherNodesAndScalars) {
  Graph graph = parse_graph(kScaled);
  const Fusion shown = fuse(graph).back();
  Fusion again = repeat(graph, shown);
  std::swap(graph.nodes[6].payload, graph.nodes[7].payload);
  checker::Precedents precedents(graph);
  EXPECT_FALSE(precedents.cover(shown));
  precedents.add(shown, {.followed = {1, 2, 3, 4},
                         .scalars = {{1 + shown.scalars[0], 0}, {1 + shown.scalars[1], 1}}});
  EXPECT_FALSE(precedents.cover(again));
  std::swap(again.scalars[0], again.scalars[1]);
  EXPECT_TRUE(precedents.cover(again));
}

/// Changes one thing in the second half of the nodes, or in their fusion.
void spoil_repeat(Graph& graph, Fusion& fusion, std::mt19937& random) {
  const auto any_of = [&](auto& list) -> auto& { return list.at(random() % list.size()); };
  const size_t half = graph.nodes.size() / 2;
  const auto other_id = static_cast<NodeId>(half + (random() % half));
  const Node other = graph.nodes[other_id];
  Node& node = graph.nodes[half + (random() % half)];
  switch (random() % 12) {
    case 0: node.kind = other.kind; break;
    case 1: node.dtype = DType::int32; break;
    case 2: node.tier = node.tier == Tier::exact ? Tier::fast : Tier::exact; break;
    case 3: node.operation = Operation::maximum; break;
    case 4: node.shape = other.shape; break;
    case 5: any_of(node.operands) = other_id; break;
    case 6: node.payload ^= uint64_t{1} << (random() % 3); break;
    case 7: any_of(fusion.inputs) = other_id; break;
    case 8: any_of(fusion.outputs) = other_id; break;
    case 9: std::ranges::reverse(fusion.scalars); break;
    case 10: std::ranges::reverse(any_of(fusion.frames)); break;
    default: edits::mutate(fusion.nest, random);
  }
}

TEST(CheckFusion, JudgesARepeatAsItWouldAlone) {
  std::mt19937 random(6);
  int rejected = 0;
  std::vector<std::string> texts = graphs();
  texts.emplace_back(kScaled);
  for (const std::string& text : texts) {
    Graph doubled = parse_graph(text);
    const Fusion shown = fuse(doubled).back();
    const Fusion again = repeat(doubled, shown);
    for (int trial = 0; trial < 400; ++trial) {
      Graph graph = doubled;
      std::vector<Fusion> both = {shown, again};
      spoil_repeat(graph, both[1], random);
      const std::string alone = verdict(graph, both[1]);
      ASSERT_EQ(rejection([&] { check_fusions(graph, both); }), alone) << text << trial;
      rejected += alone.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(rejected, 2000);
}

Index random_index(std::mt19937& random, int depth) {
  const auto between = [&](int least, int most) {
    return least + static_cast<int>(random() % (most - least + 1));
  };
  Index index{.constant = between(-9, 9)};
  for (int count = between(1, 3); count > 0; --count) {
    IndexTerm term{.coefficient = between(0, 1) == 0 ? 1 : between(-8, 8)};
    if (depth > 0 && between(0, 1) == 0) {
      term.quotient = std::make_shared<IndexQuotient>(
          IndexQuotient{random_index(random, depth - 1), between(1, 8)});
    } else {
      term.variable = between(0, 1);
    }
    index.terms.push_back(term);
  }
  return index;
}

int64_t rounded_down(int64_t dividend, int64_t divisor) {
  return (dividend - (((dividend % divisor) + divisor) % divisor)) / divisor;
}

int64_t value_at(const Index& index, std::span<const int64_t> point) {
  int64_t value = index.constant;
  for (const auto& [coefficient, variable, quotient] : index.terms) {
    value += coefficient *
             (quotient ? rounded_down(value_at(quotient->dividend, point), quotient->divisor)
                       : point[variable]);
  }
  return value;
}

int64_t value_at(const checker::Atoms& atoms, const checker::Sum& sum,
                 std::span<const int64_t> point) {
  int64_t value = sum.constant;
  for (const auto [id, coefficient] : sum.terms) {
    const checker::Atom& atom = atoms[id];
    value += coefficient * (atom.divisor == 0 ? point[id]
                                              : rounded_down(value_at(atoms, atom.dividend, point),
                                                             atom.divisor));
  }
  return value;
}

TEST(NormalForm, KeepsEveryValueAndBoundsIt) {
  std::mt19937 random(6);
  for (int trial = 0; trial < 5000; ++trial) {
    const std::array<int64_t, 2> last = {static_cast<int64_t>(random() % 4),
                                         static_cast<int64_t>(random() % 12)};
    checker::Atoms atoms;
    const std::array variables = {atoms.variable({0, last[0]}), atoms.variable({0, last[1]})};
    const Index index = random_index(random, 3);
    const checker::Sum sum = atoms.evaluate(index, variables, trial % 4 != 0);
    const checker::Range range = atoms.range(sum);
    for (std::array<int64_t, 2> point{}; point[0] <= last[0]; ++point[0]) {
      for (point[1] = 0; point[1] <= last[1]; ++point[1]) {
        const int64_t value = value_at(index, point);
        ASSERT_EQ(value_at(atoms, sum, point), value) << "trial " << trial;
        ASSERT_TRUE(range.least <= value && value <= range.most) << "trial " << trial;
        ASSERT_FALSE(atoms.is_never_negative(add(sum, {value + 1}, -1))) << "trial " << trial;
      }
    }
  }
}

}  // namespace
}  // namespace samebits::samples
