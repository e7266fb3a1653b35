#pragma once

#include <map>
#include <optional>
#include <string>

#include "prove/wgsl_machine.h"

/// The routines of the WGSL prelude that stand for primitives.
namespace samebits::proving {

const Module& prelude();

struct Routine {
  Operation operation;
  DType dtype;
  DType source;  ///< Of the last operand.

  /// What it gives by its contract: the primitive's result, but any NaN for a float32 NaN.
  [[nodiscard]] Value result(std::span<const Value> arguments) const;
};

/// By name.
const std::map<std::string, Routine>& routines();

/// Takes each routine by its contract, if the module has it letter for letter as the prelude does.
class Contracts : public Environment {
 public:
  explicit Contracts(const Module& module) : module_(module) {}
  std::optional<Value> summary(const std::string& function,
                               std::span<const Value> arguments) override;

 private:
  bool is_unchanged(const std::string& name);

  const Module& module_;
  std::map<std::string, bool> is_unchanged_;
};

}  // namespace samebits::proving
