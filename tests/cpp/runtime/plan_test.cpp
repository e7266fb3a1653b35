#include "check/plan.h"

#include <algorithm>
#include <cmath>

#include "check/check.h"
#include "fuse/fuse.h"
#include "graph/walk.h"
#include "runtime/fixtures.h"
#include "runtime/planner.h"

namespace samebits {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Arrays = std::vector<Array>;
using Caches = Runtime;
using Memory = Runtime;
using Plans = Runtime;

Graph graph_of(const Array& root) {
  const auto snapshot = lazy::snapshot_for_evaluation(std::span(&root, 1), lazy::Repeats::store);
  return to_graph(snapshot.structure).graph;
}

TEST_F(Caches, FloatScalarsAndBuffersAreParameters) {
  for (int i = 0; i < 20; ++i) {
    const auto number = static_cast<float>(i);
    EXPECT_EQ((floats({number}) * (number + 0.5)).item<float>(), number * (number + 0.5));
  }
  EXPECT_EQ(compiled(), 1);
}

TEST_F(Caches, SharingIsPartOfTheKey) {
  const Array a = floats({5});
  const Array b = floats({3});
  EXPECT_EQ((a - a).item<float>(), 0);
  EXPECT_EQ((a - b).item<float>(), 2);
  EXPECT_EQ(((a - b) * a).item<float>(), 10);
  EXPECT_EQ(((a - b) * b).item<float>(), 6);
}

TEST_F(Caches, IntegerScalarsCompileTwice) {
  const Array x = counting<int64_t>({5});
  for (const int64_t k : std::vector<int64_t>{3, 4, 5, -7, 1LL << 40, INT64_MIN, 64, 3}) {
    EXPECT_EQ((x + k).to_vector<int64_t>()[4], 4 + k);
  }
  EXPECT_EQ(compiled(), 2);
}

TEST_F(Caches, AssigningEachColumnCompilesTwice) {
  for (const int64_t rows : {4, 1 << 16}) {
    const DefaultDevice device(fresh_device());
    Array cache = asarray(std::vector<float>(rows * 40), {rows, 40});
    restart_counts();
    for (int64_t t = 0; t < 40; ++t) {
      cache = set_item(cache, {Slice{}, t}, floats(std::vector<float>(rows, t)));
      eval({cache});
    }
    EXPECT_LE(compiled(), 2);
    EXPECT_EQ(read(get_item(cache, {rows - 1})), read(counting({40})));
  }
}

TEST_F(Caches, SoftmaxOverManyLengthsNeedsFewKernels) {
  for (int n = 1; n <= 400; ++n) {
    const std::vector<float> y = read(nn::softmax(counting({3, n})));
    ASSERT_NEAR(y.back(), (1 - std::exp(-1.0)) / (1 - std::exp(-n)), 1e-6) << n;
  }
  EXPECT_LE(compiled(), 25);
}

TEST_F(Caches, DecodingStopsCompiling) {
  constexpr int64_t kLength = 1024;
  const Array token = asarray(std::vector<float>(12 * 64, 0.5), {12, 1, 64});
  const auto attend = [&](const Array& cache) {
    return read(matmul(nn::softmax(matmul(token, matrix_transpose(cache))), cache));
  };
  Array grown = token;
  Array filled = zeros({12, kLength, 64});
  for (int64_t t = 1; t < kLength; ++t) {
    if (t == 12) restart_counts();
    grown = concat({grown, token * 1}, 1);
    filled = set_item(filled, {Slice{}, Slice{t - 1, t}}, token * 1);
    ASSERT_NEAR(attend(grown).back(), 0.5, 1e-4);
    ASSERT_NEAR(attend(get_item(filled, {Slice{}, Slice{0, t}})).back(), 0.5, 1e-4);
    ASSERT_EQ(compiled() * (t >= 12), 0) << "at token " << t;
  }
}

TEST_F(Caches, LargeWorkGetsTightRangesAndAlignment) {
  KernelCache cache(*context_of({}).backend, 100);
  const auto parameters = [&](int64_t length) {
    const std::vector<Fusion> fusions = fuse(graph_of(ones({length}) * 2));
    return cache.kernels_for(fusions)[0]->checked->kernel().nest.parameters;
  };
  constexpr int64_t kLarge = 1 << 22;
  EXPECT_THAT(parameters(5), ElementsAre());
  EXPECT_THAT(parameters(6), ElementsAre(Parameter{1, 1024, 1}));
  EXPECT_THAT(parameters(5), ElementsAre());
  EXPECT_THAT(parameters(2000), ElementsAre(Parameter{1025, 4096, 1}));
  EXPECT_THAT(parameters(1'500'000), ElementsAre(Parameter{(kLarge / 4) + 1, kLarge, 1}));
  EXPECT_THAT(parameters(kLarge - 1), ElementsAre(Parameter{(kLarge / 2) + 1, kLarge, 1}));
  EXPECT_THAT(parameters(kLarge), ElementsAre(Parameter{(kLarge / 2) + 16, kLarge, 16}));
}

TEST_F(Caches, SizesThatWereEqualByChanceMayPartLater) {
  const Array x = counting<int32_t>({1});
  for (const auto& [a, b] : {std::pair(2, 2), {3, 3}, {4, 4}, {5, 6}, {7, 7}}) {
    EXPECT_EQ((((x + a) * 100) + b).item<int32_t>(), (100 * a) + b);
  }
}

TEST_F(Caches, TheLeastRecentlyUsedKernelIsEvictedAndReleased) {
  QueuedBackend backend;
  KernelCache cache(backend, 2);
  const Array x = counting({8});
  const auto compiles = [&](const Array& y) {
    restart_counts();
    cache.kernels_for(fuse(graph_of(y)));
    return compiled() == 1;
  };
  EXPECT_TRUE(compiles(-x));
  EXPECT_TRUE(compiles(abs(x)));
  EXPECT_FALSE(compiles(-x));
  EXPECT_TRUE(compiles(sqrt(x)));
  EXPECT_FALSE(compiles(-x));
  EXPECT_TRUE(compiles(abs(x)));
  EXPECT_EQ(backend.live_executables, 2);
}

TEST_F(Caches, OldPlansAreEvicted) {
  const Array x = counting<int32_t>({1});
  const auto is_cached = [&](int k) {
    const Array y = x + k;
    const auto snapshot = lazy::snapshot_for_evaluation(std::span(&y, 1), lazy::Repeats::store);
    const size_t hash = HashStructure()(snapshot.structure);
    return context_of({}).programs.find(snapshot.structure, hash) != nullptr;
  };
  const int count = kCachedPrograms + 1;
  for (int k = 1; k <= count; ++k) eval({x + k});
  EXPECT_FALSE(is_cached(1));
  EXPECT_TRUE(is_cached(2));
  EXPECT_TRUE(is_cached(count));
}

/// Leaves the stores out of every schedule but the plain one.
Kernel forgetful_schedule(const Nest& nest, const Profile& profile, ScheduleOptions options) {
  Kernel kernel = schedule(nest, profile, options);
  for (Instruction& instruction : kernel.stages.back().instructions) {
    if (!options.plain && instruction.opcode == Opcode::store) {
      instruction = {.opcode = Opcode::barrier};
    }
  }
  return kernel;
}

TEST_F(Caches, ARejectedScheduleFallsBackWithAWarningUnlessStrict) {
  KernelCache cache(*context_of({}).backend, 10, forgetful_schedule);
  const std::vector<Fusion> fusions = fuse(graph_of(counting({100}) + 1));
  error_of(ErrorKind::rejected, [&] { cache.kernels_for(fusions); });

  unsetenv("SAMEBITS_DEBUG");
  std::vector<std::string> warnings;
  set_warning_handler([&](const std::string& text) { warnings.push_back(text); });
  const auto kernels = cache.kernels_for(fusions);
  set_warning_handler({});
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("plain schedule")));
  EXPECT_EQ(kernels[0]->checked->kernel(),
            schedule(fusions[0].nest, kernels[0]->checked->profile(), {.plain = true}));
}

TEST_F(Plans, EachKindOfBrokenPlanIsRejected) {
  const Array a = counting({8, 16});
  const Array product = matmul(matmul(a, counting({16, 32})), counting({32, 4}));
  const Graph graph =
      graph_of(take(matmul(product, counting({4, 2})), counting<int64_t>({3}), 0) * 2);
  const std::vector<Fusion> fusions = fuse(graph);
  const auto compiled = context_of({}).kernels.kernels_for(fusions);
  std::vector<const Checked*> kernels;
  kernels.reserve(compiled.size());
  for (const auto& kernel : compiled) kernels.push_back(kernel->checked.get());
  const Plan sound = make_plan(graph, fusions, kernels);
  ASSERT_EQ(sound.steps.size(), 4);
  ASSERT_FALSE(sound.steps[1].arguments.empty());
  check_plan(graph, fusions, kernels, sound);

  const BufferId temporary = sound.steps[0].outputs[0];
  const std::vector<std::pair<std::string, std::function<void(Plan&)>>> breaks = {
      {"wiring", [](Plan& plan) { plan.steps.pop_back(); }},
      {"wiring", [](Plan& plan) { std::ranges::reverse(plan.steps[0].inputs); }},
      {"wiring", [](Plan& plan) { plan.steps[0].inputs[0] = 99; }},
      {"wiring", [](Plan& plan) { plan.steps[0].outputs = {plan.steps[0].inputs[0]}; }},
      {"wiring", [](Plan& plan) { plan.steps[3].scalars = {1}; }},
      {"wiring", [](Plan& plan) { std::swap(plan.buffers[0], plan.buffers[1]); }},
      {"wiring", [&](Plan& plan) { plan.outputs = {temporary}; }},
      {"sizes", [&](Plan& plan) { plan.buffers[temporary].bytes -= 4; }},
      {"sizes", [&](Plan& plan) { plan.buffers[temporary].dtype = DType::int32; }},
      {"launch guard", [](Plan& plan) { ++plan.steps[1].arguments[0]; }},
      {"faults", [](Plan& plan) { plan.steps[3].can_fault = false; }},
      {"after it is freed", [&](Plan& plan) { plan.steps[0].dead.push_back(temporary); }},
      {"after it is freed", [](Plan& plan) { plan.steps[3].dead.push_back(plan.outputs[0]); }},
      {"does not live", [&](Plan& plan) { plan.steps[2].dead.push_back(temporary); }},
      {"before it is written", [&](Plan& plan) {
         plan.steps[0].outputs[0] = plan.buffers.size();
         plan.buffers.push_back(sound.buffers[temporary]);
       }}};
  for (const auto& [cause, spoil] : breaks) {
    Plan plan = sound;
    spoil(plan);
    EXPECT_THAT(error_of(ErrorKind::rejected, [&] { check_plan(graph, fusions, kernels, plan); }),
                HasSubstr(cause));
  }

  Plan twice = {.buffers = sound.buffers, .steps = {sound.steps[0], sound.steps[0]}};
  twice.steps[0].dead.clear();
  const auto check_twice = [&] {
    check_plan(graph, std::vector(2, fusions[0]), std::vector(2, kernels[0]), twice);
  };
  EXPECT_THAT(error_of(ErrorKind::rejected, check_twice), HasSubstr("aliasing"));
}

TEST_F(Memory, LargeBlocksWasteUnderTwoPercent) {
  for (size_t bytes = 1; bytes < size_t{1} << 50; bytes += 1 + (bytes / 37)) {
    const size_t size = size_class(bytes);
    ASSERT_GE(size, bytes);
    ASSERT_EQ(size_class(size), size);
    ASSERT_LE(size, bytes + (bytes < (1 << 20) ? 64 + (bytes / 8) : bytes / 50));
  }
}

TEST_F(Memory, DeadBuffersAreReused) {
  const auto [device, backend] = queued_device();
  Array x = counting({1000}, device);
  for (int i = 0; i < 100; ++i) eval({x = x + 1});
  EXPECT_EQ(backend->allocations, 2);
  EXPECT_EQ(backend->waits, 0);
  EXPECT_EQ(read(x)[5], 105);
}

TEST_F(Memory, IdleBlocksGoBackOldestFirst) {
  QueuedBackend backend;
  Pool pool(backend, "test", 4096);
  {
    const Block large(pool, 1 << 20);
    for (const size_t bytes : {2048, 1024, 512, 1536}) const Block small(pool, bytes);
    EXPECT_EQ(backend.allocated, (1 << 20) + 5120);
  }
  EXPECT_EQ(backend.allocated, 3072);
}

TEST_F(Memory, IdleBlocksMakeRoom) {
  const auto [device, backend] = queued_device();
  backend->capacity = 6000;
  counting({1024}, device);
  EXPECT_EQ(read(counting({1280}, device)).back(), 1279);
}

TEST_F(Memory, RunningOutIsAnErrorAfterWhichEverythingWorks) {
  const auto [device, backend] = queued_device();
  backend->capacity = 10'000;
  const Array x = counting({1024}, device);
  Array ballast = counting({1024}, device);
  const Array y = x + 1;
  EXPECT_THAT(error_of(ErrorKind::memory, [&] { eval({y}); }), HasSubstr("4096 bytes"));
  EXPECT_EQ(bytes_held(), 8192);
  EXPECT_EQ(max(x).item<float>(), 1023);
  ballast = {};
  EXPECT_EQ(read(y).back(), 1024);
}

TEST_F(Memory, AnImpossibleArrayIsAnErrorOnEveryDevice) {
  for (const Device device : devices()) {
    error_of(ErrorKind::memory, [&] { eval({ones({1LL << 46}, DType::int64, device)}); });
  }
  EXPECT_EQ(bytes_held(), 0);
}

TEST_F(Memory, MoreBlocksThanAGpuStartsAreAnErrorOfTheUser) {
  for (const char* const name : {"_sim:sm_90", "_sim:webgpu", "_sim:webgpu:32"}) {
    const Array x = ones({1LL << 23, 1LL << 23}, DType::float32, Device(name));
    for (const Array& y : {x, sum(expand_dims(x, 2) * ones({4}, x.dtype(), x.device()), 2)}) {
      EXPECT_THAT(error_of(ErrorKind::memory, [&] { eval({y}); }),
                  testing::HasSubstr("too many elements"));
    }
  }
}

TEST_F(Memory, AnIntermediateWithoutRoomIsComputedAgain) {
  const auto [device, backend] = queued_device();
  backend->capacity = 1 << 16;
  const Array x = counting({256}, device);
  const Array differences = abs(expand_dims(x, 1) - x);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(read(max(differences, 1))[0], 255);
}

TEST_F(Memory, TemporariesAreFreedAsSoonAsTheyAreDead) {
  const Array a = eye(64);
  eval({a});
  Array x = counting({64, 64});
  for (int i = 0; i < 20; ++i) x = matmul(x, a);
  restart_counts();
  eval({x});
  EXPECT_EQ(launched(), 20);
  EXPECT_LT(peak_bytes(), 4 * 64 * 64 * 4);
  EXPECT_EQ(read(x), read(counting({64, 64})));
}

TEST_F(Memory, ThePeakOfAFusedKernelIsItsOutputAndScratch) {
  const Array x = counting({1000, 1001});
  restart_counts();
  eval({nn::softmax(x * 2)});
  EXPECT_GE(peak_bytes(), 4'004'000);
  EXPECT_LE(peak_bytes(), 4'004'000 * 1.02);

  const Array long_row = counting({1 << 22}, fresh_device(make_cpu_backend(0, 4)));
  restart_counts();
  const Array total = sum(long_row);
  eval({total});
  EXPECT_GT(peak_bytes(), bytes_held());
}

// NOLINTNEXTLINE(misc-multiple-inheritance): how GoogleTest adds a parameter to a fixture.
class Indices : public Runtime, public testing::WithParamInterface<const char*> {
 protected:
  static Array pick(const Array& x, int64_t index) {
    return take(x, asarray(std::vector<int64_t>{index}), 0);
  }
  static void expect_spoiled(const Array& x) {
    error_of(ErrorKind::index, [&] { read(x); });
  }

 private:
  DefaultDevice device_{GetParam() == std::string("queued") ? queued_device().first
                                                            : Device(GetParam())};
};
INSTANTIATE_TEST_SUITE_P(, Indices, testing::Values("cpu", "reference", "queued"));

TEST_P(Indices, AFaultRaisesAtEveryReadOfWhatFollowsFromIt) {
  const Array bad = pick(counting({4}), 4);
  eval({bad});
  const Array derived = jit([](const Arrays& x) { return Arrays{x[0] + 1}; })({bad * 2})[0];
  for (const Array& x : {bad, derived, bad, reshape(bad, {})}) expect_spoiled(x);
  error_of(ErrorKind::index, [&] { digest(bad); });
  error_of(ErrorKind::index, [&] { (void)bad.to_device(fresh_device()); });
  EXPECT_THAT(read(pick(counting({4}), 3)), ElementsAre(3));
}

TEST_P(Indices, ArraysComputedBesideAFaultAreSound) {
  const Array table = counting({4}) + 1;
  const Array good = pick(table, 1);
  const Array shared = floats({2}) * 2;
  const Array bad = pick(table, 9) + shared;
  eval({table, good, shared, bad});
  expect_spoiled(bad);
  EXPECT_THAT(read(table), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(read(good), ElementsAre(2));
  EXPECT_THAT(read(shared), ElementsAre(4));
}

TEST_P(Indices, AFaultOutlivesItsWordAndSpoilsNoLaterUserOfIt) {
  const Array table = counting({4});
  const Array index = asarray(std::vector<int64_t>{1});
  const Array bad = pick(table, 7);
  Array spoiled = bad + 1;
  Array sound = floats({0});
  eval({bad, spoiled});
  for (size_t i = 0; i < 2 * kFaultBatchWords; ++i) {
    eval({spoiled = take(table, index, 0) + spoiled});
    eval({sound = sound + take(table, index, 0)});
  }
  expect_spoiled(spoiled);
  expect_spoiled(sound + bad);
  expect_spoiled(bad + sound);
  EXPECT_THAT(read(sound), ElementsAre(2 * kFaultBatchWords));
}

TEST_F(Plans, GathersWaitOnlyToRecycleTheirWords) {
  const auto [device, backend] = queued_device();
  const Array index = counting<int64_t>({4}, device);
  Array x = counting({4}, device);
  for (size_t i = 0; i < 4 * kFaultBatchWords; ++i) eval({x = take(x, index, 0)});
  EXPECT_EQ(backend->waits, 4);
  EXPECT_EQ(backend->fault_allocations, 1);
  EXPECT_THAT(read(x), ElementsAre(0, 1, 2, 3));
}

}  // namespace
}  // namespace samebits
