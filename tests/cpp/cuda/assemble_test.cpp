/// The PTX of all the programs is held against NVIDIA's assembler, which needs no GPU.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <set>

#include "cuda/programs.h"

namespace samebits::cuda_test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Empty if the assembler accepts the text without a warning; otherwise what it says.
std::string complaints(const std::string& ptx, const std::string& architecture) {
  const std::string path = fmt::format("{}samebits_{}.ptx", testing::TempDir(), getpid());
  std::ofstream(path) << ptx;
  const char* chosen = std::getenv("PTXAS");
  const std::string command = fmt::format("'{}' -O0 -arch={} -o /dev/null '{}' 2>&1",
                                          chosen != nullptr ? chosen : "ptxas", architecture, path);
  FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  if (pipe == nullptr) return "no shell could be started";
  std::string output;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
  if (pclose(pipe) != 0) output += "ptxas failed; it must be on PATH, or be named by PTXAS";
  std::remove(path.c_str());
  return output;
}

/// In an entry that starts early, only prefetches may come before the wait. A non-coherent load is
/// outside the memory model, so the wait would not order it.
void expect_to_wait_first(const std::string& ptx) {
  for (size_t start = ptx.find(".entry"); start != std::string::npos;) {
    const size_t end = ptx.find(".entry", start + 1);
    const std::string entry = ptx.substr(start, end - start);
    start = end;
    if (entry.find("griddepcontrol") == std::string::npos) continue;
    const size_t wait = entry.find("\n  griddepcontrol.wait;");
    EXPECT_EQ(entry.find("global.nc"), std::string::npos);
    EXPECT_EQ(entry.find("cs.nc"), std::string::npos);
    for (const char* later : {"ld.global", "st.global", "shared.global", "atom.", "bra", "ret;"})
      EXPECT_GT(entry.find(later), wait) << later;
  }
}

class Assembler : public testing::TestWithParam<std::string> {
 protected:
  static Device device() { return Device("_sim:" + GetParam()); }

  static std::string source_of(const Function& function, const std::vector<Array>& arguments) {
    const Explanation explanation = explain(function, arguments);
    EXPECT_EQ(explanation.kernels.size(), 1);
    return explanation.kernels.at(0).source;
  }

  /// Returns all the text that was assembled.
  static std::string assemble(const std::vector<Program>& programs) {
    std::set<std::string> seen;
    std::string all;
    for (const Program& program : programs) {
      for (const auto& kernel : explain(program.function, program.inputs_on(device())).kernels) {
        if (!seen.insert(kernel.source).second) continue;
        EXPECT_EQ(complaints(kernel.source, GetParam()), "") << program.name;
        expect_to_wait_first(kernel.source);
        all += kernel.source;
      }
    }
    return all;
  }
};

TEST_P(Assembler, RefusesABrokenModule) {
  EXPECT_THAT(complaints(".version 7.0\n.target sm_80\n.entry f() { nonsense; }", GetParam()),
              HasSubstr("nonsense"));
}

TEST_P(Assembler, AcceptsEveryPrimitive) {
  const std::string all = assemble(primitive_programs());
  for (const char* inexact : {".ftz", ".approx", "div.full", "add.f32", "mul.f32", "mul.f64"}) {
    EXPECT_THAT(all, Not(HasSubstr(inexact)));
  }
}

TEST_P(Assembler, AcceptsEveryGenerator) {
  const std::string all = assemble(generator_programs(0));
  for (const char* used : {"ld.global.nc.v4", "st.global.v4", "ld.shared.v4", "shfl.sync.bfly",
                           "ld.relaxed.gpu", "cp.async.cg", "cp.async.ca", "st.local", "atom."}) {
    EXPECT_TRUE(all.find(used) != std::string::npos) << used;
  }
  for (const char* on_hopper : {"st.shared::cluster", "griddepcontrol.wait"})
    EXPECT_EQ(all.find(on_hopper) != std::string::npos, GetParam() == "sm_90") << on_hopper;
}

TEST_P(Assembler, ChainsOfHalfArithmeticStayInPairsOnHopper) {
  const auto chain = [](const std::vector<Array>& x) {
    return std::vector{maximum(x[0] * x[1] + x[1], x[0])};
  };
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Array x = zeros({1 << 20}, dtype, device());
    const std::string source = source_of(chain, {x, x});
    EXPECT_EQ(source.find(".f32") == std::string::npos, GetParam() == "sm_90");
    EXPECT_EQ(complaints(source, GetParam()), "");
  }
}

TEST_P(Assembler, IndicesAreWideOnlyWhereTheyMustBe) {
  const auto doubled = [](const std::vector<Array>& x) { return std::vector{x[0] + x[0]}; };
  const auto source = [&](int64_t length) {
    return source_of(doubled, {zeros({length}, DType::int8, device())});
  };
  EXPECT_THAT(source(1 << 20), Not(HasSubstr("mad.lo.s64")));
  const std::string wide = source((int64_t{1} << 32) + 65);
  EXPECT_THAT(wide, HasSubstr("mad.lo.s64"));
  EXPECT_EQ(complaints(wide, GetParam()), "");
}

INSTANTIATE_TEST_SUITE_P(Cuda, Assembler, testing::Values("sm_80", "sm_90"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace samebits::cuda_test
