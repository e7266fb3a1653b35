#include <gtest/gtest.h>

#include <set>

#include "check/check.h"
#include "check/edits.h"
#include "check/samples.h"
#include "check/trials.h"
#include "tile/text.h"

namespace samebits::samples {
namespace {

using edits::find;
using edits::id_of;
using edits::remove;
using enum Opcode;

Sample vectors() { return make(sum_of_two(1000), gpu()); }
Sample looped_map() { return make(sum_of_two(1000), cpu()); }
Sample row_sums() { return make(folded("add", 3, 3000), gpu()); }
Sample split_sum() { return make(folded("add", 1, 20000), gpu()); }
Sample cluster_rows() { return make(normalized(1, 20000), gpu()); }
Sample looped_scan() { return make(scanned(1, 17000), gpu()); }
Sample one_pass_scan() { return make(scanned(1, 40000), gpu()); }
Sample staged() { return make(product(20, 300, 20), gpu()); }
Sample packed() { return make(product(20, 300, 20), cpu()); }

Variable& counter(Kernel& kernel, Opcode opcode, int occurrence = 0) {
  return kernel.stages[0].variables[find(kernel, opcode, occurrence).variable];
}

/// The end of the innermost loop around the instruction.
ValueId end_around(const Stage& stage, ValueId id) {
  for (int depth = 0;; ++id) {
    if (stage.instructions.at(id).opcode == loop) ++depth;
    if (stage.instructions.at(id).opcode == end && depth-- == 0) return id;
  }
}

void swap_first_two(Affine& affine) {
  std::swap(affine.terms[0].coefficient, affine.terms[1].coefficient);
}

/// Every form of every generator, small enough to simulate often.
std::vector<Sample> corpus() {
  std::vector<Sample> all = {split_sum(),
                             cluster_rows(),
                             looped_scan(),
                             one_pass_scan(),
                             make(folded("add", 1, 140000), cpu(4)),
                             make(folded("add", 33, 2100, true), gpu(4)),
                             make(product(1, 9000, 3), gpu()),
                             make(product(1, 17000, 1), cpu())};
  for (const std::string& graph :
       {sum_of_two(1000), transposed(70, 40), padded(100, 4), reshaped(), gathered(9, 12),
        folded("add", 2, 3000), folded("minimum", 3, 700), folded("add", 9, 300, true),
        normalized(3, 1000), scanned(3, 100), scanned(9, 100, true), product(17, 300, 12),
        product(16, 70, 9, true)}) {
    for (const Profile& profile : {gpu(), cpu()}) {
      all.push_back(make(graph, profile));
      all.push_back(make(graph, profile, {.general = true}));
    }
    all.push_back(make(graph, cpu(), {.schedule = {.plain = true}}));
    all.push_back(make(graph, webgpu()));
    all.push_back(make(graph, webgpu(32), {.general = true}));
  }
  all.push_back(make(scanned(1, 20000), webgpu()));
  return all;
}

TEST(Check, AcceptsEveryGeneratorsKernels) {
  std::set<std::string> forms;
  for (const Sample& sample : corpus()) {
    EXPECT_EQ(objection(sample), "") << to_text(sample.kernel);
    forms.insert(sample.kernel.name);
  }
  for (const char* form :
       {"map", "map_transposed", "row", "row_looped", "row_cluster", "row_split", "column_looped",
        "column_split", "scan", "scan_columns", "scan_one_pass", "scan_split", "product",
        "product_packed", "product_split", "product_staged"}) {
    EXPECT_TRUE(forms.contains(form)) << form;
  }
}

TEST(Check, ListsTheObligationsThatArose) {
  using Names = std::vector<std::string>;
  EXPECT_EQ(check(make(reshaped(), gpu()).kernel, gpu()).obligations(),
            (Names{"form", "resources", "bounds", "overflow", "coverage", "value"}));
  EXPECT_EQ(check(staged().kernel, gpu()).obligations().size(), 11U);
}

TEST(Check, NamesThePlace) {
  EXPECT_TRUE(fails(split_sum(), "value", "kernel row_split, stage 1, instruction 2 (reduce)",
                    [](Kernel& k) { remove(k, pad, 1); }));
}

TEST(Rejects, Form) {
  EXPECT_TRUE(fails(vectors(), "form", "name", [](Kernel& k) { k.name = "a; exit"; }));
  EXPECT_TRUE(fails(vectors(), "form", "earlier", [](Kernel& k) { find(k, map).operands[0] = 4; }));
  EXPECT_TRUE(fails(vectors(), "form", "bit", [](Kernel& k) { k.stages[0].variables[1].bit = 0; }));
  EXPECT_TRUE(fails(vectors(), "form", "dtype",
                    [](Kernel& k) { k.nest.expressions[2].operation = Operation::bit_and; }));
  EXPECT_TRUE(fails(looped_map(), "form", "no end", [](Kernel& k) { remove(k, end); }));
  EXPECT_TRUE(fails(row_sums(), "form", "out of scope",
                    [](Kernel& k) { find(k, write).operands[0] = id_of(k, reduce); }));
  EXPECT_TRUE(fails(row_sums(), "form", "loops have not ended",
                    [](Kernel& k) { edits::move(k.stages[0], id_of(k, total), id_of(k, end)); }));
}

TEST(Rejects, Resources) {
  const auto on = [](Sample sample, void (*lessen)(Profile&)) {
    lessen(sample.profile);
    return verdict(sample.kernel, sample.profile).starts_with("check: obligation 'resources'");
  };
  EXPECT_TRUE(on(vectors(), [](Profile& p) { p.lanes = 16; }));
  EXPECT_TRUE(on(vectors(), [](Profile& p) { p.max_warps = 2; }));
  EXPECT_TRUE(on(vectors(), [](Profile& p) { p.max_grid = 1; }));
  EXPECT_TRUE(on(cluster_rows(), [](Profile& p) { p.max_cluster = 1; }));
  EXPECT_TRUE(on(row_sums(), [](Profile& p) { p.shared_bytes = 2047; }));
  EXPECT_TRUE(on(staged(), [](Profile& p) { p.async_copy = false; }));
}

TEST(Check, AWideCpuTakesHalfVectorsWhereTheySuit) {
  const Profile wide = cpu_profile(512, 1);
  const auto lanes = [&](const std::string& graph) {
    const Kernel kernel = make(graph, wide).kernel;
    EXPECT_EQ(verdict(kernel, wide), "");
    return geometry(kernel.stages[0], VariableKind::lane);
  };
  EXPECT_EQ(lanes(gathered(5000, 8)), 8);
  EXPECT_EQ(lanes(gathered(5000, 9)), 16);
  EXPECT_EQ(lanes(product(300, 8191, 1)), 8);
  EXPECT_EQ(lanes(product(300, 8300, 1)), 16);
  EXPECT_EQ(lanes(product(300, 4, 300, true)), 16);
  EXPECT_NE(verdict(make(sum_of_two(1000), wide).kernel, cpu()), "");
}

TEST(Rejects, Bounds) {
  EXPECT_TRUE(fails(vectors(), "bounds", "(load)", [](Kernel& k) { find(k, load).mask = 0; }));
  EXPECT_TRUE(fails(vectors(), "bounds", "(store)", [](Kernel& k) { find(k, store).mask = 0; }));
  EXPECT_TRUE(fails(staged(), "bounds", "(copy)", [](Kernel& k) { find(k, copy, 2).mask = 1; }));
  EXPECT_TRUE(fails(make(gathered(9, 12), gpu()), "bounds", "(bound)",
                    [](Kernel& k) { find(k, bound).mask = 0; }));
  EXPECT_TRUE(fails(row_sums(), "bounds", "outside the region",
                    [](Kernel& k) { find(k, read).cell[0].constant = 1; }));
  // The loop's limit spares this load its mask only while the extent is a multiple of its step.
  EXPECT_TRUE(
      fails(packed(), "bounds", "(load)", [](Kernel& k) { k.nest.axes[2].extent.value = 299; }));
  EXPECT_TRUE(fails(make(sum_of_two(1024), gpu()), "bounds", "(load)", [](Kernel& k) {
    k.nest.parameters = {{4, 1024, 4}};
    k.nest.axes[0].extent = {.parameter = 0};
  }));
}

TEST(Rejects, Alignment) {
  EXPECT_TRUE(fails(vectors(), "alignment", "aligned in memory",
                    [](Kernel& k) { k.nest.expressions[0].formula.constant.value = 2; }));
  EXPECT_TRUE(fails(vectors(), "alignment", "aligned in memory", [](Kernel& k) {
    k.nest.parameters = {{0, 64, 2}};
    k.nest.outputs[0].offset.constant = {.parameter = 0};
  }));
  EXPECT_TRUE(fails(vectors(), "alignment", "contiguous", [](Kernel& k) {
    k.nest.expressions[0].formula.terms[0].coefficient.value = 2;
  }));
  EXPECT_TRUE(fails(vectors(), "alignment", "contiguous", [](Kernel& k) {
    k.nest.quotients = {{k.nest.expressions[0].formula, {6}}};
    k.nest.expressions[0].formula.terms.push_back({{4}, AtomKind::quotient, 0});
  }));
  EXPECT_TRUE(fails(vectors(), "alignment", "end of its axis",
                    [](Kernel& k) { k.nest.axes[0].extent.value = 998; }));
  EXPECT_TRUE(
      fails(vectors(), "alignment", "16 bytes", [](Kernel& k) { find(k, load).count = 8; }));
  EXPECT_TRUE(fails(make(padded(100, 4), gpu()), "alignment", "guard",
                    [](Kernel& k) { k.nest.expressions[1].guard[1].constant.value -= 1; }));
  EXPECT_TRUE(fails(staged(), "alignment", "cells",
                    [](Kernel& k) { k.regions[0].dimensions[1].stride -= 1; }));
}

TEST(Rejects, Overflow) {
  EXPECT_TRUE(fails(vectors(), "overflow", "2^30",
                    [](Kernel& k) { k.nest.axes[0].extent.value = (1 << 30) + 4; }));
  EXPECT_TRUE(fails(vectors(), "overflow", "indices",
                    [](Kernel& k) { counter(k, grid).extent = (1 << 22) + 1; }));
  EXPECT_TRUE(fails(vectors(), "overflow", "64 bits", [](Kernel& k) {
    k.nest.wide = true;
    counter(k, grid).extent = int64_t{1} << 60;
  }));
  EXPECT_TRUE(fails(split_sum(), "overflow", "cells",
                    [](Kernel& k) { k.regions[1].dimensions.back().stride = 1 << 30; }));
}

TEST(Rejects, Coverage) {
  EXPECT_TRUE(fails(vectors(), "coverage", "no store", [](Kernel& k) { remove(k, store); }));
  EXPECT_TRUE(fails(vectors(), "coverage", "another store",
                    [](Kernel& k) { k.stages.push_back(k.stages[0]); }));
  EXPECT_TRUE(fails(vectors(), "coverage", "larger launch", [](Kernel& k) {
    find(k, grid).axis = kNone;
    find(k, grid).coordinates.clear();
  }));
  EXPECT_TRUE(fails(vectors(), "coverage", "skip",
                    [](Kernel& k) { find(k, grid).coordinates[0].terms[0].coefficient *= 2; }));
  EXPECT_TRUE(fails(looped_map(), "coverage", "each value once",
                    [](Kernel& k) { counter(k, loop).extent -= 1; }));
  EXPECT_TRUE(fails(row_sums(), "coverage", "several",
                    [](Kernel& k) { find(k, store).variables.pop_back(); }));
  EXPECT_TRUE(
      fails(row_sums(), "coverage", "not complete", [](Kernel& k) { remove(k, reduce, 10); }));
  EXPECT_TRUE(fails(row_sums(), "coverage", "skip elements of the fold",
                    [](Kernel& k) { find(k, loop).coordinates[0].constant = 1; }));
  EXPECT_TRUE(fails(row_sums(), "coverage", "stops short",
                    [](Kernel& k) { k.nest.axes[1].extent.value = 4100; }));
  EXPECT_TRUE(fails(packed(), "coverage", "skip cells",
                    [](Kernel& k) { find(k, loop).coordinates[0].constant = 1; }));
}

TEST(Rejects, Value) {
  EXPECT_TRUE(fails(vectors(), "value", "not the value", [](Kernel& k) {
    std::swap(find(k, map).operands[0], find(k, map).operands[1]);
  }));
  EXPECT_TRUE(fails(vectors(), "value", "operation",
                    [](Kernel& k) { find(k, map).operation = Operation::add; }));
  EXPECT_TRUE(fails(vectors(), "value", "points differ",
                    [](Kernel& k) { swap_first_two(find(k, load).coordinates[0]); }));
  EXPECT_TRUE(fails(vectors(), "value", "another coordinate",
                    [](Kernel& k) { swap_first_two(find(k, store).coordinates[0]); }));
  EXPECT_TRUE(fails(make(gathered(9, 12), gpu()), "value", "not the value",
                    [](Kernel& k) { remove(k, bound); }));
  EXPECT_TRUE(fails(row_sums(), "value", "identity", [](Kernel& k) { remove(k, pad); }));
  EXPECT_TRUE(fails(row_sums(), "value", "not the value", [](Kernel& k) { remove(k, finish); }));
  // A masked load's zeros do for a sum, and not for a maximum.
  EXPECT_TRUE(fails(cluster_rows(), "value", "identity", [](Kernel& k) { remove(k, pad); }));
  EXPECT_TRUE(fails(make(product(20, 100, 20, true), gpu()), "value", "identity",
                    [](Kernel& k) { remove(k, pad); }));
  EXPECT_TRUE(
      fails(looped_scan(), "value", "points differ", [](Kernel& k) { find(k, pick).count = 1; }));
  EXPECT_TRUE(fails(staged(), "value", "points differ",
                    [](Kernel& k) { find(k, copy, 2).coordinates[2].constant = 64; }));
}

TEST(Rejects, Order) {
  EXPECT_TRUE(fails(row_sums(), "order", "6, 7", [](Kernel& k) {
    std::swap(find(k, reduce, 0).variable, find(k, reduce, 1).variable);
  }));
  EXPECT_TRUE(fails(make(folded("add", 3, 3000), cpu()), "order", "chain",
                    [](Kernel& k) { find(k, accumulator).order = FoldOrder::chain; }));
  EXPECT_TRUE(fails(staged(), "order", "even steps", [](Kernel& k) {
    std::swap(find(k, accumulate).variables[0], find(k, accumulate).variables[1]);
  }));
  EXPECT_TRUE(fails(make(product(2, 2000, 2), cpu(), {.schedule = {.plain = true}}), "order",
                    "left to right",
                    [](Kernel& k) { find(k, accumulator).order = FoldOrder::tree; }));
  EXPECT_TRUE(
      fails(make(product(2, 256, 2), cpu(), {.schedule = {.plain = true}}), "order", "256",
            [](Kernel& k) { k.nest.axes[2].extent.value = counter(k, loop).extent = 257; }));
  EXPECT_TRUE(fails(looped_scan(), "order", "neighbours", [](Kernel& k) {
    std::swap(find(k, reduce, 0).variable, find(k, reduce, 1).variable);
  }));
}

TEST(Rejects, Race) {
  EXPECT_TRUE(fails(row_sums(), "race", "from the write", [](Kernel& k) { remove(k, barrier); }));
  EXPECT_TRUE(fails(packed(), "race", "from the write", [](Kernel& k) { remove(k, barrier); }));
  // Over the loop's back edge.
  EXPECT_TRUE(
      fails(looped_scan(), "race", "from a read", [](Kernel& k) { remove(k, barrier, 1); }));
  // The barrier is in a loop that may not run.
  EXPECT_TRUE(fails(packed(), "race", "from the write", [](Kernel& k) {
    edits::move(k.stages[0], id_of(k, barrier), id_of(k, loop));
  }));
  EXPECT_TRUE(fails(cluster_rows(), "race", "from the write",
                    [](Kernel& k) { find(k, barrier, 1).count = 0; }));
  EXPECT_TRUE(
      fails(row_sums(), "race", "several", [](Kernel& k) { find(k, write).variables = {}; }));
  EXPECT_TRUE(fails(row_sums(), "race", "overlap",
                    [](Kernel& k) { k.regions[0].dimensions[2].stride = 3; }));
  EXPECT_TRUE(fails(split_sum(), "race", "another stage", [](Kernel& k) {
    find(k, read, 1).slot = 0;
    find(k, read, 1).cell.resize(9);
  }));
  EXPECT_TRUE(fails(one_pass_scan(), "race", "whole block",
                    [](Kernel& k) { find(k, prefix).operands[0] = id_of(k, load); }));
}

TEST(Rejects, Pipeline) {
  EXPECT_TRUE(fails(staged(), "pipeline", "landed", [](Kernel& k) { find(k, wait).count += 1; }));
  EXPECT_TRUE(fails(staged(), "pipeline", "landed", [](Kernel& k) { remove(k, wait); }));
  EXPECT_TRUE(fails(staged(), "pipeline", "under way", [](Kernel& k) { remove(k, commit, 0); }));
  EXPECT_TRUE(fails(staged(), "pipeline", "under way", [](Kernel& k) { remove(k, commit, 1); }));
  EXPECT_TRUE(fails(staged(), "pipeline", "under way", [](Kernel& k) { remove(k, wait, 1); }));
  EXPECT_TRUE(fails(staged(), "pipeline", "visible", [](Kernel& k) { remove(k, barrier); }));
  EXPECT_TRUE(fails(staged(), "pipeline", "being read",
                    [](Kernel& k) { k.regions[1].dimensions[0].extent = 2; }));
  EXPECT_TRUE(fails(staged(), "pipeline", "being read", [](Kernel& k) {
    edits::move(k.stages[0], id_of(k, barrier), id_of(k, commit, 1));
  }));
  EXPECT_TRUE(fails(staged(), "pipeline", "follows the last",
                    [](Kernel& k) { find(k, copy, 2).cell[0].constant = 1; }));
  EXPECT_TRUE(fails(staged(), "pipeline", "iteration",
                    [](Kernel& k) { find(k, read).cell[0].constant = 1; }));
  EXPECT_TRUE(fails(staged(), "pipeline", "gaps",
                    [](Kernel& k) { find(k, loop, 2).coordinates[0].terms[0].coefficient = 128; }));
}

TEST(Rejects, Progress) {
  EXPECT_TRUE(fails(one_pass_scan(), "progress", "not have started",
                    [](Kernel& k) { k.stages[0].ticketed = false; }));
  EXPECT_TRUE(
      fails(looped_map(), "progress", "tickets", [](Kernel& k) { k.stages[0].ticketed = true; }));
  // This loop's limit mentions warp bits.
  EXPECT_TRUE(fails(row_sums(), "progress", "keep some",
                    [](Kernel& k) { edits::move(k.stages[0], id_of(k, barrier), id_of(k, end)); }));
}

TEST(Check, FollowsRingsOfOtherShapes) {
  Sample late = staged();  // Fills after it reads.
  for (int step = 0; step < 3; ++step) {
    edits::move(late.kernel.stages[0], id_of(late.kernel, barrier) + 1,
                end_around(late.kernel.stages[0], id_of(late.kernel, barrier)) - 1);
  }
  EXPECT_EQ(objection(late), "");

  Sample shallow = staged();  // Has two slots.
  Kernel& kernel = shallow.kernel;
  counter(kernel, loop).extent = 1;
  find(kernel, wait).count = 0;
  for (const int ring : {0, 1}) {
    kernel.regions[ring].dimensions[0].extent = 2;
    find(kernel, copy, 2 + ring).cell[0].constant = 1;
    find(kernel, copy, 2 + ring).coordinates[2].constant /= 2;
  }
  EXPECT_EQ(objection(shallow), "");
  EXPECT_TRUE(fails(shallow, "pipeline", "landed", [](Kernel& k) { find(k, wait).count = 1; }));
}

/// Reduce, then scan: the form for a device whose blocks cannot wait for each other.
TEST(Check, FollowsTreesAndPrefixesThroughScratch) {
  Sample sample = make(scanned(1, 13), cpu());
  sample.kernel.regions.assign(3, {.space = Space::scratch, .dimensions = {{8, 1}}});
  sample.kernel.stages = {};
  sample.kernel = parse_kernel(to_text(sample.kernel) + R"(stage
  variables l0@0 l1@1 l2@2 g3:8
  %0: grid g3 a0 at [2*g3]
  %1 = load float32 e0 at [l0 + 2*g3, 0] mask {a0}
  %2 = reduce add tree float32 %1 e1 l0
  %3: write float32 %2 e1 slot 0 cell [g3] leaders {l0, l1, l2}
stage
  variables l0@0 l1@1 l2@2 g3:1 i4:8
  %0: grid g3 a1 at [g3]
  %1: loop i4 a0 at [2*i4]
    %2 = read float32 e1 slot 0 cell [i4]
    %3 = prefix add float32 %2 e1 i4
    %4 = previous float32 %3 e1
    %5: write float32 %4 e1 slot 1 cell [i4] leaders {l0, l1, l2}
    %6: write float32 %3 e1 slot 2 cell [i4] leaders {l0, l1, l2}
  %7: end
stage
  variables l0@0 l1@1 l2@2 g3:8
  %0: grid g3 a0 at [2*g3]
  %1 = read float32 e1 slot 1 cell [g3]
  %2 = read float32 e1 slot 2 cell [g3]
  %3 = load float32 e0 at [2*g3, 0]
  %4 = combine add float32 %1 %3 e1
  %5 = choose float32 %4 %2 e1 l0
  %6 = finish float32 %5 e1
  %7: store float32 %6 e1 slot 0 at [l0 + 2*g3, 0] mask {a0} leaders {l1, l2}
)");
  EXPECT_EQ(objection(sample), "");
  EXPECT_TRUE(
      fails(sample, "value", "inclusive", [](Kernel& k) { find(k, finish).operands[0] = 1; }));
  EXPECT_TRUE(
      fails(sample, "value", "points differ", [](Kernel& k) { find(k, read, 1).slot = 2; }));
  EXPECT_TRUE(fails(sample, "order", "twice the block", [](Kernel& k) {
    find(k, combine).operands[0] = 2;
    find(k, load, 1).coordinates[0].constant = 2;
    find(k, load, 1).mask = 1;
    Instruction& second = find(k, choose) = find(k, combine);
    second.operands = {4, 6, kNone};
    Instruction& next = find(k, finish) = find(k, load, 1);
    next.coordinates[0].constant = 3;
    edits::move(k.stages[2], 6, 5);
  }));
}

TEST(Check, EveryMutantThatItAcceptsIsRight) {
  const Tally tally = try_mutants(corpus(), 150);
  EXPECT_GT(tally.accepted, 500);
  EXPECT_GT(tally.rejected, 9500);
}

TEST(Check, SurvivesDamagedKernels) {
  EXPECT_GT(try_damage(corpus(), 500).rejected, 15000);
  EXPECT_NE(verdict({}, gpu()), "");
}

TEST(Bind, GivesArgumentsOnlyWithinTheAssumptions) {
  const auto nest_of = [](int64_t rows, int64_t length) {
    return make(folded("add", rows, length), cpu()).fusion.nest;
  };
  Nest general = nest_of(3, 96);
  general.parameters = {{64, 128, 16}};
  for_each_size(general, [](Size& size, SizeUse) {
    if (size.is(96)) size = {.parameter = 0};
  });
  const Checked checked = check(schedule(general, cpu()), cpu());
  for (const int64_t length : {64, 80, 128}) {
    EXPECT_EQ(samebits::bind(checked, nest_of(3, length)), std::vector<int64_t>{length});
  }
  for (const int64_t length : {48, 72, 144}) {
    EXPECT_FALSE(samebits::bind(checked, nest_of(3, length))) << length;
  }
  EXPECT_FALSE(samebits::bind(checked, nest_of(4, 96)));
  EXPECT_FALSE(samebits::bind(checked, general));
  EXPECT_FALSE(samebits::bind(checked, {}));
  EXPECT_FALSE(samebits::bind(checked, make(folded("maximum", 3, 96), cpu()).fusion.nest));
  Nest strided = nest_of(3, 96);  // The one parameter would need two values.
  strided.expressions[0].formula.terms[0].coefficient.value = 112;
  EXPECT_FALSE(samebits::bind(checked, strided));
  Nest wide = nest_of(3, 96);
  wide.wide = true;
  EXPECT_FALSE(samebits::bind(checked, wide));
}

}  // namespace
}  // namespace samebits::samples
