#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/lazy.h"

/// The record of how a differentiated function built its results. It keeps each node's operands,
/// so the function may read values on the way. Without a Recording, nothing here costs anything.
namespace samebits::tape {

using Arrays = std::vector<Array>;
/// Nothing stands for zeros that need not be computed.
using Cotangent = std::optional<Array>;
using Cotangents = std::vector<Cotangent>;

/// All that a Rule may compute from: `build`, `fold` and `vmap` give these further axes.
struct Backward {
  Arrays inputs;
  Arrays saved;
  Arrays outputs;
  Arrays cotangents;         ///< Of the outputs.
  std::vector<bool> wanted;  ///< Whether each input needs its own.
};

/// Gives the cotangents of the inputs, and is linear in those of the outputs.
using Rule = std::function<Cotangents(const Backward&)>;

/// An operation whose derivative is its rule's, and not that of the nodes behind its values.
struct Call {
  Arrays inputs;
  Arrays saved;  ///< What else the rule needs. Only its own derivative passes through these.
  Arrays values;
  Rule rule;
  Tier tier = lazy::current_tier();
  Arrays outputs;  ///< Views that change nothing, one of each value.
};

/// One node, or one Call.
struct Entry {
  Array result;
  lazy::Origin origin;
  std::optional<View> view;  ///< Nothing for a reshape.
  std::shared_ptr<const Call> call;

  [[nodiscard]] std::span<const Array> operands() const;
  [[nodiscard]] std::span<const Array> results() const;
};

/// While one lives, this thread records the nodes that depend on what is watched. Nested ones share
/// a tape, so that an outer one sees the work of an inner derivative.
class Recording {
 public:
  Recording();
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  /// A new node with the value of a real array.
  [[nodiscard]] Array watch(const Array& x) const;
  /// What has been recorded since it began, operands first.
  [[nodiscard]] std::span<const Entry> entries() const;

 private:
  size_t start_;
  lazy::Uncut uncut_;
};

bool is_recording();

/// Whether a derivative may pass through the array, now or once its formula has been lifted.
bool is_followed(const Array& x);

/// The values of the call, which are real, with its rule for their derivative.
Arrays attach(Call call);

/// The call of which `x` is an output, or null.
std::shared_ptr<const Call> call_behind(const Array& x);

/// `lazy::dependents`, but an output of a call also has all that its rule needs for operands.
Arrays dependents(std::span<const Array> roots, lazy::Unknowns unknowns);

/// For the lazy store, which calls it on each new node while this thread is recording.
void note(const Array& x);

}  // namespace samebits::tape
