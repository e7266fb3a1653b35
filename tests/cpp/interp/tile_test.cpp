#include <gmock/gmock.h>
#include <samebits/error.h>

#include <numeric>
#include <random>

#include "emit/observed.h"
#include "graph/text.h"
#include "interp/tile_interpreter.h"
#include "kernels.h"
#include "tile/text.h"

namespace samebits {
namespace {

using namespace kernels;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

struct Outcome {
  std::vector<int32_t> output;
  bool fault = false;
};

/// Runs on the input 1, 2, ... 254.
Outcome run(const Kernel& kernel, int64_t argument = 100,
            const Profile& profile = cuda_profile(90, 4, 1 << 16)) {
  std::vector<int32_t> input(254);
  std::iota(input.begin(), input.end(), 1);
  Outcome outcome{std::vector<int32_t>(254, -1)};
  const std::array buffers{std::as_writable_bytes(std::span(input)),
                           std::as_writable_bytes(std::span(outcome.output))};
  const std::vector<int64_t> arguments(kernel.nest.parameters.size(), argument);
  outcome.fault = simulate(kernel, profile, {buffers, arguments, {}});
  std::erase(outcome.output, -1);
  return outcome;
}

std::string replaced(std::string_view original, std::string_view from, std::string_view to) {
  std::string text(original);
  const size_t position = text.find(from);
  EXPECT_NE(position, std::string::npos) << from;
  return text.replace(position, from.size(), to);
}

template <typename Action>
std::string message_of(ErrorKind kind, Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  return "no error";
}

/// What the interpreter says of a sound kernel after one change.
std::string finding(std::string_view text, std::string_view from, std::string_view to) {
  return message_of(ErrorKind::internal, [&] { run(parse_kernel(replaced(text, from, to))); });
}

TEST(TileInterpreter, RunsSoundKernels) {
  std::vector<int32_t> doubled;
  for (int32_t i = 1; i <= 254; ++i) doubled.push_back(2 * i);
  EXPECT_EQ(run(parse_kernel(kDouble)).output, doubled);
  for (const std::string_view text : {kExchange, kCluster, kRing}) {
    EXPECT_THAT(run(parse_kernel(text)).output, ElementsAre(3, 7, 11, 15)) << text;
  }
  EXPECT_THAT(run(parse_kernel(kSplit)).output, ElementsAre(6));
  EXPECT_THAT(run(parse_kernel(kScan)).output, ElementsAre(1, 3, 6, 10, 15, 21));
  EXPECT_THAT(run(parse_kernel(kGather)).output, ElementsAre(5, 5, 4, 4, 3, 3, 2, 0));
}

TEST(TileInterpreter, AWarpThatHasLeftALoopAccumulatesNothing) {
  const std::string counts =
      replaced(replaced(kSplit, "output e1", "e2 = constant int32 value 1\noutput e1"),
               "map bit_or int32 %x %x", "constant int32 e2");
  EXPECT_THAT(run(parse_kernel(counts)).output, ElementsAre(3));
  EXPECT_THAT(run(parse_kernel(replaced(counts, "chain", "tree"))).output, ElementsAre(3));
}

TEST(TileInterpreter, ABoundFaultsOnlyUnderItsGuard) {
  EXPECT_FALSE(run(parse_kernel(kGather), 5).fault);
  const Outcome clamped = run(parse_kernel(kGather), 4);
  EXPECT_TRUE(clamped.fault);
  EXPECT_THAT(clamped.output, ElementsAre(1, 1, 4, 4, 3, 3, 2, 0));
  EXPECT_FALSE(
      run(parse_kernel(replaced(kGather, "p0 where [6 - a0]", "p0 where [a0 - 2]")), 4).fault);
}

TEST(TileInterpreter, UnwrittenCellsArePoison) {
  // With a shared region, each block of the cluster sees only its own half of the sum.
  EXPECT_THAT(run(parse_kernel(replaced(kCluster, "0 cluster", "0 shared"))).output,
              testing::Each(testing::Gt(1 << 30)));
}

TEST(TileInterpreter, FindsAccessesOutOfBounds) {
  EXPECT_THAT(finding(kDouble, " mask {a0}\n  %y", "\n  %y"),
              AllOf(StartsWith("bounds: input 0"), HasSubstr("stage 0, block 3, %1 = load")));
  EXPECT_THAT(finding(kExchange, "at 2*a0 + a1", "at 2*a0 + a1 - 1"), StartsWith("bounds: input"));
  EXPECT_THAT(finding(kExchange, "at [i7, 0]", "at [i7 + 1, 0]"), StartsWith("bounds: output"));
  EXPECT_THAT(finding(kDouble, "parallel 254", "parallel 256"), StartsWith("bounds: output"));
  EXPECT_THAT(finding(kExchange, "cell [r8]", "cell [r8 + 1]"), StartsWith("bounds: dimension"));
  EXPECT_THAT(finding(kRing, " ring\n", "\n"), StartsWith("bounds: dimension 0"));
}

TEST(TileInterpreter, FindsFalseVectorClaims) {
  const std::string brief = replaced(kDouble, "parallel 254", "parallel 100");
  EXPECT_THAT(finding(brief, "slot 0 at a0", "slot 0 at a0 + 1"),
              StartsWith("vector: a run is misaligned"));
  EXPECT_THAT(finding(brief, "slot 0 at a0", "slot 0 at 2*a0"),
              StartsWith("vector: a run is not contiguous"));
  EXPECT_THAT(finding(kDouble, "parallel 254", "parallel 253"),
              StartsWith("vector: a run is partly"));
  EXPECT_THAT(finding(kDouble, "count 2", "count 4"), StartsWith("vector: a variable"));
  EXPECT_THAT(finding(kDouble, "count 2", "count 8"), StartsWith("vector: a run has more"));
}

TEST(TileInterpreter, FindsRaces) {
  const auto race = [](const char* after) { return AllOf(StartsWith("race"), HasSubstr(after)); };
  EXPECT_THAT(finding(kExchange, "barrier # written", ""), race("after the write"));
  EXPECT_THAT(finding(kExchange, "barrier # read", ""), race("after the read"));
  EXPECT_THAT(finding(kExchange, "[w6] leaders {l1, ", "[w6] leaders {"), race("after the write"));
  EXPECT_THAT(finding(kCluster, "barrier count 1", "barrier"), race("rank 1"));
  EXPECT_THAT(finding(kSplit, "cell [w6]", "cell [0]"), race("after the write"));
  // No barrier makes scratch memory visible within a stage.
  EXPECT_THAT(finding(kExchange, "0 shared", "0 scratch"), race("after the write"));
}

TEST(TileInterpreter, ACpuTaskIsOneThread) {
  const Kernel kernel = parse_kernel(R"(kernel "pack"
    inputs 1
    axis a0 parallel 2
    e0 = load int32 slot 0 at a0
    output e0 {a0} at a0
    region 0 shared int32 [2*1]
    stage
      variables g0:1 l1@0 l2@1 l3@2 r4
      grid g0 a0 at [2*g0]
      %x = load int32 e0 at [l1]
      write int32 %x slot 0 cell [l1] leaders {l2, l3}
      %y = read int32 slot 0 cell [r4]
      store int32 %y slot 0 at [r4] leaders {l1, l2, l3})");
  EXPECT_THAT(run(kernel, 0, cpu_profile(256, 1)).output, ElementsAre(1, 2));
}

TEST(TileInterpreter, FindsCopiesThatAreUsedTooSoon) {
  const auto early = [](const char* why) {
    return AllOf(StartsWith("asynchronous"), HasSubstr(why));
  };
  EXPECT_THAT(finding(kRing, "wait count 0", "wait count 1"), early("before the wait"));
  EXPECT_THAT(finding(kRing, "commit # ahead", ""), early("before the wait"));
  EXPECT_THAT(finding(kRing, "wait count 0\n    barrier", "barrier\n    wait count 0"),
              early("no barrier"));
  EXPECT_THAT(finding(replaced(kRing, "wait count 0", ""), "cell [i6 + 1, l1]", "cell [i6, l1]"),
              AllOf(early("before the wait"), HasSubstr(": copy")));
}

TEST(TileInterpreter, FindsDivergence) {
  EXPECT_THAT(finding(kSplit, "accumulate %sum %one", "accumulate %sum %one\nbarrier"),
              StartsWith("divergence: 1 of 2 warps"));
  EXPECT_THAT(finding(kScan, "prefix add int32 %pair", "prefix add int32 %x"),
              StartsWith("divergence"));
}

TEST(TileInterpreter, FindsOutputsWrittenTwiceOrNever) {
  EXPECT_THAT(finding(kExchange, "l5, w6}", "l5}"),
              AllOf(StartsWith("coverage"), HasSubstr("twice")));
  EXPECT_THAT(finding(kExchange, "i7:4", "i7:3"),
              StartsWith("coverage: element 3 of output 0 is never"));
  EXPECT_THAT(finding(kExchange, "at [4*g0]", "at [2*g0]"), HasSubstr("larger launch"));
}

TEST(TileInterpreter, FindsIndicesThatOverflow) {
  const std::string far = replaced(kRing, "at [i6 + 1, l1]", "at [2147483648*i6 + 1, l1]");
  EXPECT_THAT(finding(far, "scalars 0", "scalars 0"), StartsWith("overflow"));
  EXPECT_EQ(finding(far, "scalars 0", "scalars 0 wide"), "no error");
  EXPECT_THAT(finding(kGather, "x0 where [6 - a0]", "x0 where [4000000000 - a0]"),
              StartsWith("overflow"));
}

TEST(TileInterpreter, RefusesMalformedKernels) {
  for (const auto& [text, from, to] :
       std::vector<std::array<std::string_view, 3>>{{kDouble, "%x %x", "%x %9"},
                                                    {kDouble, "add int32 %x", "add int64 %x"},
                                                    {kDouble, "l5@4", "l5@3"},
                                                    {kDouble, "grid g0 a0", "grid g0"},
                                                    {kDouble, "%y slot 0", "%y slot 1"},
                                                    {kExchange, "  end\n", ""},
                                                    {kExchange, "%both r8", "%both w6"},
                                                    {kExchange, "%sum slot", "%both slot"},
                                                    {kExchange, "[2*1]", "[2*100000]"},
                                                    {kSplit, "int32 %part slot", "int32 %x slot"},
                                                    {kSplit, "cell [w6]", "cell [i7]"},
                                                    {kScan, " ticketed", ""}}) {
    EXPECT_THAT(finding(text, from, to), StartsWith("malformed")) << to;
  }
}

/// Deletes, replaces or repeats a few characters, or changes a digit.
std::string damaged(std::string text, std::mt19937& random) {
  const size_t position = random() % text.size();
  const size_t digit = text.find_first_of("0123456789", position);
  switch (random() % 6) {
    case 0: return text.erase(position, 1 + (random() % 12));
    case 1: return text.replace(position, 1, 1, static_cast<char>(random()));
    case 2: return text.insert(position, text.substr(random() % text.size(), random() % 30));
    default:
      return digit == std::string::npos ? text : text.replace(digit, 1, 1, '0' + (random() % 10));
  }
}

TEST(Text, DamagedKernelsAreRefusedOrSurviveARoundTripAndARun) {
  std::mt19937 random(1);
  int parsed = 0;
  for (size_t round = 0; round < 7000; ++round) {
    const std::string text = damaged(to_text(parse_kernel(kAll[round % kAll.size()])), random);
    Kernel kernel;
    const std::string message = message_of(ErrorKind::format, [&] { kernel = parse_kernel(text); });
    if (message != "no error") {
      ASSERT_THAT(message, StartsWith("Tile text, line "));
      continue;
    }
    ++parsed;
    ASSERT_TRUE(parse_kernel(to_text(kernel)) == kernel) << text;
    message_of(ErrorKind::internal, [&] { run(kernel); });
  }
  EXPECT_GT(parsed, 1000);
}

TEST(Text, EveryFieldOfAKernelSurvivesARoundTrip) {
  const Formula formula{{7, 0},
                        {{{INT64_MIN}, AtomKind::quotient, 3}, {{0, 1}, AtomKind::operand}, {{0}}}};
  const Kernel kernel{"a \"name\"\n# \\",
                      {{{{0, 0}, AxisRole::inner}},
                       {{-5, INT64_MAX, 4}},
                       {{formula, {3}}},
                       {{ExpressionKind::dot,
                         DType::bfloat16,
                         Operation::clz,
                         Tier::fast,
                         true,
                         true,
                         {kNone, 4, kNone},
                         2,
                         3,
                         {-1},
                         formula,
                         {formula, {}}}},
                       {{kNone, axis_bit(63), {{INT64_MIN}}}},
                       2,
                       3,
                       true},
                      {{Space::scratch, DType::bool_, {{-1, -2}}, true, -3, 64}, {}},
                      {{{{VariableKind::loop, 0, -1}, {VariableKind::cluster, 2, 0}},
                        {{Opcode::end,
                          DType::uint8,
                          Operation::bitcast,
                          FoldOrder::tree,
                          {9, kNone, 0},
                          1,
                          7,
                          70,
                          5,
                          -3,
                          5,
                          {{-4, {{1, -1}, {0, 0}}}, {}},
                          {{2, {}}},
                          {kNone, 0},
                          {{{1, kNone}, {}}, {}, {{}, {0}}},
                          -128},
                         {}},
                        true,
                        -2,
                        true},
                       {}}};
  EXPECT_TRUE(parse_kernel(to_text(kernel)) == kernel) << to_text(kernel);
}

constexpr std::string_view kGraph = R"(%0 = input float32 (2, 3) 0
%1 = view float32 (3, 3) %0 at [a1 - 1, -2*div(-a0 + div(a1, 2), 3)] where [a1 - 1]
%2 = constant float32 (3, 3) 0xff800000
%3 = map maximum float32 (3, 3) %1 %2 fast
%4 = dot float32 (3, 3) %3 %3 tensor
%5 = scan add float32 (3, 3) %4
%6 = reduce multiply float32 (3) %5
%7 = iota int64 (3)
%8 = gather float32 (3) %6 %7 0
%9 = scalar int64 () 1
%10 = constant int64 (0) -7
outputs %8 %9 %10
)";

TEST(Text, DamagedGraphsAreRefusedOrSurviveARoundTrip) {
  EXPECT_EQ(to_text(parse_graph(kGraph)), kGraph);
  std::mt19937 random(2);
  for (int round = 0; round < 5000; ++round) {
    std::string printed;
    const std::string message = message_of(ErrorKind::format, [&] {
      printed = to_text(parse_graph(damaged(std::string(kGraph), random)));
    });
    if (message == "no error") {
      ASSERT_EQ(to_text(parse_graph(printed)), printed);
    } else {
      ASSERT_THAT(message, StartsWith("Graph text, line "));
    }
  }
}

TEST(Text, AnErrorNamesTheLine) {
  EXPECT_THAT(message_of(ErrorKind::format,
                         [] { parse_kernel(replaced(kDouble, "map add int32 %x", "mop")); }),
              StartsWith("Tile text, line 11: expected an opcode, found 'mop'.\nFix: "));
  std::string deep = "%0 = iota int32 (1)\n%1 = view int32 (1) %0 at [";
  for (int i = 0; i < 100000; ++i) deep += "div(";
  EXPECT_THAT(message_of(ErrorKind::format, [&] { parse_graph(deep); }),
              HasSubstr("line 2: divisions"));
}

std::vector<size_t> positions_of(const std::vector<bool>& flags) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i]) positions.push_back(i);
  }
  return positions;
}

TEST(Observed, OnlyArithmeticWhoseBitsAreSeenNeedsACanonicalNan) {
  const Kernel kernel = parse_kernel(R"(kernel "nans"
    stage
      variables
      %0 = load float32
      %1 = map add float32 %0 %0
      %2 = map multiply float32 %1 %1
      %3 = map less bool %1 %0
      %4 = map negate float32 %2
      %5 = map select float32 %3 %4 %0
      %6: store float32 %5
      %7 = map sqrt float32 %0
      %8 = map bitcast int32 %7
      %9 = read float32 slot 0
      %10: store float32 %9
      %11 = map floor float32 %0
      %12: write float32 %11 slot 0
      %13 = reduce add float32 %1
      %14: write float32 %13 slot 1
      %15 = map round float32 %0
      %16: write float32 %15 slot 2
      %17: store int32 %8
    stage
      variables
      %0 = read float32 slot 1
      %1 = finish add float32 %0
      %2: store float32 %1
      %3 = read float32 slot 2
      %4: store float32 %3)");
  EXPECT_THAT(positions_of(needs_canonical_nan(kernel, kernel.stages[0])),
              ElementsAre(2, 7, 11, 15));
  EXPECT_THAT(positions_of(needs_canonical_nan(kernel, kernel.stages[1])), ElementsAre(1));
  EXPECT_THAT(positions_of(needs_canonical_nan(kernel.stages[0])), ElementsAre(2, 7, 11, 13, 15));
}

TEST(Observed, BitsThatEndInArithmeticOnTheSameNanAreNotSeen) {
  const auto scaling = [](const std::string& factor) {
    const Kernel kernel = parse_kernel(R"(kernel "scaled"
      stage
        variables
        %0 = load float32
        %1 = map add float32 %0 %0
        %2 = map bitcast int32 %1
        %3 = map shift_left int32 %2 %2
        %4 = map bitcast float32 %3
        %5 = map multiply float32 %4 )" +
                                       factor + "\n%6: store float32 %5");
    return positions_of(needs_canonical_nan(kernel, kernel.stages[0]));
  };
  EXPECT_THAT(scaling("%1"), ElementsAre(5));
  EXPECT_THAT(scaling("%0"), ElementsAre(1, 5));
}

}  // namespace
}  // namespace samebits
