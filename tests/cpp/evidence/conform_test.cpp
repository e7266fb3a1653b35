#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <samebits/samebits.h>

#include <algorithm>

#include "conform/cases.h"
#include "conform/checks.h"
#include "evidence/faulty_backend.h"

namespace samebits {
namespace {

using enum DType;
using O = Operation;
using enum ConformResult::Outcome;
using testing::HasSubstr;
using W = NestWriter&;
using E = const Expression&;
using Start = const std::function<void()>&;

Device device_with(Fault fault) {
  static int count = 0;
  return add_device("outside:" + std::to_string(count++), make_faulty_backend(std::move(fault)));
}

/// Replaces one primitive of one dtype.
Fault wrong(Operation operation, DType dtype, ExpressionId (*instead)(W, E)) {
  return {.compile = [=](W w, E e) {
    return e.operation == operation && e.dtype == dtype ? instead(w, e) : kNone;
  }};
}

/// The violation that the suite names, which a sound back end does not have.
ConformResult caught(const std::string& name, Fault fault) {
  static const Device kSound = device_with({});
  EXPECT_EQ(conform(kSound, {.only = name, .quick = true}).totals().violations, 0);
  const Certificate certificate =
      conform(device_with(std::move(fault)), {.only = name, .quick = true});
  const auto found = std::ranges::find(certificate.results, violated, &ConformResult::outcome);
  if (found == certificate.results.end()) {
    ADD_FAILURE() << name << " found nothing";
    return {};
  }
  EXPECT_THAT(found->problem, testing::Not(HasSubstr("raised an error")));
  EXPECT_THAT(found->name(), testing::StartsWith(name));
  return *found;
}

std::string shown(const ConformResult& result) {
  return result.counterexample.operands + ": " + result.counterexample.left + ", not " +
         result.counterexample.right;
}

Fault flushing() {
  return wrong(O::add, float32, [](W w, E e) {
    const ExpressionId sum = w.add(e);
    const ExpressionId is_tiny =
        w.map(O::less, bool_, w.map(O::absolute, float32, sum), w.constant(float32, 0x800000));
    return w.map(O::select, float32, is_tiny,
                 w.map(O::multiply, float32, sum, w.constant(float32, 0)), sum);
  });
}

TEST(Conform, CatchesFlushedSubnormals) {
  EXPECT_THAT(shown(caught("level1/add/reference/float32", flushing())),
              HasSubstr(": 0 (0x00000000), not "));
  EXPECT_THAT(shown(caught("level2/add/right-identity/float32", flushing())),
              HasSubstr(": 0 (0x00000000), not "));
}

TEST(Conform, CatchesAnUnfusedFma) {
  const Fault fault = wrong(O::fma, float32, [](W w, E e) {
    return w.map(O::add, float32, w.map(O::multiply, float32, e.operands[0], e.operands[1]),
                 e.operands[2]);
  });
  EXPECT_THAT(caught("level1/fma/reference/float32", fault).problem, HasSubstr("the reference"));
  EXPECT_THAT(caught("level2/fma/not-unfused/float32", fault).problem,
              HasSubstr("no case refuted it"));
}

TEST(Conform, CatchesAShiftThatMasksItsCountAndShrinksTheCase) {
  const Fault fault = wrong(O::shift_left, uint32, [](W w, E e) {
    return w.map(O::shift_left, uint32, e.operands[0],
                 w.map(O::bit_and, uint32, e.operands[1], w.constant(uint32, 31)));
  });
  EXPECT_EQ(shown(caught("level1/shl/reference/uint32", fault)),
            "a = 1 (0x00000001), b = 32 (0x00000020): 1 (0x00000001), not 0 (0x00000000)");
}

TEST(Conform, CatchesAMinimumThatDropsNaN) {
  const Fault fault = wrong(O::minimum, float64, [](W w, E e) {
    return w.map(O::select, float64, w.map(O::less, bool_, e.operands[0], e.operands[1]),
                 e.operands[0], e.operands[1]);
  });
  EXPECT_THAT(shown(caught("level2/min/left-absorbing-2/float64", fault)), HasSubstr("not nan"));
  EXPECT_EQ(caught("level2/min/commutative/float64", fault).problem, "the sides differ");
}

TEST(Conform, CatchesAQuotientOfOnesForZero) {
  const Fault fault = wrong(O::divide, uint64, [](W w, E e) {
    const ExpressionId is_zero = w.map(O::equal, bool_, e.operands[1], w.constant(uint64, 0));
    return w.map(O::select, uint64, is_zero, w.constant(uint64, ~Bits{0}), w.add(e));
  });
  EXPECT_THAT(shown(caught("level1/div/reference/uint64", fault)),
              HasSubstr("b = 0 (0x0000000000000000): 18446744073709551615"));
}

TEST(Conform, CatchesAComparisonOfTheWrongSign) {
  const Fault fault = wrong(O::less, bool_, [](W w, E e) {
    return w.map(O::less, bool_, w.map(O::cast, int32, e.operands[0]),
                 w.map(O::cast, int32, e.operands[1]));
  });
  EXPECT_THAT(shown(caught("level1/lt/reference/uint32", fault)), HasSubstr("(0x80000000)"));
}

TEST(Conform, CatchesTiesThatRoundUp) {
  const Fault fault = wrong(O::round, float32, [](W w, E e) {
    return w.map(O::floor, float32,
                 w.map(O::add, float32, e.operands[0], w.constant(float32, 0x3F000000)));
  });
  EXPECT_EQ(caught("level1/round/reference/float16", fault).outcome, violated);
}

TEST(Conform, CatchesACastThatTruncates) {
  const Fault fault = wrong(O::cast, bfloat16, [](W w, E e) {
    const ExpressionId top = w.map(O::bit_and, uint32, w.map(O::bitcast, uint32, e.operands[0]),
                                   w.constant(uint32, 0xFFFF0000));
    return w.map(O::cast, bfloat16, w.map(O::bitcast, float32, top));
  });
  EXPECT_EQ(caught("level1/to_bfloat16/reference/float32", fault).outcome, violated);
}

TEST(Conform, CatchesDivisionByAReciprocal) {
  const Fault fault = wrong(O::divide, float32, [](W w, E e) {
    return w.map(O::multiply, float32, e.operands[0],
                 w.map(O::divide, float32, w.constant(float32, 0x3F800000), e.operands[1]));
  });
  EXPECT_EQ(caught("level1/divide/reference/float32", fault).outcome, violated);
}

TEST(Conform, CatchesContractionThatOnlyFusedKernelsShow) {
  const Fault fault = wrong(O::add, float32, [](W w, E e) {
    const Expression left = w[e.operands[0]];
    return left.operation == O::multiply
               ? w.map(O::fma, float32, left.operands[0], left.operands[1], e.operands[1])
               : kNone;
  });
  EXPECT_EQ(conform(device_with(fault), {.level = 2, .only = "add/float32"}).totals().violations,
            0);
  EXPECT_THAT(caught("level3/map/schedules", fault).problem, HasSubstr("with the usual schedule"));
}

TEST(Conform, CatchesWritesPastEitherEnd) {
  const auto stray = [](bool is_before) -> Fault {
    return {.launch = [=](const Launch&, std::span<std::byte> output, Start start) {
      start();
      *(is_before ? output.data() - 1 : output.data() + output.size()) = {};
    }};
  };
  EXPECT_THAT(caught("level3/bytes/schedules", stray(false)).problem,
              HasSubstr("the kernel map wrote byte 9045 of a buffer of 9045"));
  EXPECT_THAT(caught("level3/scan/schedules", stray(true)).problem, HasSubstr("wrote byte -1 of"));
}

TEST(Conform, CatchesAnElementThatIsNeverWritten) {
  const Fault fault{.launch = [](const Launch&, std::span<std::byte> output, Start start) {
    const std::byte before = output.back();
    start();
    output.back() = before;
  }};
  EXPECT_EQ(caught("level3/softmax/schedules", fault).counterexample.operands, "element 31856");
}

TEST(Conform, CatchesSurplusBlocksThatAct) {
  const Fault fault{.launch = [](const Launch& launch, std::span<std::byte> output, Start start) {
    start();
    if (launch.surplus_blocks > 0) output[0] ^= std::byte{1};
  }};
  EXPECT_THAT(caught("level3/matmul/launches", fault).problem, HasSubstr("surplus blocks"));
}

TEST(Conform, CatchesBitsThatFollowTheBatch) {
  const Fault fault{.launch = [](const Launch& launch, std::span<std::byte> output, Start start) {
    start();
    if (!launch.arguments.empty()) output[0] ^= std::byte{1};
  }};
  EXPECT_THAT(caught("level3/long-sum/batches", fault).problem, HasSubstr("in a batch of"));
}

TEST(Conform, CutsAFailingProgramShort) {
  const ConformResult result =
      caught("level4/program", wrong(O::maximum, float32, [](W, E e) { return e.operands[0]; }));
  EXPECT_THAT(result.statement,
              testing::ContainsRegex("= (max|clamp|softmax|exp|tanh|erf|pow)\\([^;]*$"));
}

TEST(Conform, AnErrorOfTheDeviceIsAViolationAndItsTextStaysText) {
  const Fault fault{.launch = [](const Launch&, std::span<std::byte>, Start) {
    throw std::runtime_error("<script>\xFF");
  }};
  const Certificate certificate = conform(device_with(fault), {.only = "level1/not/int8"});
  EXPECT_EQ(certificate.totals().violations, 1);
  EXPECT_THAT(certificate.html(),
              testing::AllOf(HasSubstr("&#60;script"), testing::Not(HasSubstr("<script")),
                             testing::Not(HasSubstr("<b>"))));
  EXPECT_THAT(certificate.json(), HasSubstr("--seed 0 --only level1/not/reference/int8"));
}

TEST(Conform, ALawOfEveryFunctionAndACheckWithoutCasesFail) {
  using namespace conformance;
  const Suite suite;
  Check trivial = law_check(suite, {"add", "", "", "add(a, b) = add(a, b)"}, int8);
  run_check(trivial, [] {});
  EXPECT_THAT(trivial.result.problem, HasSubstr("arbitrary functions"));
  Check empty{.run = [](ConformResult&, const std::function<void()>&) {}};
  run_check(empty, [] {});
  EXPECT_EQ(empty.result.outcome, violated);
}

TEST(Conform, BytesAreExhaustedAndWiderOperandsHaveTheirWitnesses) {
  using namespace conformance;
  const Cases cases({bool_, int8, uint8, int8}, Domain::nonzero, 0, false);
  std::vector<bool> seen(1 << 25);
  for (int64_t batch = 0; batch < cases.batches(); ++batch) {
    const std::vector<Column> columns = cases.batch(batch);
    for (int64_t i = 0; i < cases.count_in(batch); ++i) {
      Bits all = 0;
      for (const Column& column : columns) all = (all << 8) | column.elements[i];
      seen.at(all) = true;
    }
  }
  EXPECT_EQ(std::count(seen.begin(), seen.end(), true), 255 * 255 * 255);
  EXPECT_EQ(Cases({int8, int8, int8, int8}, Domain::any, 0, false).batches(), 65536);
  const Cases wide({float32, float32}, Domain::finite, 0, true);
  EXPECT_EQ(wide.count_in(wide.batches() - 1), 65536);
}

TEST(Backends, NeedANameOfTheirOwn) {
  for (const char* const name : {"cuda:3", "reference", "mine"}) {
    if (name == std::string("mine")) add_device(name, make_backend("reference"));
    EXPECT_THAT([&] { add_device(name, make_backend("cpu")); },
                testing::ThrowsMessage<Error>(HasSubstr("is taken")));
  }
  EXPECT_EQ(sum(ones({5}, int32, Device("mine"))).item<int64_t>(), 5);
  EXPECT_THROW(add_device("null", nullptr), Error);
}

}  // namespace
}  // namespace samebits
