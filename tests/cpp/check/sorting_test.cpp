#include <gtest/gtest.h>

#include "check/check.h"
#include "check/edits.h"
#include "check/samples.h"
#include "check/trials.h"
#include "tile/text.h"

namespace samebits::samples {
namespace {

using edits::find;
using edits::id_of;
using enum Opcode;

Sample network() { return make(sorted(5, 8), gpu()); }
Sample counted() { return make(scattered(40, 8), gpu()); }

std::vector<Sample> corpus() {
  std::vector<Sample> all;
  for (const std::string& graph : {sorted(5, 8), sorted(1, 512), scattered(40, 8)}) {
    for (const Profile& profile : {gpu(), cpu(), webgpu(8)}) all.push_back(make(graph, profile));
  }
  all.push_back(make(scattered(30, 1), gpu(), {.general = true}));
  all.push_back(make(sorted(5, 8), webgpu(), {.general = true}));
  return all;
}

/// The expression that the loop's one update takes as the next value.
Expression& next_value(Kernel& kernel) {
  std::vector<Expression>& expressions = kernel.nest.expressions;
  return expressions[expressions[find(kernel, update).expression].operands[1]];
}

/// Changes an operand of a map, in the Nest and in its instruction alike, so that the kernel still
/// computes each step that it takes.
void replace_operand(Kernel& kernel, const Expression& map, int position, ValueId value) {
  const auto id = static_cast<ExpressionId>(&map - kernel.nest.expressions.data());
  std::vector<Instruction>& instructions = kernel.stages[0].instructions;
  kernel.nest.expressions[id].operands.at(position) = instructions[value].expression;
  std::ranges::find(instructions, id, &Instruction::expression)->operands.at(position) = value;
}

TEST(CheckSorting, AcceptsItsKernelsAndReadsBackTheirText) {
  EXPECT_EQ(network().kernel.name, "network");
  Kernel sums = counted().kernel;
  EXPECT_NE(find(sums, loop).operands[0], kNone);
  for (const Sample& sample : corpus()) {
    const std::string text = to_text(sample.kernel);
    EXPECT_EQ(rejection([&] { check_fusions(sample.graph, {&sample.fusion, 1}); }), "") << text;
    EXPECT_EQ(objection(sample), "") << text;
    EXPECT_EQ(parse_kernel(text), sample.kernel) << text;
  }
}

TEST(RejectsNetwork, ThatExchangesWithTheWrongPartner) {
  EXPECT_TRUE(
      fails(network(), "value", "another axis", [](Kernel& k) { find(k, reduce).variable += 1; }));
}

TEST(RejectsNetwork, ThatLeavesOutAnExchange) {
  EXPECT_TRUE(fails(network(), "coverage", "", [](Kernel& k) { edits::remove(k, reduce); }));
}

TEST(RejectsCountedLoop, WithAnotherCount) {
  EXPECT_TRUE(fails(counted(), "form", "not an int64",
                    [](Kernel& k) { find(k, loop).operands[0] = id_of(k, load); }));
  EXPECT_TRUE(fails(make(nested_loops(20), gpu()), "coverage", "may skip steps",
                    [](Kernel& k) { find(k, loop).operands[0] = id_of(k, load); }));
}

TEST(RejectsCountedLoop, WhoseLaterStepsChangeTheState) {
  EXPECT_TRUE(fails(counted(), "coverage", "may skip steps", [](Kernel& k) {
    const ValueId sum = k.stages[0].instructions[find(k, update).operands[1]].operands[1];
    replace_operand(k, next_value(k), 2, sum);
  }));
  EXPECT_TRUE(fails(counted(), "coverage", "may skip steps", [](Kernel& k) {
    replace_operand(k, k.nest.expressions[next_value(k).operands[0]], 0, find(k, loop).operands[0]);
  }));
  EXPECT_TRUE(fails(counted(), "coverage", "may skip steps", [](Kernel& k) {
    k.nest.expressions[find(k, position).expression].formula.constant.value = -1;
  }));
}

TEST(RejectsCountedLoop, ThatThreadsMustLeaveTogether) {
  EXPECT_TRUE(fails(counted(), "coverage", "cut its loop short", [](Kernel& k) {
    Stage& stage = k.stages[0];
    const ValueId last = id_of(k, end);
    stage.instructions.push_back({.opcode = barrier});
    edits::move(stage, stage.instructions.size() - 1, last);
  }));
}

TEST(CheckSorting, EveryMutantThatItAcceptsIsRight) {
  const Tally tally = try_mutants(corpus(), 400);
  EXPECT_GT(tally.accepted, 100);
  EXPECT_GT(tally.rejected, 1500);
}

TEST(CheckSorting, SurvivesDamagedKernels) { EXPECT_GT(try_damage(corpus(), 200).rejected, 500); }

}  // namespace
}  // namespace samebits::samples
