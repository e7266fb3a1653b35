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

// Only drafts have this mark, and the component's extent in the bits above it.
constexpr int kExtentShift = 15;
constexpr Marks kComponent = Marks{1} << (kExtentShift - 1);

constexpr std::pair<int64_t, int64_t> kAnyRange = {INT64_MIN, INT64_MAX};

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
      : drafts_(tape::dependents(roots, lazy::kDraft)) {
    const lazy::Uncut whole;
    for (const Array& x : drafts_) {
      linear_.find(x);
      if (guarded_.contains(ArrayAccess::id(x))) continue;
      if (const auto call = tape::call_behind(x)) {
        guard(*call);
      } else {
        guarded_.emplace(ArrayAccess::id(x), guard(x));
      }
    }
  }

  [[nodiscard]] Guarded of(const Array& x) const {
    const auto found = guarded_.find(ArrayAccess::id(x));
    return found == guarded_.end() ? Guarded{x, {}} : found->second;
  }

 private:
  void guard(const tape::Call& call) {
    tape::Call guarded = call;
    for (tape::Arrays* list : {&guarded.inputs, &guarded.saved, &guarded.values}) {
      for (Array& x : *list) x = of(x).value;
    }
    const tape::Arrays outputs = tape::attach(std::move(guarded));
    for (size_t i = 0; i < outputs.size(); ++i) {
      guarded_.emplace(ArrayAccess::id(call.outputs[i]),
                       Guarded{outputs[i], of(call.values[i]).spoiled});
    }
  }

  Guarded guard(const Array& x) {
    Recipe recipe(x);
    recipe.unknowns = lazy::unknowns_of(x) & ~lazy::kDraft;
    const std::array<Array, 3> drafts = recipe.operands;
    std::array<Spoiled, 3> spoiled;
    for (int i = 0; i < operand_count(recipe.node); ++i) {
      Guarded operand = of(drafts.at(i));
      recipe.operands.at(i) = std::move(operand.value);
      spoiled.at(i) = std::move(operand.spoiled);
    }
    const auto& [a, b, c] = spoiled;
    switch (recipe.node.kind) {
      case NodeKind::gather: return guard_gather(recipe, drafts[1], a, b);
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

  /// One of the axes that a gather's source has merged.
  struct Component {
    Word position;
    std::optional<Linear> linear;
    int64_t extent = 0;
    int64_t stride = 1;
  };

  Component component(const Array& position, int64_t extent, int64_t stride) {
    return {Word(of(position).value), linear_.find(position), extent, stride};
  }

  /// What `with_component` has recorded in an index, the last axis first.
  std::vector<Component> components_of(const Array& index) {
    std::vector<Component> components;
    int64_t stride = 1;
    for (lazy::Origin link = lazy::origin_of(index); is_component(link.node);
         link = lazy::origin_of(link.operands[1])) {
      const auto extent = static_cast<int64_t>(link.node.payload >> kExtentShift);
      components.push_back(component(link.operands[2], extent, stride));
      stride *= extent;
    }
    return components;
  }

  /// A view of a gather's source that does the work of the linear components.
  struct Table {
    Shape shape;
    View view;
    const Component* gathered = nullptr;  ///< The one that is left for the gather's axis, if any.
  };

  /// Nothing if more than one component is not linear, or if the table would outgrow the source.
  static std::optional<Table> table_for(const Recipe& gather,
                                        const std::vector<Component>& components) {
    const Shape& source = gather.operands[0].shape();
    const size_t axis = gather.node.payload;
    Table table{gather.shape, identity_view(source.size())};
    std::optional<Linear> offset = Linear{0, Shape(source.size())};
    for (const Component& each : components) {
      if (each.linear) offset = sum(*offset, *each.linear, each.stride, gather.shape);
      if (!offset || (!each.linear && std::exchange(table.gathered, &each))) return std::nullopt;
    }
    for (size_t other = 0; other < source.size(); ++other) {
      if (other == axis || source[other] != 1) continue;
      table.view.coordinates[other] = {};
      if (table.gathered != nullptr && offset->slopes[other] == 0) table.shape[other] = 1;
    }
    if (table.gathered != nullptr) {
      table.shape[axis] = 1;
      if (std::exchange(offset->slopes[axis], table.gathered->stride) != 0 ||
          element_count(table.shape) > element_count(source) / table.gathered->extent) {
        return std::nullopt;
      }
      table.shape[axis] = table.gathered->extent;
    }
    const Index coordinate = table.view.coordinates[axis] = offset->index();
    const auto [least, most] = offset->range(table.shape);
    if (least < 0) table.view.conditions.push_back(coordinate);
    if (most >= source[axis])
      table.view.conditions.push_back(affine(coordinate, -1, source[axis] - 1));
    return table;
  }

  Guarded guard_gather(const Recipe& gather, const Array& index, const Spoiled& in_source,
                       Spoiled spoiled) {
    const Array& source = gather.operands[0];
    const auto axis = static_cast<int>(gather.node.payload);
    std::vector<Component> components = components_of(index);
    if (components.empty() || !table_for(gather, components)) {
      components = {component(index, source.shape()[axis], 1)};
    }
    const Table table = table_for(gather, components).value();
    // In a loop's body, the guard is a part of the body.
    const Marks marks = has_mark(lazy::origin_of(index).node, kStepwise) ? kStepwise : 0;
    Array clamped;
    for (const Component& each : components) {
      const auto [least, most] = each.linear ? each.linear->range(gather.shape) : kAnyRange;
      if (least >= 0 && most < each.extent) continue;
      const Word bits(lazy::marked(each.position.bitcast(DType::uint64).array(), marks));
      const Word is_outside = bits >= each.extent;
      spoiled = either(spoiled, is_outside.array());
      if (&each == table.gathered) clamped = select(is_outside, 0, each.position).array();
    }
    const auto read = [&](const Array& x) {
      const Array seen = view_of(x, table.shape, table.view);
      return table.gathered != nullptr ? lazy::gather(seen, clamped, axis) : seen;
    };
    return {read(source), either(spoiled, in_source ? read(*in_source) : in_source)};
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
        const Array flag = lazy::state(or_false(initial, state.operands[0]), axis,
                                       state.shape[axis], result.unknowns);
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

bool is_ready(const Array& x) {
  return (lazy::unknowns_of(x) & ~mapped_variables()) == lazy::kDraft;
}

}  // namespace

// A select that always takes `index`, and so vanishes once the draft is complete.
Array with_component(const Array& index, const Array& position, int64_t extent) {
  const Word whole(index);
  const Word linked = select(whole.constant(true, DType::bool_), whole, Word(position));
  return lazy::marked(linked.array(), kComponent | (static_cast<Marks>(extent) << kExtentShift));
}

bool is_component(const Node& node) { return has_mark(node, kComponent); }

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
