#include <gtest/gtest.h>

#include "check/edits.h"
#include "check/samples.h"
#include "check/trials.h"
#include "graph/text.h"
#include "tile/text.h"

namespace samebits::samples {
namespace {

using edits::find;
using edits::id_of;
using enum Opcode;

Sample two_states() { return make(recurrence(40, 6), gpu()); }

/// Three times: the input, multiplied twice by the state. Nothing in it reads a counter.
Sample powers() {
  return make(R"(%0 = input float32 (5) 0
%1 = state float32 (3, 5) %0 0
%2 = view float32 (3, 5) %0 at [a1]
%3 = state float32 (3, 2, 5) %2 1
%4 = view float32 (3, 2, 5) %1 at [a0, a2]
%5 = map multiply float32 (3, 2, 5) %3 %4
%6 = update float32 (3, 2, 5) %3 %5 %3 1
%7 = loop float32 (3, 5) %3 %6
%8 = update float32 (3, 5) %1 %7 %1 0
%9 = loop float32 (5) %1 %8
outputs %9
)",
              gpu());
}

std::vector<Sample> corpus() {
  std::vector<Sample> all = {powers()};
  for (const std::string& graph :
       {recurrence(70, 5), recurrence(3, 1), recurrence(300, 3, true), nested_loops(20)}) {
    for (const Profile& profile : {gpu(), cpu()}) {
      all.push_back(make(graph, profile));
      all.push_back(make(graph, profile, {.general = true}));
    }
    all.push_back(make(graph, webgpu()));
  }
  return all;
}

TEST(CheckLoops, AcceptsTheirKernelsAndReadsBackTheirText) {
  for (const Sample& sample : corpus()) {
    const std::string text = to_text(sample.kernel);
    EXPECT_EQ(objection(sample), "") << text;
    EXPECT_NE(text.find("carry"), std::string::npos) << text;
    EXPECT_EQ(parse_kernel(text), sample.kernel) << text;
    EXPECT_EQ(parse_graph(to_text(sample.graph)).nodes, sample.graph.nodes);
  }
}

TEST(RejectsLoop, WithAWrongInitialValue) {
  EXPECT_TRUE(fails(two_states(), "value", "(carry): an operand is not",
                    [](Kernel& k) { find(k, carry, 0).operands = find(k, carry, 1).operands; }));
  EXPECT_TRUE(fails(two_states(), "value", "points differ",
                    [](Kernel& k) { find(k, carry, 0).coordinates[0].constant = 1; }));
  // The second starts from a constant, but it must not be taken for the same in every row.
  EXPECT_TRUE(fails(two_states(), "value", "points differ",
                    [](Kernel& k) { find(k, carry, 1).coordinates[0] = {}; }));
}

TEST(RejectsLoop, WithSwappedStates) {
  EXPECT_TRUE(fails(two_states(), "value", "(update): an operand is not", [](Kernel& k) {
    std::swap(find(k, update, 0).operands[1], find(k, update, 1).operands[1]);
  }));
  EXPECT_TRUE(fails(two_states(), "value", "does not belong", [](Kernel& k) {
    std::swap(find(k, update, 0).operands[0], find(k, update, 1).operands[0]);
  }));
  EXPECT_TRUE(fails(two_states(), "value", "another state", [](Kernel& k) {
    std::swap(find(k, current, 0).operands[0], find(k, current, 1).operands[0]);
  }));
  EXPECT_TRUE(fails(two_states(), "value", "does not belong", [](Kernel& k) {
    std::swap(find(k, current, 2).operands[0], find(k, current, 3).operands[0]);
  }));
}

TEST(RejectsLoop, WithAMissingOrASurplusStep) {
  EXPECT_TRUE(fails(two_states(), "coverage", "each step",
                    [](Kernel& k) { --k.stages[0].variables[find(k, loop).variable].extent; }));
  EXPECT_TRUE(fails(two_states(), "coverage", "each step",
                    [](Kernel& k) { find(k, loop).coordinates[0].constant = 1; }));
  EXPECT_TRUE(fails(powers(), "coverage", "each step", [](Kernel& k) {
    Instruction& outer = find(k, loop);
    ++k.stages[0].variables[outer.variable].extent;
    outer.axis = kNone;
    outer.coordinates.clear();
  }));
  EXPECT_TRUE(fails(two_states(), "value", "points differ", [](Kernel& k) {
    Instruction& read = find(k, load, 1);  // Always that of the first step.
    read.coordinates[find(k, loop).axis] = {};
  }));
}

TEST(RejectsLoop, ThatReadsItsStateAtAnotherTime) {
  EXPECT_TRUE(fails(two_states(), "value", "after the step's update", [](Kernel& k) {
    Stage& stage = k.stages[0];
    const ValueId late = id_of(k, end);
    stage.instructions.push_back(find(k, current, 0));
    edits::move(stage, stage.instructions.size() - 1, late);
  }));
  EXPECT_TRUE(fails(two_states(), "value", "before its loop", [](Kernel& k) {
    edits::move(k.stages[0], id_of(k, current, 2), id_of(k, loop));
  }));
  EXPECT_TRUE(
      fails(two_states(), "form", "misplaced", [](Kernel& k) { edits::remove(k, current, 0); }));
}

TEST(RejectsLoop, WhoseUpdateIsMissingOrMisplaced) {
  EXPECT_TRUE(fails(two_states(), "value", "before its loop",
                    [](Kernel& k) { edits::remove(k, update, 0); }));
  EXPECT_TRUE(fails(two_states(), "form", "already has",
                    [](Kernel& k) { find(k, update, 1) = find(k, update, 0); }));
  EXPECT_TRUE(fails(powers(), "form", "directly in the loop", [](Kernel& k) {
    find(k, update).operands[1] = find(k, carry, 1).operands[0];
    edits::move(k.stages[0], id_of(k, update), id_of(k, end));
  }));
}

TEST(CheckLoops, EveryMutantThatItAcceptsIsRight) {
  const Tally tally = try_mutants(corpus(), 600);
  EXPECT_GT(tally.accepted, 500);
  EXPECT_GT(tally.rejected, 4000);
}

TEST(CheckLoops, SurvivesDamagedKernels) { EXPECT_GT(try_damage(corpus(), 500).rejected, 3000); }

}  // namespace
}  // namespace samebits::samples
