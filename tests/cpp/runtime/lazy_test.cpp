#include "graph/lazy.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <random>
#include <thread>

#include "graph/walk.h"
#include "runtime/fixtures.h"

namespace samebits {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Arrays = std::vector<Array>;
using Lazy = Runtime;
using Jit = Runtime;
using Threads = Runtime;

TEST_F(Lazy, NothingRunsUntilAValueIsReadAndNothingRunsTwice) {
  const Array y = (floats({1, 2}) * 2) + 1;
  EXPECT_EQ(launched(), 0);
  EXPECT_THAT(read(y), ElementsAre(3, 5));
  EXPECT_THAT(read(y), ElementsAre(3, 5));
  EXPECT_EQ(launched(), 1);
}

TEST_F(Lazy, NodesShapesAndViewsAreReclaimed) {
  const lazy::Census before = lazy::census();
  for (int n = 1; n < 50; ++n) {
    const Array x = flip(counting({n, 3})) + 1;
    if (n % 2 == 0) eval({x});
  }
  EXPECT_EQ(lazy::census().nodes, before.nodes);
  EXPECT_EQ(lazy::census().interned, before.interned);
  EXPECT_EQ(bytes_held(), 0);
}

TEST_F(Lazy, AReshapeSharesItsSourcesBuffer) {
  const Array x = counting({4, 256});
  const Array y = x + 1;
  const Array flat = reshape(reshape(y, {2, 512}), {1024});
  restart_counts();
  eval({reshape(x, {1024}), flat, y});
  EXPECT_EQ(launched(), 1);
  EXPECT_EQ(bytes_held(), 4096);
  EXPECT_EQ(read(flat).back(), 1024);
}

TEST_F(Lazy, EveryReshapeKeepsRowMajorOrder) {
  std::mt19937 random(7);
  const auto some_shape = [&] {
    Shape shape(1 + (random() % 5), 1);
    for (const int prime : {2, 2, 2, 3, 3, 5}) shape[random() % shape.size()] *= prime;
    return shape;
  };
  const DefaultDevice reference{Device("reference")};
  const std::vector<float> expected = read(counting({360}));
  for (int trial = 0; trial < 300; ++trial) {
    ASSERT_EQ(read(reshape(counting(some_shape()), some_shape()) * 1), expected);
  }
}

TEST_F(Lazy, EqualWorkIsDoneOnce) {
  const Array x = counting({1024});
  const Arrays twins = {sqrt(flip(x)), sqrt(flip(x))};
  restart_counts();
  eval(twins);
  EXPECT_EQ(bytes_held(), 4096);
  EXPECT_EQ(read(twins[1])[1023 - 81], 9);
}

TEST_F(Lazy, AHandleAloneDoesNotStoreAnIntermediate) {
  const Array x = counting({8, 128});
  const Array shifted = x - max(x, -1, kKeepDims);
  const Array weights = exp(shifted);
  const Array y = weights / sum(weights, -1, kKeepDims);
  restart_counts();
  eval({y});
  EXPECT_EQ(launched(), 1);
  EXPECT_EQ(peak_bytes(), 4096);
}

TEST_F(Lazy, ATemporaryIsKeptOnlyIfSomethingReachesIt) {
  const Array a = counting({16, 16});
  restart_counts();
  const Array dropped = matmul(matmul(a, a), a);
  eval({dropped});
  EXPECT_EQ(bytes_held(), 1024);

  const Array flipped = flip(matmul(a, a));
  eval({matmul(flipped, a)});
  EXPECT_EQ(bytes_held(), 2048);
  EXPECT_EQ(lazy::snapshot_for_evaluation(std::span(&flipped, 1), lazy::Repeats::store)
                .structure.nodes.size(),
            2);
}

TEST_F(Lazy, AHeldArrayIsStoredTheSecondTimeItIsComputed) {
  const Array x = counting({64});
  const Array held = sqrt(x);
  const Array view = flip(x);
  eval({held + view});
  EXPECT_EQ(lazy::buffer_of(held), nullptr);
  eval({held - view});
  EXPECT_NE(lazy::buffer_of(held), nullptr);
  EXPECT_EQ(lazy::buffer_of(view), nullptr);
}

TEST_F(Lazy, RunningStateThatIsNeverReadDoesNotPileUp) {
  Array state = counting({8});
  const int64_t before = lazy::census().nodes;
  for (int step = 1; step <= 200; ++step) {
    state = state + 1;
    ASSERT_EQ(sum(state).item<float>(), 28 + (8 * step));
    ASSERT_LE(lazy::census().nodes, before + 8);
  }
  EXPECT_LE(compiled(), 4);
}

TEST_F(Lazy, AMillionOperationsTakeBoundedNodesAndKernels) {
  Array x = counting<int32_t>({4});
  const Array one = asarray(std::vector<int32_t>(4, 1));
  const int64_t before = lazy::census().nodes;
  for (int i = 0; i < 1'000'000; ++i) {
    x = x + one;
    if (i % 1000 == 0) {
      ASSERT_LE(lazy::census().nodes, before + lazy::kMaxDepth);
    }
  }
  EXPECT_THAT(x.to_vector<int32_t>(), ElementsAre(1'000'000, 1'000'001, 1'000'002, 1'000'003));
  EXPECT_LE(compiled(), 10);
  EXPECT_LE(launched(), 10'000);
}

TEST_F(Lazy, ALongChainOfViewsIsCutToo) {
  Array x = counting({3});
  const int64_t before = lazy::census().nodes;
  for (int i = 0; i < 30'001; ++i) x = flip(x);
  EXPECT_LE(lazy::census().nodes, before + (3 * lazy::kMaxDepth));
  EXPECT_THAT(read(x), ElementsAre(2, 1, 0));
}

TEST_F(Lazy, AnUncutChainIsWalkedAndDestroyedWithoutRecursion) {
  const lazy::TraceScope scope;
  Array x = counting({1});
  for (int i = 0; i < 300'000; ++i) x = -x;
  EXPECT_EQ(lazy::snapshot_for_trace(std::span(&x, 1)).structure.nodes.size(), 300'001);
  EXPECT_EQ(launched(), 0);
}

TEST_F(Lazy, BadInputIsRefusedAtTheCall) {
  const Array x = floats({1, 2});
  const auto constant = [](const Shape& shape) { lazy::constant(0, DType::int8, shape, {}); };
  EXPECT_THAT(error_of(ErrorKind::value, [&] { constant(Shape(33, 1)); }), HasSubstr("32 axes"));
  EXPECT_THAT(error_of(ErrorKind::value, [&] { constant({2, -1}); }), HasSubstr("(2, -1)"));
  error_of(ErrorKind::memory, [&] { constant({1LL << 40, 0, 1LL << 40}); });
  error_of(ErrorKind::value, [] { (void)Array().shape(); });
  error_of(ErrorKind::value, [] { asarray(std::vector<float>(3), {2, 2}); });
  error_of(ErrorKind::type, [&] { (void)x.to_vector<double>(); });
  error_of(ErrorKind::value, [&] { (void)x.item<float>(); });
  EXPECT_THAT(error_of(ErrorKind::value, [&] { x + x.to_device(Device("reference")); }),
              HasSubstr("different devices"));
  EXPECT_THAT(error_of(ErrorKind::value, [] { const Math tier(std::bit_cast<Tier>(uint8_t{3})); }),
              HasSubstr("no such tier"));
  for (const char* name : {"", "gpu", "cuda:-1", "cuda:1x", "cuda:999", "_cpu:avx2:0"}) {
    error_of(ErrorKind::device, [&] { (void)Device(name); });
  }
}

TEST_F(Lazy, NodesThatBreakTheGraphsRulesAreRefused) {
  const Array x = counting({2, 3});
  const Array bytes = counting<int8_t>({2, 3});
  const Index unknown_axis = {.terms = {{.coefficient = 1, .variable = 1}}};
  const std::vector<std::function<void()>> broken = {
      [&] { lazy::map(Operation::add, DType::float32, x, counting({3, 2})); },
      [&] { lazy::map(Operation::add, DType::int8, bytes, bytes); },
      [&] { lazy::map(Operation::select, DType::float32, x, x, x); },
      [&] { lazy::map(Operation::sqrt, DType::float32, x, x); },
      [&] { lazy::reduce(Operation::subtract, x); },
      [&] { lazy::dot(x, x); },
      [&] { lazy::gather(x, x, 0); },
      [&] { lazy::reshape(x, {5}); },
      [&] { lazy::view(x, {2}, {.coordinates = {{}, unknown_axis}}); },
      [&] { lazy::constant(2, DType::bool_, {}, {}); }};
  for (const auto& build : broken) error_of(ErrorKind::internal, build);
}

TEST_F(Lazy, AnyNonZeroByteIsTrue) {
  const std::array bytes = {std::byte{0}, std::byte{1}, std::byte{200}};
  EXPECT_EQ(digest(from_bytes(bytes, DType::bool_, {3})),
            digest(asarray(std::vector{false, true, true})));
}

TEST_F(Lazy, ADigestDependsOnDTypeShapeAndBitsAlone) {
  const Array x = counting<int32_t>({2, 3});
  // libxxhash's XXH3_128bits of the line "int32 (2, 3)" and then the 24 bytes.
  EXPECT_EQ(digest(x), "e48ad6e6386c05d5f996c5af27ba61c3");
  EXPECT_EQ(digest(x), digest(flip(flip(x.to_device(Device("reference"))))));
  EXPECT_EQ(digest(x), digest(x.to_device(queued_device().first)));
  EXPECT_NE(digest(x), digest(reshape(x, {3, 2})));
  EXPECT_NE(digest(x), digest(bitcast(x, DType::uint32)));
  EXPECT_NE(digest(zeros({0, 2})), digest(zeros({2, 0})));
}

TEST_F(Lazy, OneEvalMayMixDevices) {
  const Arrays arrays = {counting({2}) + 1, counting({2}, Device("reference")) + 1, zeros({0})};
  eval(arrays);
  EXPECT_NE(lazy::buffer_of(arrays[0]), nullptr);
  EXPECT_NE(lazy::buffer_of(arrays[1]), nullptr);
  EXPECT_EQ(read(arrays[0]), read(arrays[1]));
}

TEST_F(Lazy, DefaultDevicesNestAndBelongToOneThread) {
  const Device outer;
  {
    const DefaultDevice inner{Device("reference")};
    EXPECT_EQ(zeros({1}).device().name(), "reference");
    std::thread([] { EXPECT_NE(Device().name(), "reference"); }).join();
  }
  EXPECT_EQ(Device(), outer);
  EXPECT_EQ(devices().front().name(), "cpu");
  EXPECT_EQ(devices().back().name(), "reference");
}

TEST_F(Jit, TracesOnceForEachSignature) {
  int traces = 0;
  const Function twice = jit([&](const Arrays& x) {
    ++traces;
    return Arrays{x[0] + x[0]};
  });
  EXPECT_THAT(read(twice({floats({1, 2})})[0]), ElementsAre(2, 4));
  EXPECT_THAT(read(twice({floats({3, 4}) + 1})[0]), ElementsAre(8, 10));
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(twice({asarray(std::vector<int8_t>{100})})[0].item<int8_t>(), -56);
  EXPECT_EQ(twice({asarray(std::vector<uint16_t>{100})})[0].item<uint16_t>(), 200);
  EXPECT_THAT(read(twice({counting({2}, Device("reference"))})[0]), ElementsAre(0, 2));
  EXPECT_EQ(twice({zeros({0, 3})})[0].shape(), Shape({0, 3}));
  EXPECT_EQ(traces, 5);
}

TEST_F(Jit, ResultsMayBeArgumentsCapturesConstantsAndRepeats) {
  for (const Device device : {Device(), Device("reference")}) {
    const DefaultDevice scope(device);
    const Array captured = floats({7});
    const Function function = jit([&](const Arrays& x) {
      const Array sum = x[0] + x[1];
      return Arrays{x[1], captured, zeros({0}), sum, reshape(sum, {1, 1}), ones({1}), sum};
    });
    const Array same = floats({1});
    EXPECT_EQ(function({same, same})[3].item<float>(), 2);
    std::vector<float> values;
    for (const Array& y : function({same, floats({4})})) {
      if (y.size() > 0) values.push_back(y.item<float>());
    }
    EXPECT_THAT(values, ElementsAre(4, 7, 5, 5, 1, 5));
  }
}

TEST_F(Jit, APendingCaptureIsComputedOnce) {
  const Array weights = flip(cumulative_sum(counting({4})));
  const Function function = jit([&](const Arrays& x) { return Arrays{sum(x[0] * weights)}; });
  const Array x = floats({1, 1, 1, 1});
  function({x});
  restart_counts();
  EXPECT_EQ(function({x})[0].item<float>(), 10);
  EXPECT_EQ(launched(), 1);
}

TEST_F(Jit, ANestedCallIsInlined) {
  const Function inner = jit([](const Arrays& x) { return Arrays{x[0] * 2}; });
  const Function outer = jit([&](const Arrays& x) { return inner({inner(x)[0] + 1}); });
  EXPECT_EQ(outer({floats({3})})[0].item<float>(), 14);
  EXPECT_EQ(launched(), 1);
}

TEST_F(Jit, ATracedValueCannotBeReadOrSmuggledOut) {
  Array leaked;
  const Function function = jit([&](const Arrays& x) {
    leaked = x[0] + 1;
    EXPECT_THAT(error_of(ErrorKind::value, [&] { read(leaked); }), HasSubstr("traced"));
    EXPECT_THAT(read(floats({1}) + 1), ElementsAre(2));
    return x;
  });
  function({floats({1})});
  error_of(ErrorKind::value, [&] { read(leaked); });
  error_of(ErrorKind::value, [&] { function({leaked}); });
  const Function other = jit([&](const Arrays& x) { return Arrays{x[0] + leaked}; });
  error_of(ErrorKind::value, [&] { other({floats({1})}); });
}

TEST_F(Jit, AFunctionThatThrowsLeavesNoTraceOpen) {
  const Function function = jit([](const Arrays& x) { return Arrays{x[0] + zeros({3})}; });
  error_of(ErrorKind::value, [&] { function({counting({2})}); });
  EXPECT_FALSE(lazy::is_tracing());
  EXPECT_THAT(read(function({counting({3})})[0]), ElementsAre(0, 1, 2));
}

TEST_F(Jit, OldTracesAreEvicted) {
  int traces = 0;
  const Function function = jit([&](const Arrays& x) {
    ++traces;
    return x;
  });
  for (int n = 1; n <= 300; ++n) function({counting({n})});
  function({counting({300})});
  EXPECT_EQ(traces, 300);
  function({counting({1})});
  EXPECT_EQ(traces, 301);
}

TEST_F(Jit, ExplainCountsWorkAndLaunchesNothing) {
  const Array weights = ones({32, 8}) * 3;
  const Explanation explanation =
      explain([&](const Arrays& x) { return Arrays{matmul(x[0], weights) + 1}; }, {ones({4, 32})});
  EXPECT_EQ(launched(), 0);
  ASSERT_EQ(explanation.kernels.size(), 1);
  const KernelReport& kernel = explanation.kernels[0];
  EXPECT_EQ(kernel.flop, (2 * 4 * 32 * 8) + (4 * 8));
  EXPECT_EQ(kernel.bytes, 4 * ((4 * 32) + (32 * 8) + (4 * 8)));
  EXPECT_THAT(kernel.source, HasSubstr("vfmadd"));
  EXPECT_GT(kernel.checks.size(), 2);
  EXPECT_THAT(explanation.table(), HasSubstr(kernel.name));
}

TEST_F(Threads, ShareNodesPlansAndTraces) {
  constexpr int kThreads = 8;
  const Device device;
  const Function doubled = jit([](const Arrays& x) { return Arrays{x[0] * 2}; });
  Arrays chain = {counting({16})};
  for (int i = 1; i < 100; ++i) chain.push_back(flip(chain.back()) + 1);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int seed = 0; seed < kThreads; ++seed) {
    threads.emplace_back([&, seed] {
      const DefaultDevice scope(device);
      std::mt19937 random(seed);
      for (int i = 0; i < 100; ++i) {
        const int link = std::min<int>(i + (random() % 4), 99);
        const int length = 1 + static_cast<int>(random() % 40);
        EXPECT_EQ(sum(chain[link]).item<float>(), 120 + (16 * link));
        EXPECT_EQ(read(doubled({counting({length})})[0]).back(), 2 * (length - 1));
      }
    });
  }
}

TEST_F(Threads, CompileAKernelOnce) {
  const Array x = counting({100});
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int i = 0; i < 8; ++i) threads.emplace_back([&] { eval({tanh(x)}); });
  }
  EXPECT_EQ(compiled(), 1);
}

TEST_F(Threads, AChildOfABusyProcessComputes) {
  const Device cpu("cpu");
  const Array x = ones({1 << 18}, DType::float32, cpu) + 1;
  const auto work = [&](int variety) {
    Array y = x;
    for (int i = 0; i < variety % 50; ++i) y = abs(y);
    return sum(y).item<float>() == 1 << 19;
  };
  std::atomic<int> variety = 0;
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(work(++variety));
  });
  std::vector<int> statuses(20, -1);
  for (int& status : statuses) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // Turns a deadlock into a failure.
      synchronize();
      _exit(work(variety) ? 0 : 1);
    }
    waitpid(child, &status, 0);
  }
  EXPECT_THAT(statuses, Each(0));
}

TEST_F(Threads, StaticDestructorsMayCompute) {
  static Array kept;
  const auto at_exit = [] {
    std::atexit([] { _exit(sum(kept + 1).item<float>() == 6 ? 42 : 1); });
    kept = counting({3});
    eval({kept * 2});
    std::exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(at_exit(), testing::ExitedWithCode(42), "");
}

}  // namespace
}  // namespace samebits
