#include "emit/ptx/tickets.h"

#include "base/error.h"

namespace samebits::ptx {
namespace {

Operand word(Code& code, std::string_view opcode, Operands operands) {
  return code.pure(Width::b32, opcode, operands);
}

Operand is_first_thread(Code& code) { return code.compare("eq.b", Width::b32, code.thread(), "0"); }

/// Whether this thread's bit is set in a mask of the first warp's lanes.
Operand is_among(Code& code, const Operand& lanes) {
  return code.has_bits(Width::b32, word(code, "shr.u32", {lanes, code.thread()}), 1);
}

}  // namespace

Operand Tickets::take() {
  expect(frame_.launch.cluster == 1, "a ticketed stage has no clusters");
  const Address counter{code_.parameter(Width::b64, frame_.layout.slots.tickets)};
  const Run exchange{"shared", next_exchange(), DType::uint32};
  const Operand leads = is_first_thread(code_);
  const Operand taken = code_.variable(Width::b32, "0");
  code_.emit("atom.relaxed.gpu.global.add.u32", {taken, counter.text(), "1"}, leads);
  code_.emit("st.shared.b32", {exchange.address.text(), taken}, leads);
  code_.emit("bar.sync", {"0"});
  ticket_ = load_run(code_, exchange, 1)[0].name;
  return ticket_;
}

Prefixes Tickets::prefix(const Instruction& instruction, const Operand& value) {
  const Fold fold{instruction.operation, instruction.dtype};
  Run exchange{"shared", next_exchange(), fold.dtype, is_first_thread(code_)};
  const Operand done = code_.label();
  code_.branch(done, code_.compare("ge.u", Width::b32, code_.thread(), immediate(kLanes)));
  code_.open_scope();
  const Prefixes found = look_back(fold, frame_.indices.bound(instruction.variable), value);
  store_run(code_, exchange, std::array{Element{found.inclusive}, Element{found.exclusive}});
  code_.close_scope();
  code_.place(done);
  code_.emit("bar.sync", {"0"});
  cell_offset_ += cell_bytes(frame_.stage, instruction);
  exchange.condition = Operand(kAlways);
  const std::vector<Element> shared = load_run(code_, exchange, 2);
  return {shared[0].name, shared[1].name};
}

/// Exchanges alternate between two places, so the barrier of one protects the reads of the last.
Address Tickets::next_exchange() {
  return {code_.shared_base(), frame_.launch.exchange_offset + (exchanges_++ % 2 * kMaxRunBytes)};
}

Address Tickets::cell_of(const Operand& ticket) {
  const Operand memory = code_.parameter(Width::b64, frame_.layout.slots.tickets);
  const Operand stride = immediate(frame_.launch.cell_bytes);
  return {code_.pure(Width::b64, "mad.wide.u32", {ticket, stride, memory}), cell_offset_};
}

void Tickets::publish(Fold fold, const Operand& value) {
  std::vector<Operand> parts{value};
  if (fold.width() == Width::b64) {
    const auto halves = code_.split(Width::b32, value);
    parts.assign(halves.begin(), halves.end());
  }
  Address cell = cell_of(ticket_);
  for (const Operand& part : parts) {
    const Operand flagged = code_.join(Width::b64, part, code_.copy(Width::b32, "1"));
    code_.emit("st.relaxed.gpu.global.b64", {cell.text(), flagged}, is_first_thread(code_));
    cell.offset += 8;
  }
}

/// Each `pending` lane reads its cell into `found`, until none of `lanes` is pending.
void Tickets::poll(Fold fold, const Address& cell, const Operand& found, const Operand& pending,
                   const Operand& lanes) {
  const Operand awaited = is_among(code_, lanes);
  const Operand head = code_.open_loop();
  std::vector<Operand> parts;
  Operand arrived = pending;
  for (int64_t offset = 0; offset < 2 * bytes_of(fold.dtype); offset += 8) {
    const Run run{"relaxed.gpu.global", {cell.base, cell.offset + offset}, DType::uint64, pending};
    const auto [part, flag] = code_.split(Width::b32, load_run(code_, run, 1)[0].name);
    parts.push_back(part);
    arrived = code_.both(arrived, code_.compare("ne.b", Width::b32, flag, "0"));
  }
  code_.assign(fold.width(), found, vector_of(parts), arrived);
  code_.emit("xor.pred", {pending, pending, arrived});
  const Operand waits = code_.both(pending, awaited);
  code_.repeat_while(head, code_.pure(Width::predicate, "vote.sync.any.pred", {waits, kAllLanes}));
}

/// Folds the values of `lanes` onto `start`. Every fold is commutative, so sides do not matter.
Operand Tickets::fold_lanes(Fold fold, const Operand& start, const Operand& values,
                            const Operand& lanes, bool descending) {
  const Operand result = code_.variable(fold.width(), start);
  const Operand rest = code_.variable(Width::b32, lanes);
  const Operand done = code_.label();
  code_.branch(done, code_.compare("eq.b", Width::b32, rest, "0"));
  const Operand head = code_.open_loop();
  const Operand candidates =
      descending ? rest : word(code_, "and.b32", {rest, word(code_, "neg.s32", {rest})});
  const Operand lane = word(code_, "bfind.u32", {candidates});
  const Element next = shuffle(code_, fold.dtype, "idx", {values}, lane);
  code_.assign(fold.width(), result, fold(code_, result, next.name));
  code_.emit("xor.b32", {rest, rest, word(code_, "shl.b32", {"1", lane})});
  code_.repeat_while(head, code_.compare("ne.b", Width::b32, rest, "0"));
  code_.place(done);
  return code_.copy(fold.width(), result);
}

Prefixes Tickets::look_back(Fold fold, const Operand& digit, const Operand& value) {
  const Operand higher = word(code_, "and.b32", {digit, word(code_, "add.s32", {digit, "1"})});
  const Operand trailing = word(code_, "xor.b32", {digit, higher});
  // The subtree for bit i ends just before the digit with its bits below i cleared.
  const Operand below = word(code_, "not.b32", {word(code_, "shl.b32", {"-1", code_.thread()})});
  const Operand distance = word(code_, "add.s32", {word(code_, "and.b32", {digit, below}), "1"});
  const Address cell = cell_of(word(code_, "sub.s32", {ticket_, distance}));
  const Operand found = code_.variable(fold.width(), immediate(0));
  const Operand pending = code_.variable(Width::predicate, is_among(code_, digit));

  poll(fold, cell, found, pending, trailing);
  const Operand own = fold_lanes(fold, value, found, trailing, false);
  publish(fold, own);
  poll(fold, cell, found, pending, higher);
  const Operand before = fold_lanes(fold, fold.identity(code_), found, higher, true);
  return {fold(code_, before, own), fold_lanes(fold, before, found, trailing, true)};
}

}  // namespace samebits::ptx
