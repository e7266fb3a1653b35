#include "ops/reads.h"

#include <samebits/ops.h>

#include <algorithm>
#include <iterator>

#include "graph/store.h"
#include "ops/lifting.h"
#include "ops/linear.h"
#include "ops/views.h"
#include "ops/word.h"

namespace samebits::ops {
namespace {

/// A bool for each element, or nothing if none can be spoiled.
using Spoiled = std::optional<Array>;

struct Guarded {
  Array value;
  Spoiled spoiled;
};

Spoiled either(const Spoiled& a, const Spoiled& b) {
  if (!a || !b) return a ? a : b;
  return ArrayAccess::id(*a) == ArrayAccess::id(*b) ? *a : (Word(*a) | Word(*b)).array();
}

Array or_false(const Spoiled& spoiled, const Array& model) {
  return spoiled ? *spoiled : lazy::constant(0, DType::bool_, model.shape(), model.device());
}

/// What a fold along the axis makes of its operand's spoiled elements.
Spoiled folded(const Spoiled& spoiled, int axis, const Shape& shape) {
  if (!spoiled) return {};
  return broadcast_to(any(*spoiled, axis, spoiled->ndim() == std::ssize(shape)), shape);
}

Array faulting_where(const Array& spoiled, const Array& value) {
  const Word flags(spoiled.ndim() > 0 ? spoiled : lazy::reshape(spoiled, {1}));
  const Word position = select(flags, flags.constant(-1, DType::int64), 0);
  const Array table =
      lazy::constant(0, DType::bool_, Shape(flags.shape().size(), 1), value.device());
  const Array read = lazy::reshape(lazy::gather(table, position.array(), 0), value.shape());
  return lazy::map(Operation::select, value.dtype(), read, value, value);
}

class ReadGuard {
 public:
  explicit ReadGuard(std::span<const Array> roots)
      : drafts_(lazy::dependents(roots, lazy::kDraft)) {
    const lazy::Uncut whole;
    for (const Array& x : drafts_) {
      linear_.find(x);
      guarded_.emplace(ArrayAccess::id(x), guard(x));
    }
  }

  [[nodiscard]] Guarded of(const Array& x) const {
    const auto found = guarded_.find(ArrayAccess::id(x));
    return found == guarded_.end() ? Guarded{x, {}} : found->second;
  }

 private:
  Guarded guard(const Array& x) {
    Recipe recipe(x);
    const std::array<Array, 3> drafts = recipe.operands;
    std::array<Spoiled, 3> spoiled;
    for (int i = 0; i < operand_count(recipe.node); ++i) {
      Guarded operand = of(drafts.at(i));
      recipe.operands.at(i) = std::move(operand.value);
      spoiled.at(i) = std::move(operand.spoiled);
    }
    const auto& [a, b, c] = spoiled;
    switch (recipe.node.kind) {
      case NodeKind::gather: return guard_gather(recipe, linear_.find(drafts[1]), a, b);
      case NodeKind::loop: return guard_loop(recipe, drafts[1]);
      case NodeKind::view:
        return {recipe.build(), a ? lazy::view(*a, recipe.shape, recipe.view.value()) : a};
      case NodeKind::reduce:
      case NodeKind::scan:
      case NodeKind::decay: return {recipe.build(), folded(either(a, b), -1, recipe.shape)};
      case NodeKind::dot:
        return {recipe.build(), either(folded(a, -1, recipe.shape), folded(b, -2, recipe.shape))};
      case NodeKind::map: break;
      default: return {recipe.build(), {}};
    }
    if (recipe.node.operation != Operation::select) {
      return {recipe.build(), either(either(a, b), c)};
    }
    if (const std::optional<Linear> condition = linear_.find(drafts[0])) {
      return of(drafts.at(condition->constant != 0 ? 1 : 2));
    }
    if (!b && !c) return {recipe.build(), a};
    const Word chosen =
        select(Word(recipe.operands[0]), Word(or_false(b, x)), Word(or_false(c, x)));
    return {recipe.build(), either(a, chosen.array())};
  }

  static Guarded guard_gather(const Recipe& gather, const std::optional<Linear>& position,
                              const Spoiled& in_source, const Spoiled& in_index) {
    const Array& source = gather.operands[0];
    const auto axis = static_cast<int>(gather.node.payload);
    const int64_t extent = source.shape()[axis];
    const auto [least, most] = position ? position->range(gather.shape) : std::pair(extent, extent);
    if (position && least >= 0 && most < extent) {
      View view = identity_view(gather.shape.size());
      for (size_t other = 0; other < gather.shape.size(); ++other) {
        if (source.shape()[other] != gather.shape[other]) view.coordinates[other] = {};
      }
      view.coordinates[axis] = position->index();
      return {lazy::view(source, gather.shape, view),
              in_source ? lazy::view(*in_source, gather.shape, view) : in_source};
    }
    const Word index(gather.operands[1]);
    const Word is_outside = index.bitcast(DType::uint64) >= extent;
    const Array clamped = select(is_outside, 0, index).array();
    return {lazy::gather(source, clamped, axis),
            either(either(is_outside.array(), in_index),
                   in_source ? lazy::gather(*in_source, clamped, axis) : in_source)};
  }

  /// A loop carries one more state: whether any of its values has been spoiled so far.
  Guarded guard_loop(Recipe& result, const Array& draft_update) {
    const auto [entry, is_new] = loops_.try_emplace(ArrayAccess::id(draft_update));
    Guarded& loop = entry->second;
    if (is_new) {
      loop.value = result.operands[1];
      Spoiled initial;
      Spoiled next;
      for (lazy::Origin link = lazy::origin_of(draft_update); link.node.kind == NodeKind::update;
           link = lazy::origin_of(link.operands[2])) {
        initial = either(initial, of(lazy::origin_of(link.operands[0]).operands[0]).spoiled);
        next = either(next, of(link.operands[1]).spoiled);
      }
      loop.spoiled = initial;
      if (next) {
        const Recipe state(result.operands[0]);
        const auto axis = static_cast<int>(state.node.payload);
        const Array flag =
            lazy::state(or_false(initial, state.operands[0]), axis, state.shape[axis], 0);
        loop.value = lazy::update(flag, (Word(flag) | Word(*next)).array(), loop.value);
        loop.spoiled = lazy::loop(flag, loop.value, result.node.payload);
      }
    }
    result.operands[1] = loop.value;
    return {result.build(), loop.spoiled};
  }

  std::vector<Array> drafts_;
  LinearArrays linear_;
  std::unordered_map<uint32_t, Guarded> guarded_;  ///< By draft.
  /// By a draft's last update: the new last update, and where the results are spoiled.
  std::unordered_map<uint32_t, Guarded> loops_;
};

bool is_ready(const Array& x) { return lazy::unknowns_of(x) == lazy::kDraft; }

}  // namespace

std::vector<Array> guard_reads(std::vector<Array> arrays) {
  std::vector<Array> ready;
  std::ranges::copy_if(arrays, std::back_inserter(ready), is_ready);
  const ReadGuard guard(ready);
  for (Array& x : arrays) {
    if (!is_ready(x)) continue;
    const auto [value, spoiled] = guard.of(x);
    // Building a loop's result once more lets a long chain be cut there, between two loops.
    x = lazy::origin_of(value).node.kind == NodeKind::loop ? Recipe(value).build() : value;
    if (spoiled) x = faulting_where(*spoiled, x);
  }
  return arrays;
}

}  // namespace samebits::ops
