#pragma once

#include <array>
#include <string_view>

#include "tile/tile.h"

/// The vocabulary of Tile's text, in the order of the enumerations.
namespace samebits::words {

inline constexpr std::array<std::string_view, 4> kAxisRoles = {"parallel", "row", "inner", "step"};
inline constexpr std::array<std::string_view, 3> kSpaces = {"shared", "cluster", "scratch"};
inline constexpr std::array<std::string_view, 2> kFoldOrders = {"chain", "tree"};
inline constexpr std::array<char, 3> kAtomLetters = {'a', 'q', 'x'};
inline constexpr std::array<char, 6> kVariableLetters = {'g', 'c', 'w', 'l', 'i', 'r'};

inline constexpr std::array<std::string_view, 14> kExpressionKinds = {
    "constant", "scalar", "position", "test",   "bound", "load", "map",
    "state",    "update", "loop",     "reduce", "scan",  "dot",  "decay"};
static_assert(kExpressionKinds.size() == static_cast<size_t>(ExpressionKind::decay) + 1);

inline constexpr std::array<std::string_view, 44> kOpcodes = {
    "grid",   "loop",        "end",        "leave",  "constant", "scalar",   "position",
    "test",   "bound",       "load",       "map",    "store",    "identity", "pad",
    "reduce", "accumulator", "accumulate", "decay",  "multiply", "retire",   "total",
    "finish", "pick",        "exchange",   "choose", "combine",  "prefix",   "previous",
    "carry",  "current",     "update",     "write",  "read",     "copy",     "commit",
    "wait",   "barrier",     "acquire",    "fetch",  "publish",  "await",    "fence",
    "matrix", "release"};
static_assert(kOpcodes.size() == static_cast<size_t>(kLastOpcode) + 1);

template <typename Words, typename Enum>
auto word(const Words& words, Enum value) {
  return words.at(static_cast<size_t>(value));
}

/// The first letter of a variable's name: v if the stage does not declare it.
inline char letter_of(const Stage& stage, VariableId id) {
  return id < stage.variables.size() ? word(kVariableLetters, stage.variables[id].kind) : 'v';
}

/// Whether other instructions may use this one as an operand.
constexpr bool has_value(Opcode opcode) {
  switch (opcode) {
    case Opcode::grid:
    case Opcode::loop:
    case Opcode::end:
    case Opcode::store:
    case Opcode::accumulate:
    case Opcode::update:
    case Opcode::write:
    case Opcode::copy:
    case Opcode::commit:
    case Opcode::wait:
    case Opcode::leave:
    case Opcode::decay:
    case Opcode::multiply:
    case Opcode::retire:
    case Opcode::acquire:
    case Opcode::fetch:
    case Opcode::publish:
    case Opcode::await:
    case Opcode::fence:
    case Opcode::release:
    case Opcode::barrier: return false;
    default: return true;
  }
}

}  // namespace samebits::words
