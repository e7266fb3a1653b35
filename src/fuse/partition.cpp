/// Kernels grow backward from the last node that must be stored. Each node that a kernel needs is
/// visited after all its users, so the places at which it is needed are known, and it either joins
/// the kernel or is stored by an earlier one.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "fuse/axes.h"
#include "fuse/cones.h"
#include "fuse/exchange.h"
#include "fuse/group.h"
#include "graph/loops.h"

namespace samebits::fusion {
namespace {

// What one kernel may hold. These bound compile time, registers and the depth of `lower`.
constexpr size_t kMaxVisits = 640;
constexpr size_t kMaxLoads = 48;
constexpr size_t kMaxArguments = 224;  ///< Buffers and scalars, and all that may yet become one.
constexpr size_t kMaxOutputs = 16;
constexpr size_t kMaxEpilogue = 160;
constexpr int kMaxQuotients = 48;
constexpr int kMaxLoops = 8;  ///< Besides those nested in the last.
/// Tensor cores outrun any arithmetic on a factor that they use this often.
constexpr int64_t kHighReuse = 128;
constexpr int64_t kTileRows = 128;
/// Below this many elements, a launch costs more than repeated arithmetic.
constexpr int64_t kSmallWork = int64_t{1} << 16;

/// Whether the offset visits each position in [0, count) once, as the axes run over their extents.
bool is_mixed_radix(const Index& offset, algebra::Extents extents, int64_t count) {
  std::vector<IndexTerm> terms = offset.terms;
  std::ranges::sort(terms, {}, [](const IndexTerm& term) { return std::abs(term.coefficient); });
  int64_t stride = 1;
  for (const IndexTerm& term : terms) {
    if (term.quotient || std::abs(term.coefficient) != stride) return false;
    stride *= extents[term.variable];
  }
  return stride == count;
}

/// What earlier attempts at a kernel have found.
struct Attempt {
  AxisSet joined = 0;  ///< Axes that a fold needs as one, as the attempt before numbered them.
  NodeId cut = 0;      ///< Nodes before this one are read from memory, but for views and leaves.
};

/// One attempt at the kernel that writes `root`.
class Grower {
 public:
  Grower(const Graph& graph, const Profile& profile, std::vector<NodeState>& states, NodeId root,
         Attempt attempt)
      : graph_(graph),
        profile_(profile),
        states_(states),
        root_(root),
        attempt_(attempt),
        axes_(graph, states, places_, root) {
    const PlaceId place = places_.intern({.coordinates = axes_.span_root(attempt.joined)});
    demand(root, place, {.axes = axes_.of_root()});
    root_offset_ = algebra::flatten(places_[place].coordinates, graph.shape_of(root));
  }

  /// Returns nothing, or else undoes its work and returns what to try next.
  std::optional<Attempt> grow() {
    // Scratch and the fault words take a binding each.
    const int64_t room = profile_.max_bindings - 2;
    const bool is_tight = std::cmp_less(room, 4 * kMaxVisits) && attempt_.cut == 0;
    NodeId last_fit = root_;
    while (!frontier_.empty() && axes_.wanted_as_one() == 0) {
      const auto next = frontier_.extract(frontier_.begin());
      visit(next.key(), next.mapped());
      if (is_tight && !is_in_body() && bindings() <= room) last_fit = next.key();
    }
    Attempt next = attempt_;
    if (axes_.wanted_as_one() != 0) {
      next.joined = axes_.wanted_as_one();
    } else if (is_tight && bindings() > room) {
      next.cut = std::max<NodeId>(last_fit, 1);
    } else {
      return std::nullopt;
    }
    for (const auto& [id, state] : std::views::reverse(undo_)) states_[id] = state;
    return next;
  }

  Group finish() && {
    for (GroupOutput& output : group_.outputs) {
      output.spans_row =
          axes_.row_kind() == NodeKind::scan || (axes_of(output.frame) & axes_.row()) != 0;
    }
    group_.axes = axes_.list();
    return std::move(group_);
  }

 private:
  [[nodiscard]] bool is_in_body() const {
    return axes_.steps() != 0 && std::ranges::any_of(frontier_, [&](const auto& entry) {
             return belongs_to_body(entry.first, entry.second);
           });
  }

  /// How many the kernel would take if it grew no further.
  [[nodiscard]] int64_t bindings() const {
    std::vector<NodeId> buffers = loaded_;
    for (const GroupOutput& output : group_.outputs) buffers.push_back(output.node);
    for (NodeId id : frontier_ | std::views::keys) {
      while (graph_.nodes[id].kind == NodeKind::view && !states_[id].stored)
        id = graph_.nodes[id].operands[0];
      if (graph_.nodes[id].kind == NodeKind::input || operand_count(graph_.nodes[id]) > 0)
        buffers.push_back(id);
    }
    std::ranges::sort(buffers);
    int64_t count = 0;
    for (const NodeId id :
         std::ranges::subrange(buffers.begin(), std::ranges::unique(buffers).begin())) {
      const auto size = static_cast<int64_t>(size_of(graph_.nodes[id].dtype));
      count += ((element_count(graph_.shape_of(id)) - 1) / (profile_.window_bytes / size)) + 1;
    }
    return count;
  }

  NodeState& change(NodeId id) {
    undo_.emplace_back(id, states_[id]);
    return states_[id];
  }

  void demand(NodeId id, PlaceId place, Context context) {
    Demand& demand = frontier_[id];
    if (std::ranges::count(demand.places, place) == 0) demand.places.push_back(place);
    demand.context.axes |= context.axes;
    demand.context.under_dot |= context.under_dot;
    demand.context.under_tensor_dot |= context.under_tensor_dot;
    demand.context.under_gather |= context.under_gather;
    demand.context.in_loop |= context.in_loop;
  }

  void visit(NodeId id, const Demand& demand) {
    const Node& node = graph_.nodes[id];
    const NodeState& state = states_[id];
    const bool is_leaf = operand_count(node) == 0;
    const bool is_output = id == root_ || (state.stored && !is_leaf);
    // A network has few threads, so what is stored anyway stays with the loop or fold behind it.
    const bool is_apart =
        has_mark(node, kStored) || (is_output && axes_.paired() != 0 && state.cone.has_fold);
    const bool joins = node.kind != NodeKind::input && (id == root_ || !is_apart) &&
                       (id == root_ || !is_output || can_write(id, demand)) &&
                       (is_leaf || take(id, demand));
    if (!joins) {
      loads_ += demand.places.size();
      loaded_.push_back(id);
      if (node.kind != NodeKind::input) change(id).stored = true;
      return;
    }
    group_.members.try_emplace(id, kNone);
    visits_ += demand.places.size();
    if (node.kind == NodeKind::scalar) ++scalars_;
    if (is_output) {
      group_.outputs.push_back({id, places_[demand.places[0]].coordinates});
      change(id).written = true;
    }
    if (state.open_uses == 0) {
      for (int i = 0; i < operand_count(node); ++i) --change(node.operands[i]).open_uses;
    }
  }

  /// Whether this kernel can be the one that stores a node which later ones read.
  [[nodiscard]] bool can_write(NodeId id, const Demand& demand) const {
    if (id < attempt_.cut || states_[id].open_uses != 0 || demand.places.size() != 1) return false;
    if (demand.context.under_dot || demand.context.under_gather) return false;
    const Place& place = places_[demand.places[0]];
    if (!place.guard.empty() || group_.outputs.size() >= kMaxOutputs) return false;
    const AxisSet row = axes_.row();
    const AxisSet axes = axes_of(place.coordinates);
    if ((axes & ~row) != (axes_.of_root() & ~row)) return false;
    const bool row_is_open =
        axes_.row_kind() != NodeKind::scan && axes_.row_kind() != NodeKind::decay;
    if (!row_is_open && axes != axes_.of_root()) return false;
    const Shape& shape = graph_.shape_of(id);
    const Index offset = algebra::flatten(place.coordinates, shape);
    const int64_t count = element_count(shape);
    return places_.volume(axes) == count && (algebra::compare(offset, root_offset_) == 0 ||
                                             is_mixed_radix(offset, places_.extents(), count));
  }

  /// Makes the node a member and demands its operands, if that is possible and pays.
  bool take(NodeId id, const Demand& demand) {
    const Node& node = graph_.nodes[id];
    const bool is_due = belongs_to_body(id, demand);
    if (node.kind == NodeKind::state) return true;  // Its loop has demanded its operand.
    if (node.kind == NodeKind::view) return take_view(id, demand, is_due);
    if (axes_.is_paired_fold(id)) return take_fold(id, demand);
    const bool has_room = is_due || (visits_ + demand.places.size() <= kMaxVisits &&
                                     loads_ < kMaxLoads && id >= attempt_.cut &&
                                     loaded_.size() + scalars_ + frontier_.size() < kMaxArguments);
    if (node.kind == NodeKind::loop) return take_loop(id, demand, has_room);
    if (!has_room) return false;
    if (is_fold(node)) return axes_.paired() == 0 && take_fold(id, demand);
    // A network that does not fit is cut after an exchange, and never within one.
    if (is_exchange(graph_, node) && !pair_folds(id, demand) && id != root_ &&
        states_[id].body.open_loops == 0) {
      return false;
    }
    if (id != root_ && !is_due && (ends_product(node, demand) || !pays_to_compute(id, demand)))
      return false;
    if (node.kind == NodeKind::gather && demand.context.under_gather) return false;
    for (const PlaceId place : demand.places) {
      if (node.kind == NodeKind::gather) {
        const Index index = places_.add_gathered(graph_.shape_of(node.operands[0])[node.payload]);
        Context inside = demand.context;
        inside.under_gather = true;
        this->demand(node.operands[0], places_.gather_source(graph_, node, place, index), inside);
        this->demand(node.operands[1], place, demand.context);
      } else {
        for (int i = 0; i < operand_count(node); ++i) {
          this->demand(node.operands[i], place, demand.context);
        }
      }
    }
    return true;
  }

  /// Gives the reductions of an exchange their axis, if the kernel has no folds or loops besides.
  bool pair_folds(NodeId id, const Demand& demand) {
    const PlaceId place = demand.places[0];
    if (axes_.row() != 0 || axes_.steps() != 0 || has_mark(graph_.nodes[root_], kStored) ||
        !can_write(id, demand)) {
      return false;
    }
    return axes_.pair(graph_.nodes[id], place, max_paired_axes(profile_));
  }

  /// Whether the node stays with the loop that needs it, whatever the budgets. Storing it would
  /// take memory for every step, if it is possible at all.
  [[nodiscard]] bool belongs_to_body(NodeId id, const Demand& demand) const {
    if (states_[id].body.open_loops != 0) return true;
    if (!demand.context.in_loop || demand.context.under_gather || demand.places.size() != 1) {
      return false;
    }
    const Node& node = graph_.nodes[id];
    return states_[id].body.is_stepwise ||
           (node.kind == NodeKind::view &&
            element_count(graph_.shape_of(id)) > element_count(graph_.shape_of(node.operands[0])));
  }

  /// The results of the loop of which this is one.
  [[nodiscard]] auto results_beside(NodeId id) const {
    const auto is_result = [&](NodeId other) {
      return other < graph_.nodes.size() && graph_.nodes[other].kind == NodeKind::loop &&
             graph_.nodes[other].operands[1] == graph_.nodes[id].operands[1];
    };
    NodeId first = id;
    NodeId end = id;
    while (is_result(first - 1)) --first;
    while (is_result(end)) ++end;
    return std::views::iota(first, end);
  }

  /// Whether a loop would run once for each element here, and in no other kernel.
  [[nodiscard]] bool suits_loop(NodeId id, const Demand& demand) const {
    const Place& place = places_[demand.places[0]];
    const AxisSet used = axes_of(place.coordinates);
    const bool repeats = (demand.context.axes & ~used & ~axes_.steps()) != 0 ||
                         element_count(graph_.shape_of(id)) < places_.volume(used);
    const bool has_product =
        axes_.row_kind() > NodeKind::scan || has_mark(graph_.nodes[root_], kStored);
    // A body comes on top of the budgets, so it needs a kernel that is far from full.
    const bool is_crowded = std::popcount(axes_.steps()) >= kMaxLoops || 2 * visits_ > kMaxVisits;
    if (!place.guard.empty() || repeats || has_product || axes_.paired() != 0 ||
        (is_crowded && !belongs_to_body(id, demand))) {
      return false;
    }
    return std::ranges::all_of(results_beside(id), [&](NodeId result) {
      const auto own = frontier_.find(result);
      const Demand& wanted = own == frontier_.end() ? demand : own->second;
      return wanted.places == std::vector{demand.places[0]} && !wanted.context.under_dot &&
             !wanted.context.under_gather && states_[result].open_uses == 0 &&
             (!states_[result].stored || can_write(result, wanted));
    });
  }

  /// The first result that is visited decides for all of them.
  bool take_loop(NodeId id, const Demand& demand, bool has_room) {
    const Node& state = graph_.nodes[graph_.nodes[id].operands[0]];
    const NodeId last = graph_.nodes[id].operands[1];
    const bool must_join = id == root_ || states_[id].body.open_loops != 0;
    if (decided_loops_.insert(last).second && (must_join || (has_room && suits_loop(id, demand)))) {
      open_loop(id, demand);
    }
    if (!group_.members.contains(last)) return false;
    const AxisId axis = group_.members[id] = group_.members[last];
    Context inside = demand.context;
    inside.axes |= axis_bit(axis);
    inside.in_loop = true;
    this->demand(last, places_.loop_body(state, demand.places[0], axis), inside);
    return true;
  }

  /// Gives a loop its axis, and demands its initial values and the results that must be stored.
  void open_loop(NodeId id, const Demand& demand) {
    const Node& node = graph_.nodes[id];
    const NodeId last = node.operands[1];
    const AxisId axis = axes_.add_steps(graph_.shape_of(last)[graph_.nodes[last].payload]);
    for (const NodeId update : updates_of(graph_, id)) {
      const NodeId state = graph_.nodes[update].operands[0];
      group_.members[update] = group_.members[state] = axis;
      this->demand(graph_.nodes[state].operands[0], demand.places[0], demand.context);
    }
    for (const NodeId result : results_beside(id)) {
      if (result == id || !states_[result].stored || states_[result].written) continue;
      this->demand(result, demand.places[0], demand.context);
    }
  }

  bool take_view(NodeId id, const Demand& demand, bool is_due) {
    if (!is_due && visits_ + demand.places.size() > 2 * kMaxVisits) return false;
    const Node& node = graph_.nodes[id];
    std::vector<PlaceId> sources;
    for (const PlaceId place : demand.places) {
      const PlaceId source = places_.through(graph_.views[node.payload], place).source;
      const int quotients = quotient_count(places_[source].coordinates);
      if (id != root_ && !is_due && quotients > kMaxQuotients) return false;
      sources.push_back(source);
    }
    for (const PlaceId source : sources) this->demand(node.operands[0], source, demand.context);
    return true;
  }

  /// Whether it narrows a dot that this kernel cannot take. The dot's own then stores fewer bytes.
  [[nodiscard]] bool ends_product(const Node& node, const Demand& demand) const {
    if (node.kind != NodeKind::map || node.operation != Operation::cast || axes_.nests())
      return false;
    const Node& source = graph_.nodes[node.operands[0]];
    return source.kind == NodeKind::dot && size_of(node.dtype) < size_of(source.dtype) &&
           (axes_.row() != 0 || has_mark(graph_.nodes[root_], kStored) ||
            demand.places.size() > 1 || !places_[demand.places[0]].guard.empty());
  }

  /// Whether a map or gather is better computed at each use than stored.
  [[nodiscard]] bool pays_to_compute(NodeId id, const Demand& demand) const {
    const Node& node = graph_.nodes[id];
    const Cone& cone = states_[id].cone;
    const bool widens = node.kind == NodeKind::map && node.operation == Operation::cast &&
                        size_of(graph_.nodes[node.operands[0]].dtype) < size_of(node.dtype);
    const bool elsewhere = states_[id].open_uses != 0 || demand.places.size() > 1;
    // What does not change from step to step is computed before its loop.
    const AxisSet idle = axes_.steps() & ~axes_of(places_[demand.places[0]].coordinates);
    const int64_t work = places_.volume(demand.context.axes & ~idle);
    const bool broadcast = element_count(graph_.shape_of(id)) < work;
    if (demand.context.under_dot && broadcast) {
      const int64_t reuse = work / element_count(graph_.shape_of(id));
      // The producer of a decay's only step has time to compute a factor that one tile reads.
      if (demand.context.under_tensor_dot && axes_.nests() && profile_.warpgroups &&
          reuse <= kTileRows && places_.volume(axes_.row()) == 1) {
        return cone.is_cheap();
      }
      if (demand.context.under_tensor_dot && reuse >= kHighReuse) return false;
      return widens || (cone.is_cheap() && cone.operations <= 2 && cone.reads <= 1);
    }
    // What a decay nests is too large to store, even if another kernel needs it too.
    if (axes_.nests() && (cone.has_nested_fold || (cone.has_fold && !broadcast))) return true;
    if (elsewhere) return widens || cone.is_cheap();
    // What follows a fold may well be broadcast along the row, where it is computed once.
    return !broadcast || cone.has_fold || cone.operations <= 24 || work < kSmallWork;
  }

  bool take_fold(NodeId id, const Demand& demand) {
    const Node& node = graph_.nodes[id];
    if (demand.places.size() != 1 || demand.context.under_dot || demand.context.under_gather) {
      return false;
    }
    // Each thread runs a loop on its own, and has no room for a product's tile beside it.
    if (demand.context.in_loop || (axes_.steps() != 0 && node.kind > NodeKind::scan)) return false;
    const PlaceId place = demand.places[0];
    const bool in_decay = node.kind == NodeKind::decay || has_mark(graph_.nodes[root_], kStored);
    if (node.kind == NodeKind::dot && !in_decay && visits_ > kMaxEpilogue) return false;
    const AxisId axis = axes_.give_to_fold(id, demand, in_decay);
    if (axis == kNone) return false;
    group_.members[id] = axis;
    for (int i = 0; i < operand_count(node); ++i) {
      const PlaceId inner = places_.folded_operand(graph_, node, i, place, axis);
      // A decay's kernel computes each of its parts once, however it is broadcast.
      const bool is_factor = node.kind == NodeKind::dot && (i == 1 || !has_mark(node, kNested));
      const AxisSet around =
          in_decay && !is_factor ? axes_of(places_[inner].coordinates) : demand.context.axes;
      this->demand(node.operands[i], inner,
                   {.axes = around | axes_of(places_.along(axis)),
                    .under_dot = is_factor,
                    .under_tensor_dot = is_factor && arithmetic_of(node) != Tier::exact});
    }
    return true;
  }

  const Graph& graph_;
  const Profile& profile_;
  std::vector<NodeState>& states_;
  NodeId root_;
  Attempt attempt_;

  Group group_;
  Places places_;
  Axes axes_;
  Index root_offset_;
  std::set<NodeId> decided_loops_;  ///< By their last updates.
  size_t visits_ = 0;
  size_t loads_ = 0;
  size_t scalars_ = 0;
  std::vector<NodeId> loaded_;
  std::map<NodeId, Demand, std::greater<>> frontier_;
  std::vector<std::pair<NodeId, NodeState>> undo_;
};

Group grow_group(const Graph& graph, const Profile& profile, std::vector<NodeState>& states,
                 NodeId root) {
  for (Attempt attempt;;) {
    Grower grower(graph, profile, states, root, attempt);
    const std::optional<Attempt> next = grower.grow();
    if (!next) return std::move(grower).finish();
    attempt = *next;
  }
}

}  // namespace

std::vector<Group> partition(const Graph& graph, const Profile& profile) {
  std::vector<NodeState> states = analyse(graph);
  std::vector<Group> groups;
  for (NodeId id = states.size(); id-- > 0;) {
    if (!states[id].stored || states[id].written) continue;
    Group group = grow_group(graph, profile, states, id);
    if (std::ranges::count(group.axes, AxisRole::parallel, &GroupAxis::role) == 0) {
      group.axes.push_back({});
    }
    groups.push_back(std::move(group));
  }
  std::ranges::reverse(groups);
  return groups;
}

}  // namespace samebits::fusion
