#pragma once

#include <functional>
#include <string>
#include <vector>

#include "prove/solver.h"
#include "prove/wgsl_syntax.h"

namespace samebits::proving {

/// A fact about the compiler. Its queries are made from the code that they are about.
struct Lemma {
  std::string name;  ///< "prelude/add_f32".
  std::function<std::vector<Query>()> queries;
  bool is_slow = false;
};

/// The routines of a WGSL prelude keep their contracts.
std::vector<Lemma> prelude_lemmas(const Module& module);

/// The integer operations, as src/ops rewrites them into primitives, have their defined results.
std::vector<Lemma> rewrite_lemmas();

/// Runs those whose names have the parts in `only`.
std::vector<Proof> run_lemmas(const std::vector<Lemma>& lemmas, const std::string& only, bool slow,
                              const ProveOptions& options);

}  // namespace samebits::proving
