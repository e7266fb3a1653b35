#pragma once

#include <span>
#include <string>
#include <vector>

#include "emit/wgsl/wgsl.h"
#include "prove/routines.h"

namespace samebits::proving {

/// A map kernel's text, and what the launcher gives it.
struct Launched {
  const Checked& checked;
  const Module& module;
  std::span<const wgsl::Binding> bindings;
  std::span<const int64_t> bytes;  ///< Of each input and output, padded.
};

/// What one invocation of a shader does to memory.
class Invocation : private Contracts {
 public:
  struct Write {
    uint32_t output;
    smt::Term active;
    smt::Term word;
    smt::Term value;
    smt::Term mask;
  };

  /// Runs the shader. The block's number is `group.x + group.y * groups.x`, and z is 0. Anything
  /// else that the text makes of those three is arbitrary, and named after `label`.
  Invocation(const Launched& launched, const std::string& label, smt::Term block, smt::Term thread);

  /// The invocations of a workgroup.
  static uint64_t threads(const Launched& launched);

  /// Whether it accesses memory outside a binding, or writes an input.
  [[nodiscard]] smt::Term strays() const { return strays_; }
  [[nodiscard]] const std::vector<Write>& writes() const { return writes_; }
  /// The bits that it writes of one word.
  [[nodiscard]] smt::Term written(uint32_t output, smt::Term word) const;

 private:
  struct Place {
    uint32_t buffer;
    std::vector<smt::Term> words;
  };

  Place place_of(const Access& access);
  Value uniform(const Declaration& variable) override;
  Value load(const Access& access) override;
  void store(const Access& access, const Value& value, smt::Term mask) override;

  const Launched& launched_;
  const Nest& nest_;
  smt::Term strays_ = smt::truth(false);
  std::vector<Write> writes_;
};

}  // namespace samebits::proving
