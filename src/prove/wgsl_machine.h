#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "prove/wgsl_syntax.h"
#include "prove/wgsl_values.h"

namespace samebits::proving {

/// An element of a storage buffer, where `active` holds.
struct Access {
  const Declaration* buffer = nullptr;
  smt::Term index;
  smt::Term active;
};

/// What a shader's run depends on and does, besides its arguments.
class Environment {
 public:
  virtual ~Environment() = default;
  /// A result for a call of one of the module's functions, whose body then does not run.
  virtual std::optional<Value> summary(const std::string& function,
                                       std::span<const Value> arguments) = 0;
  virtual Value uniform(const Declaration& variable);
  virtual Value load(const Access& access);
  /// `mask` has the bits of each word that change.
  virtual void store(const Access& access, const Value& value, smt::Term mask);
};

/// Runs a function on terms. Both ways of a branch run, each under its condition, and loops unroll.
Value run_wgsl(const Module& module, Environment& environment, const std::string& function,
               std::span<const Value> arguments);

}  // namespace samebits::proving
