// Level 4: random fused programs give the interpreter's bits.

#include "conform/checks.h"
#include "conform/random_program.h"

namespace samebits::conformance {

std::vector<Check> program_checks(const Suite& suite) {
  const auto run = [&suite](ConformResult& result, const std::function<void()>&) {
    const RandomProgram program(seed_for(suite, result), suite.types, false);
    const auto agrees = [&](size_t steps) {
      const auto on = [&](Device device) {
        return download(program.run(program.arguments(device), steps));
      };
      result.statement = program.text(steps);
      return compare(on(suite.device), on(Device("reference")), "in the last value", result);
    };
    if (agrees(program.length())) return;
    // The shortest beginning that fails takes the program's place.
    for (size_t steps = 1; steps < program.length(); ++steps) {
      if (!agrees(steps)) return;
    }
    result.statement = program.text(program.length());
  };
  std::vector<Check> checks(suite.quick ? 50 : 500);
  for (size_t i = 0; i < checks.size(); ++i)
    checks[i] = {{4, "program", std::to_string(i)}, 1, run};
  return checks;
}

}  // namespace samebits::conformance
