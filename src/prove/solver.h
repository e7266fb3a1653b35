#pragma once

#include <samebits/prove.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "prove/smt.h"

namespace samebits::proving {

struct Query {
  std::string name;
  std::string claim;
  smt::Term violation;
  std::vector<std::pair<std::string, smt::Term>> shown;  ///< What a witness consists of.
  /// It is asked with these uninterpreted first. A witness counts only once they are not.
  smt::Abstraction abstraction = smt::kEverything;
  /// If there is one, it is asked before that. It can be true if the violation can.
  smt::Term shortcut{};
};

using Model = std::map<std::string, uint64_t>;

/// Runs SAMEBITS_Z3, else the z3 on the PATH. A witness also goes into `model`.
Obligation solve(const Query& query, int timeout, Model* model = nullptr);

/// Fills in a Proof's obligations. It may throw smt::Unsupported.
struct Task {
  std::string subject;
  std::function<void(Proof&)> run;
};

/// Runs the tasks side by side, each in a smt::Scope.
std::vector<Proof> run_tasks(const std::vector<Task>& tasks, const ProveOptions& options);

}  // namespace samebits::proving
