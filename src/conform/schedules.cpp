// Level 3: a kernel of each generator gives the interpreter's bits however it is run.

#include <fmt/core.h>
#include <samebits/samebits.h>

#include "conform/cases.h"
#include "conform/checks.h"
#include "conform/guarded_run.h"
#include "graph/graph.h"

namespace samebits::conformance {
namespace {

using X = const std::vector<Array>&;

/// Row i of the result depends on row i of the first argument, and on no other row of it.
struct Workload {
  const char* name;
  DType dtype;
  std::vector<Shape> shapes;
  Array (*function)(X);
  Tier tier = Tier::exact;
};

std::vector<Workload> workloads() {
  using enum DType;
  const auto product = [](X x) { return matmul(x[0], x[1]); };
  const auto attention = [](X x) { return nn::attention(x[0], x[1], x[2], {}, true); };
  const std::vector<Shape> heads = {{4, 37, 32}, {1, 150, 32}, {1, 150, 32}};
  return {
      {"map", float32, {{67, 1031}, {1031}}, [](X x) { return (x[0] * x[1]) + (x[0] / 3); }},
      {"bytes", int8, {{9, 1003}}, [](X x) { return pad(flip(x[0], 1) * 3, {{0, 0}, {2, 0}}); }},
      {"transpose", float16, {{5, 67, 130}}, [](X x) { return matrix_transpose(x[0]) + 1; }},
      {"gather", int64, {{33, 65}, {101}}, [](X x) { return take(x[1], x[0] % 101); }},
      {"fold",
       uint32,
       {{45, 19}},
       [](X x) {
         return fold(11, x[0], [](const Array&, const Array& h) { return (h ^ (h >> 3)) * 77; });
       }},
      {"softmax", float32, {{41, 777}}, [](X x) { return nn::softmax(x[0]); }},
      {"long-sum", float32, {{4, 20011}}, [](X x) { return sum(x[0], 1); }},
      {"column-sum", bfloat16, {{5, 301, 37}}, [](X x) { return sum(x[0], 1); }},
      {"argmax", int16, {{23, 515}}, [](X x) { return argmax(x[0], 1); }},
      {"scan", float32, {{19, 333}}, [](X x) { return cumulative_sum(x[0], 1); }},
      {"long-scan", float32, {{4, 20011}}, [](X x) { return cumulative_sum(x[0], 1); }},
      {"sort", float32, {{4, 300}}, [](X x) { return sort(x[0]); }},
      {"argsort", int64, {{23, 13}}, [](X x) { return argsort(x[0], 1, true); }},
      {"scatter-add",
       float32,
       {{5, 11, 12}, {50}, {50, 12}},
       [](X x) { return scatter_add(x[0], astype(x[1] * 64, int32) % 11, x[2], 1); }},
      {"matmul", float32, {{67, 301}, {301, 45}}, product},
      {"tensor-matmul", bfloat16, {{136, 72}, {72, 136}}, product, Tier::tensor},
      {"convolution",
       float32,
       {{4, 9, 11, 5}, {3, 3, 5, 7}},
       [](X x) { return nn::conv2d(x[0], x[1], 1, 1); }},
      {"attention", float32, heads, attention},
      {"tensor-attention", float16, heads, attention, Tier::tensor},
  };
}

/// A Workload with its seeded arguments and their right result.
class Trial {
 public:
  Trial(const Suite& suite, const Workload& workload, ConformResult& result)
      : workload_(workload), result_(result), math_(workload.tier) {
    std::mt19937_64 random(seed_for(suite, result));
    std::vector<Array> on_host;
    for (const Shape& shape : workload.shapes) {
      const Column values = ordinary_values(workload.dtype, element_count(shape), random);
      on_host.push_back(reshape(upload(values, Device("reference")), shape));
      arguments_.push_back(on_host.back().to_device(suite.device));
    }
    wanted_ = download(workload.function(on_host));
  }

  void run(const std::vector<Variant>& variants) {
    const auto function = [&](X x) { return std::vector{workload_.function(x)}; };
    for (const Variant& variant : variants) {
      const GuardedRun run = run_guarded(function, arguments_, variant);
      if (!run.damage.empty()) {
        result_.outcome = ConformResult::Outcome::violated;
        result_.problem =
            fmt::format("with {}, {}, in a guard band or an input", variant.name, run.damage);
        return;
      }
      if (!compare(run.result, wanted_, "with " + variant.name, result_)) return;
    }
  }

  /// The second size and later ones run kernels whose sizes are parameters.
  void run_batches() {
    const int64_t rows = workload_.shapes[0][0];
    for (const int64_t count : {rows, int64_t{1}, int64_t{2}, rows - 1}) {
      std::vector<Array> some = arguments_;
      some[0] = get_item(some[0], {Slice{.stop = count}});
      eval(some);
      Column wanted = wanted_;
      wanted.elements.resize(wanted.elements.size() / rows * count);
      if (!compare(download(workload_.function(some)), wanted,
                   fmt::format("in a batch of {}", count), result_))
        return;
    }
  }

 private:
  const Workload& workload_;
  ConformResult& result_;
  Math math_;
  std::vector<Array> arguments_;
  Column wanted_;
};

}  // namespace

std::vector<Check> schedule_checks(const Suite& suite) {
  struct Aspect {
    const char* name;
    const char* statement;
    std::vector<Variant> variants;
  };
  const std::vector<Aspect> aspects = {
      {"schedules",
       "each schedule gives the interpreter's bits, and writes nothing else",
       {{"the usual schedule"},
        {"the plain schedule", {.plain = true}},
        {"late loads, for one unit", {.early_loads = false}, 1},
        {"the schedule for 512 units", {}, 512}}},
      {"launches",
       "surplus blocks and repeated launches change nothing",
       {{.name = "37 surplus blocks", .surplus_blocks = 37}, {.name = "3 launches", .repeats = 3}}},
      {"batches", "a row has the same bits in a batch of any size", {}}};
  std::vector<Check> checks;
  for (const Workload& workload : workloads()) {
    for (const Aspect& aspect : aspects) {
      const auto run = [&suite, workload, aspect](ConformResult& result,
                                                  const std::function<void()>&) {
        Trial trial(suite, workload, result);
        aspect.variants.empty() ? trial.run_batches() : trial.run(aspect.variants);
      };
      checks.push_back({{3, workload.name, aspect.name, "", aspect.statement}, 1, run});
    }
  }
  return checks;
}

}  // namespace samebits::conformance
