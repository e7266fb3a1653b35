#include "graph/store.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/locks.h"
#include "graph/complex.h"
#include "graph/tape.h"

namespace samebits {
namespace lazy {
namespace {

static_assert(sizeof(LazyNode) == 64);

constexpr uint32_t kSlabNodes = 1U << 12;
constexpr uint32_t kMaxSlabs = 1U << 16;

/// Hashes and compares by content, so that a lookup copies nothing.
struct ByWords {
  using is_transparent = void;
  using Words = std::span<const int64_t>;
  static Words words(Words words) { return words; }
  static Words words(const Interned& entry) { return entry.words; }
  size_t operator()(const auto& key) const { return HashWords()(words(key)); }
  bool operator()(const auto& a, const auto& b) const {
    return std::ranges::equal(words(a), words(b));
  }
};

// None of this is ever destroyed, so static destructors and detached threads may use arrays.
constinit std::array<LazyNode*, kMaxSlabs> slabs{};
constinit uint32_t next_id = 1;  // 0 is the Array without a value.
constinit uint32_t first_free = 0;
constinit int64_t live_nodes = 0;
constinit std::atomic<void (*)(const Array&)> evaluator = nullptr;
constinit std::array<std::atomic<bool>, UINT8_MAX + 1> lacks_float64{};
constinit thread_local Tier thread_tier = Tier::exact;
constinit thread_local int open_traces = 0;
constinit thread_local int uncut_scopes = 0;
constinit thread_local int open_formulas = 0;

auto& interned() {
  static auto* const table = new std::unordered_set<Interned, ByWords, ByWords>;
  return *table;
}

const Interned* share(const Interned* entry) {
  ++entry->references;
  return entry;
}

const Interned* intern(std::span<const int64_t> words) {
  auto found = interned().find(words);
  if (found == interned().end()) found = interned().insert({{words.begin(), words.end()}}).first;
  return share(&*found);
}

void forget(const Interned* entry) {
  if (--entry->references == 0) interned().erase(interned().find(*entry));
}

void forget_view(const LazyNode& node) {
  if (node.kind == NodeKind::view && !node.is_reshape) forget(node.view);
}

/// Makes sure that `first_free` names a node.
void reserve_node() {
  if (first_free != 0) return;
  if (next_id == kSlabNodes * kMaxSlabs) {
    throw Error(ErrorKind::memory, fmt::format("{} arrays and pending operations exist.", next_id),
                "evaluate arrays sooner, or drop those that are no longer needed.");
  }
  LazyNode*& slab = slabs[next_id / kSlabNodes];
  if (slab == nullptr) slab = new LazyNode[kSlabNodes];
  first_free = next_id++;
}

bool drop_reference(uint32_t id) {
  return id != 0 && node_at(id).references.fetch_sub(1, std::memory_order_acq_rel) == 1;
}

/// Frees a node without references and all that dies with it. No other thread can reach a dead
/// node, so the lock is taken only at the end, after device memory has been given back.
void destroy(uint32_t first) noexcept {
  uint32_t last = first;
  node_at(first).visit = 0;
  for (uint32_t id = first; id != 0; id = node_at(id).visit) {
    node_at(id).buffer.reset();
    for (const uint32_t operand : node_at(id).operands) {
      if (!drop_reference(operand)) continue;
      node_at(operand).visit = 0;
      node_at(std::exchange(last, operand)).visit = operand;
    }
  }
  const auto lock = lock_table(Table::nodes);
  for (uint32_t id = first; id != 0; id = node_at(id).visit) {
    forget(node_at(id).shape);
    forget_view(node_at(id));
    --live_nodes;
  }
  node_at(last).visit = std::exchange(first_free, first);
}

void retain(uint32_t id) {
  if (id != 0) node_at(id).references.fetch_add(1, std::memory_order_relaxed);
}

/// A cut stores its node, so it waits a while for one that is small or would be stored anyway, and
/// longest at a view, which may be far larger than its source.
bool ends_long_chain(const LazyNode& node) {
  constexpr int64_t kSmall = int64_t{1} << 22;
  constexpr int kViewPatience = 64;
  if (node.depth < kMaxDepth || node.is_traced || node.is_in_trace || node.unknowns != 0 ||
      uncut_scopes > 0) {
    return false;
  }
  if (node.kind == NodeKind::view) return node.depth >= (2 * kMaxDepth) + kViewPatience;
  return node.kind != NodeKind::map || element_count(node.shape->words) <= kSmall ||
         node.depth >= 2 * kMaxDepth;
}

bool have_escaped(Unknowns unknowns) { return (unknowns & kVariables) >> open_formulas != 0; }

/// As in Python, arithmetic on numbers gives a number, whatever chooses between them.
bool stays_weak(const NodeRequest& request) {
  const DType dtype = request.dtype;
  if ((request.kind != NodeKind::map && request.kind != NodeKind::view) ||
      (dtype != DType::bool_ && dtype != DType::int64 && dtype != DType::float32)) {
    return false;
  }
  bool any = false;
  for (const uint32_t id :
       std::span(request.operands).subspan(request.operation == Operation::select ? 1 : 0)) {
    if (id == 0) break;
    const LazyNode& operand = node_at(id);
    const bool is_number = operand.kind == NodeKind::constant || operand.kind == NodeKind::scalar;
    if (!operand.is_weak && !is_number) return false;
    any |= operand.is_weak;
  }
  return any;
}

void fill(LazyNode& node, const NodeRequest& request) {
  node.kind = request.kind;
  node.dtype = request.dtype;
  node.tier = thread_tier;
  node.operation = request.operation;
  node.device = DeviceAccess::id(request.device);
  node.operands = request.operands;
  node.is_reshape = request.kind == NodeKind::view && request.view.empty();
  node.is_traced =
      request.kind == NodeKind::input && node.buffer == nullptr && request.unknowns == 0;
  node.is_weak = request.is_weak || (node.unknowns != 0 && stays_weak(request));
  node.is_stepwise = request.kind == NodeKind::state ||
                     (takes_marks(request.kind) && (request.payload & kStepwise) != 0);
  node.is_in_trace = is_tracing();
  node.was_computed = false;
  if (node.is_reshape) node.operands[0] = without_reshape(node.operands[0]);
  for (const uint32_t operand : node.operands) {
    if (operand == 0) break;
    retain(operand);
    node.is_traced |= node_at(operand).is_traced;
    node.is_stepwise |= node_at(operand).is_stepwise && request.kind != NodeKind::loop;
  }
  update_depth(node);
  node.references.store(1, std::memory_order_relaxed);
}

}  // namespace

LazyNode& node_at(uint32_t id) { return slabs[id / kSlabNodes][id % kSlabNodes]; }

uint32_t id_of(const Array& array) {
  if (ArrayAccess::id(array) == 0) {
    throw Error(ErrorKind::value,
                "this Array holds no value: it was default-constructed or moved from.",
                "assign an array to it first.");
  }
  return ArrayAccess::id(array);
}

Array handle_to(uint32_t id) {
  retain(id);
  return ArrayAccess::adopt(id);
}

void refuse_float64(Device device) { lacks_float64.at(DeviceAccess::id(device)) = true; }

Array add_node(const NodeRequest& request, Buffer buffer) {
  if (has_parts(request)) return add_complex_node(request, std::move(buffer));
  if (real_dtype(request.dtype) == DType::float64 &&
      lacks_float64.at(DeviceAccess::id(request.device))) {
    throw Error(
        ErrorKind::type, "WebGPU has no float64 or complex128.",
        R"(convert the data to float32 or complex64 before it goes there, or use "cpu" or "cuda".)");
  }
  Unknowns unknowns = request.unknowns;
  for (const uint32_t operand : request.operands) {
    if (operand != 0) unknowns |= node_at(operand).unknowns;
  }
  if (have_escaped(unknowns)) refuse_escaped_value();
  auto lock = lock_table(Table::nodes);
  reserve_node();
  const uint32_t id = first_free;
  LazyNode& node = node_at(id);
  node.shape =
      request.shape != nullptr ? intern(*request.shape) : share(node_at(request.operands[0]).shape);
  if (request.view.empty()) {
    node.payload = request.payload;
  } else {
    node.view = intern(request.view);
  }
  first_free = node.visit;
  ++live_nodes;
  node.buffer = std::move(buffer);
  node.unknowns = unknowns;
  fill(node, request);
  const bool cut = ends_long_chain(node);
  lock.unlock();

  Array array = ArrayAccess::adopt(id);
  if (tape::is_recording()) tape::note(array);
  if (cut) evaluator.load()(array);
  return array;
}

void require_known(const LazyNode& node) {
  if (node.unknowns == 0) return;
  if (have_escaped(node.unknowns)) refuse_escaped_value();
  throw Error(ErrorKind::value,
              "this array has no value: it depends on an index of build, on the counter or the "
              "state of fold, or on an argument that vmap maps.",
              "use where instead of a branch on a value, and index only arrays of samebits "
              "(convert others with asarray).");
}

void refuse_escaped_value() {
  throw Error(ErrorKind::value,
              "this array depends on an argument of a function that build or fold called, or "
              "vmap, and that function has returned.",
              "return the value from the function, in a tuple or as a part of the state.");
}

uint32_t without_reshape(uint32_t id) {
  return node_at(id).is_reshape ? node_at(id).operands[0] : id;
}

void update_depth(LazyNode& node) {
  int depth = 0;
  for (const uint32_t operand : node.operands) {
    if (operand != 0) depth = std::max(depth, node_at(operand).depth + 1);
  }
  node.depth = static_cast<uint16_t>(std::min(depth, UINT16_MAX));
}

void settle(LazyNode& node, const Buffer& buffer, std::vector<Array>& dropped) {
  forget_view(node);
  for (uint32_t& operand : node.operands) {
    if (operand != 0) dropped.push_back(ArrayAccess::adopt(std::exchange(operand, 0)));
  }
  node.kind = NodeKind::input;
  node.is_reshape = false;
  node.depth = 0;
  node.buffer = buffer;
}

void check_shape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    throw Error(ErrorKind::value,
                fmt::format("an array may have {} axes, not {}.", kMaxRank, shape.size()),
                "merge some axes.");
  }
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) {
      throw Error(ErrorKind::value,
                  fmt::format("shape {} has a negative extent.", shape_text(shape)),
                  "give each axis zero or more elements.");
    }
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) ||
        count > kMaxElements) {
      throw Error(
          ErrorKind::memory,
          fmt::format("shape {} is too large: an array may have 2^48 elements.", shape_text(shape)),
          "check the shape, or work on a part at a time.");
    }
  }
}

Array stored(Buffer buffer, DType dtype, const Shape& shape, Device device) {
  expect(buffer != nullptr, "a stored array has a buffer");
  return add_node({.kind = NodeKind::input, .dtype = dtype, .device = device, .shape = &shape},
                  std::move(buffer));
}

Array placeholder(DType dtype, const Shape& shape, Device device) {
  const NodeKind kind = element_count(shape) == 0 ? NodeKind::constant : NodeKind::input;
  return add_node({.kind = kind, .dtype = dtype, .device = device, .shape = &shape});
}

Buffer buffer_of(const Array& array) {
  const uint32_t id = id_of(array);
  const auto lock = lock_table(Table::nodes);
  return node_at(without_reshape(id)).buffer;
}

void set_evaluator(void (*evaluate)(const Array&)) { evaluator = evaluate; }

Tier current_tier() { return thread_tier; }

TraceScope::TraceScope() { ++open_traces; }
TraceScope::~TraceScope() { --open_traces; }
Uncut::Uncut() { ++uncut_scopes; }
Uncut::~Uncut() { --uncut_scopes; }

FormulaScope::FormulaScope() : bit_(static_cast<Unknowns>(1U << open_formulas)) {
  if (open_formulas == kMaxFormulaDepth) {
    throw Error(ErrorKind::value,
                fmt::format("vmap, build and fold nest at most {} deep.", kMaxFormulaDepth),
                "merge two loops into one, and split its counter with // and %.");
  }
  ++open_formulas;
}

FormulaScope::~FormulaScope() { --open_formulas; }

Array FormulaScope::variable(DType dtype, const Shape& shape, Device device, bool weak) const {
  if (element_count(shape) == 0) return constant(0, dtype, shape, device);
  return add_node({.kind = NodeKind::input,
                   .dtype = dtype,
                   .device = device,
                   .shape = &shape,
                   .unknowns = bit_,
                   .is_weak = weak});
}

bool is_in_formula() { return open_formulas > 0; }

bool is_tracing() { return open_traces > 0; }

Census census() {
  const auto lock = lock_table(Table::nodes);
  return {.nodes = live_nodes, .interned = static_cast<int64_t>(interned().size())};
}

}  // namespace lazy

Array::Array(const Array& other) : id_(other.id_) { lazy::retain(id_); }

Array::Array(Array&& other) noexcept : id_(std::exchange(other.id_, 0)) {}

Array& Array::operator=(const Array& other) {
  if (this != &other) *this = Array(other);
  return *this;
}

Array& Array::operator=(Array&& other) noexcept {
  Array taken(std::move(other));
  std::swap(id_, taken.id_);
  return *this;
}

Array::~Array() {
  if (lazy::drop_reference(id_)) lazy::destroy(id_);
}

const Shape& Array::shape() const { return lazy::node_at(lazy::id_of(*this)).shape->words; }

DType Array::dtype() const { return lazy::node_at(lazy::id_of(*this)).dtype; }

Device Array::device() const {
  return DeviceAccess::from_id(lazy::node_at(lazy::id_of(*this)).device);
}

int64_t Array::size() const { return element_count(shape()); }

Math::Math(Tier tier) : previous_(lazy::thread_tier) {
  if (tier > Tier::fast) {
    throw Error(ErrorKind::value, "math: there is no such tier.", "use exact, tensor or fast.");
  }
  lazy::thread_tier = tier;
}

Math::~Math() { lazy::thread_tier = previous_; }

}  // namespace samebits
