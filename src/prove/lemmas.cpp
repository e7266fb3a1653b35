#include "prove/lemmas.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include "base/names.h"
#include "emit/reciprocal.h"
#include "prove/integers.h"
#include "prove/routines.h"

namespace samebits {
namespace proving {
namespace {

using namespace smt;

/// The magic number's inequality, for every divisor of each length at once.
std::vector<Query> reciprocals() {
  std::vector<Query> queries;
  for (int bits = 2; bits <= 31; ++bits) {
    const Term divisor =
        variable("divisor", kInteger, (uint64_t{1} << (bits - 1)) + 1, mask_of(bits));
    const Term n = variable("n", kInteger, 0, mask_of(31));
    const Reciprocal<Term> reciprocal(divisor, bits, number);
    const Term scale = power_of_two(32 + reciprocal.shift);
    const auto is_close = [&](Term multiplier) {
      return at_most(scale, multiplier * divisor) &
             at_most(multiplier * divisor, scale + power_of_two(bits));
    };
    queries.push_back(
        {fmt::format("{}-bits-inequality", bits),
         "The multiplier has 32 bits, and times the divisor it is just above the scale.",
         ~(is_close(reciprocal.multiplier) & less(reciprocal.multiplier, power_of_two(32))),
         {{"divisor", divisor}}});
    // Times the divisor, the quotient q is right if q * divisor <= n < (q + 1) * divisor.
    const Term multiplier = variable("multiplier", kInteger, 0, mask_of(32));
    const Term quotient = variable("quotient", kInteger, 0, mask_of(31));
    const Term is_quotient =
        at_most(quotient * divisor, n) & less(n, (quotient + number(1)) * divisor);
    const Term is_result = at_most(quotient * scale, n * multiplier) &
                           less(n * multiplier, (quotient + number(1)) * scale);
    queries.push_back({fmt::format("{}-bits-quotient", bits),
                       "Any such multiplier gives the quotient.",
                       is_close(multiplier) & is_quotient & ~is_result,
                       {{"divisor", divisor}, {"multiplier", multiplier}, {"n", n}}});
  }
  return queries;
}

/// What lets a kernel's proof speak of a block's number instead of its place in the grid.
std::vector<Query> numbering() {
  const auto coordinate = [](const char* name) { return variable(name, kInteger, 0, 65535); };
  const Term width = coordinate("width");
  const Term height = coordinate("height");
  const auto is_inside = [&](Term x, Term y) { return less(x, width) & less(y, height); };
  const auto number_of = [&](Term x, Term y) { return x + (y * width); };
  const Term x = coordinate("x");
  const Term y = coordinate("y");
  const Term u = coordinate("u");
  const Term v = coordinate("v");
  const Term block = variable("block", kInteger, 0, mask_of(32));
  const Term row = block / width;
  return {{"distinct",
           "Workgroups have distinct numbers of 32 bits.",
           is_inside(x, y) & is_inside(u, v) &
               ((equal(number_of(x, y), number_of(u, v)) & ~(equal(x, u) & equal(y, v))) |
                ~less(number_of(x, y), power_of_two(32))),
           {{"x", x}, {"y", y}, {"u", u}, {"v", v}, {"width", width}}},
          {"complete",
           "Each number below the size of the grid is a workgroup's.",
           less(block, width * height) & ~is_inside(block - (row * width), row),
           {{"block", block}, {"width", width}, {"height", height}}}};
}

}  // namespace

std::vector<Proof> run_lemmas(const std::vector<Lemma>& lemmas, const std::string& only, bool slow,
                              const ProveOptions& options) {
  std::vector<Task> tasks;
  for (const Lemma& lemma : lemmas) {
    if ((lemma.is_slow && !slow) || !has_parts(lemma.name, only)) continue;
    tasks.push_back({lemma.name, [&](Proof& proof) {
                       for (const Query& query : lemma.queries())
                         proof.obligations.push_back(solve(query, options.timeout));
                     }});
  }
  if (!tasks.empty()) return run_tasks(tasks, options);
  throw Error(
      ErrorKind::value,
      fmt::format("prove: no {}lemma has \"{}\" in its name.", slow ? "" : "quick ", only),
      "give parts of a name such as prelude/less_f32 or rewrite/ctz, or include the slow lemmas.");
}

}  // namespace proving

std::vector<Proof> prove_lemmas(const std::string& only, bool slow, const ProveOptions& options) {
  using namespace proving;
  std::vector<Lemma> lemmas = prelude_lemmas(prelude());
  for (Lemma& lemma : rewrite_lemmas()) lemmas.push_back(std::move(lemma));
  lemmas.push_back({"index/reciprocal", reciprocals});
  lemmas.push_back({"index/numbering", numbering});
  return run_lemmas(lemmas, only, slow, options);
}

}  // namespace samebits
