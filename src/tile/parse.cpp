#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "tile/text.h"
#include "tile/words.h"

namespace samebits {
namespace {

using namespace words;

/// Sets a field if its token came next.
template <typename Field, typename Value>
bool assign(Field& field, const std::optional<Value>& value) {
  if (value) field = static_cast<Field>(*value);
  return value.has_value();
}

class KernelParser {
 public:
  explicit KernelParser(std::string_view text) : lexer_(text, "Tile") {}

  Kernel parse() {
    lexer_.require("kernel");
    kernel_.name = lexer_.string();
    for (lexer_.end_line(); !lexer_.at_end(); lexer_.end_line()) {
      if (lexer_.accept("stage")) {
        stage_head();
      } else if (kernel_.stages.empty()) {
        declaration();
      } else {
        instruction();
      }
    }
    return std::move(kernel_);
  }

 private:
  template <typename Enum>
  Enum one_of(std::span<const std::string_view> names, std::string_view wanted) {
    const auto position = lexer_.accept_one_of(names);
    if (!position) lexer_.expected(wanted);
    return static_cast<Enum>(*position);
  }

  /// Reads a letter of `letters` and a number, and returns the letter's position and the number.
  std::pair<size_t, uint32_t> lettered(std::span<const char> letters, std::string_view wanted) {
    for (size_t i = 0; i < letters.size(); ++i) {
      if (const auto id = lexer_.accept_numbered(letters[i])) return {i, *id};
    }
    lexer_.expected(wanted);
  }

  void require_position(int64_t id, size_t position) {
    if (std::cmp_not_equal(id, position)) {
      lexer_.fail(fmt::format("number {} stands where number {} belongs", id, position));
    }
  }

  uint32_t word32() { return static_cast<uint32_t>(lexer_.natural(UINT32_MAX)); }

  int small_integer() {
    const int64_t value = lexer_.integer();
    if (!std::in_range<int>(value)) lexer_.fail(fmt::format("{} is too large", value));
    return static_cast<int>(value);
  }

  std::optional<Size> accept_parameter() {
    const auto parameter = lexer_.accept_numbered('p');
    if (!parameter) return std::nullopt;
    return Size{lexer_.accept(":") ? lexer_.integer() : 0, *parameter};
  }

  Size size() {
    const auto parameter = accept_parameter();
    return parameter ? *parameter : Size{lexer_.integer()};
  }

  Formula formula() {
    Formula result;
    const int64_t constant = lexer_.sum([&](int64_t coefficient) {
      const auto parameter = accept_parameter();
      if (parameter && coefficient != 1) lexer_.fail("a parameter has a coefficient");
      if (parameter && !lexer_.accept("*")) {
        if (!result.constant.is(0)) lexer_.fail("a sum has two constants");
        result.constant = *parameter;
        return;
      }
      const auto [kind, id] = lettered(kAtomLetters, "an axis, a quotient or x0");
      result.terms.push_back(
          {parameter.value_or(Size{coefficient}), static_cast<AtomKind>(kind), id});
    });
    if (constant != 0 && !result.constant.is(0)) lexer_.fail("a sum has two constants");
    if (constant != 0) result.constant = {constant};
    return result;
  }

  AxisSet axes() {
    AxisSet result = 0;
    lexer_.list("{}", [&] {
      const AxisId axis = lexer_.numbered('a');
      if (axis >= kMaxAxes) lexer_.fail(fmt::format("a set cannot hold axis {}", axis));
      result |= axis_bit(axis);
    });
    return result;
  }

  void declaration() {
    Nest& nest = kernel_.nest;
    if (lexer_.accept("inputs")) {
      nest.input_count = word32();
      if (lexer_.accept("scalars")) nest.scalar_count = word32();
      nest.wide = lexer_.accept("wide");
    } else if (lexer_.accept("parameter")) {
      require_position(lexer_.numbered('p'), nest.parameters.size());
      nest.parameters.push_back(parameter());
    } else if (lexer_.accept("axis")) {
      require_position(lexer_.numbered('a'), nest.axes.size());
      const auto role = one_of<AxisRole>(kAxisRoles, "an axis's role");
      nest.axes.push_back({size(), role});
    } else if (const auto quotient_id = lexer_.accept_numbered('q')) {
      require_position(*quotient_id, nest.quotients.size());
      nest.quotients.push_back(quotient());
    } else if (const auto expression_id = lexer_.accept_numbered('e')) {
      require_position(*expression_id, nest.expressions.size());
      nest.expressions.push_back(expression());
    } else if (lexer_.accept("output")) {
      Output output{lexer_.numbered('e'), axes()};
      lexer_.require("at");
      output.offset = formula();
      nest.outputs.push_back(std::move(output));
    } else if (lexer_.accept("region")) {
      require_position(lexer_.integer(), kernel_.regions.size());
      kernel_.regions.push_back(region());
    } else {
      lexer_.expected("a declaration or a stage");
    }
  }

  Parameter parameter() {
    Parameter result{lexer_.integer()};
    lexer_.require("to");
    result.most = lexer_.integer();
    if (lexer_.accept("by")) result.divisor = lexer_.integer();
    return result;
  }

  Quotient quotient() {
    lexer_.require("=");
    lexer_.require("(");
    Formula dividend = formula();
    lexer_.require(")");
    lexer_.require("/");
    return {std::move(dividend), size()};
  }

  Region region() {
    Region result{one_of<Space>(kSpaces, "a memory space")};
    if (!assign(result.dtype, lexer_.accept_dtype())) lexer_.expected("a dtype");
    lexer_.list("[]", [&] {
      const int64_t extent = lexer_.integer();
      lexer_.require("*");
      result.dimensions.push_back({extent, lexer_.integer()});
    });
    result.ring = lexer_.accept("ring");
    if (lexer_.accept("depth")) result.depth = small_integer();
    if (lexer_.accept("swizzle")) result.swizzle = small_integer();
    return result;
  }

  /// Reads a field that expressions and instructions both have, or the next of `count` operands.
  template <typename Target>
  bool accept_common(Target& target, size_t& count, std::optional<uint32_t> operand) {
    if (operand || lexer_.accept("_")) {
      if (count == target.operands.size()) lexer_.fail("there are too many operands");
      target.operands[count++] = operand.value_or(kNone);
      return true;
    }
    if (lexer_.accept("slot")) {
      target.slot = word32();
      return true;
    }
    return assign(target.axis, lexer_.accept_numbered('a')) ||
           assign(target.dtype, lexer_.accept_dtype()) ||
           assign(target.operation, lexer_.accept_operation());
  }

  Expression expression() {
    lexer_.require("=");
    Expression result{one_of<ExpressionKind>(kExpressionKinds, "a kind of expression")};
    for (size_t operands = 0; !lexer_.at_line_end();) {
      if (accept_common(result, operands, lexer_.accept_numbered('e'))) continue;
      if (assign(result.tier, lexer_.accept_one_of(kTiers))) continue;
      if (lexer_.accept("native")) {
        result.native = true;
      } else if (lexer_.accept("exclusive")) {
        result.exclusive = true;
      } else if (lexer_.accept("value")) {
        result.value = size();
      } else if (lexer_.accept("at")) {
        result.formula = formula();
      } else if (lexer_.accept("where")) {
        lexer_.list("[]", [&] { result.guard.push_back(formula()); });
      } else {
        lexer_.expected("a field of an expression");
      }
    }
    return result;
  }

  void stage_head() {
    labels_.clear();
    Stage& stage = kernel_.stages.emplace_back();
    stage.ticketed = lexer_.accept("ticketed");
    stage.persistent = lexer_.accept("persistent");
    if (lexer_.accept("resident")) stage.resident_blocks = small_integer();
    lexer_.end_line();
    lexer_.require("variables");
    while (!lexer_.at_line_end()) {
      const auto [kind, id] = lettered(kVariableLetters, "a variable");
      require_position(id, stage.variables.size());
      Variable& variable = stage.variables.emplace_back();
      variable.kind = static_cast<VariableKind>(kind);
      if (lexer_.accept(":")) variable.extent = lexer_.integer();
      if (lexer_.accept("@")) variable.bit = small_integer();
    }
  }

  std::optional<VariableId> accept_variable() {
    const char letter = lexer_.at_end() ? '\n' : lexer_.peek()[0];
    if (letter != 'v' && std::ranges::count(kVariableLetters, letter) == 0) return std::nullopt;
    const auto id = lexer_.accept_numbered(letter);
    if (id && letter != letter_of(kernel_.stages.back(), *id)) {
      lexer_.fail(fmt::format("{}{} is not declared", letter, *id));
    }
    return id;
  }

  VariableId variable() {
    const auto id = accept_variable();
    if (!id) lexer_.expected("a variable");
    return *id;
  }

  std::vector<VariableId> variables() {
    std::vector<VariableId> result;
    lexer_.list("{}", [&] { result.push_back(variable()); });
    return result;
  }

  std::vector<Affine> affines() {
    std::vector<Affine> result;
    lexer_.list("[]", [&] {
      Affine& affine = result.emplace_back();
      affine.constant = lexer_.sum(
          [&](int64_t coefficient) { affine.terms.push_back({variable(), coefficient}); });
    });
    return result;
  }

  std::optional<ValueId> accept_value() {
    if (const auto id = lexer_.accept_numbered('%')) return id;
    if (!lexer_.peek().starts_with('%')) return std::nullopt;
    const auto label = labels_.find(lexer_.peek());
    if (label == labels_.end()) lexer_.expected("the label of an earlier instruction");
    lexer_.take();
    return label->second;
  }

  void accept_label(size_t position) {
    if (!lexer_.peek().starts_with('%')) return;
    if (const auto id = lexer_.accept_numbered('%')) {
      require_position(*id, position);
    } else if (!labels_.try_emplace(lexer_.take(), position).second) {
      lexer_.fail("this label is already in use");
    }
    if (!lexer_.accept(":")) lexer_.require("=");
  }

  void instruction() {
    std::vector<Instruction>& instructions = kernel_.stages.back().instructions;
    accept_label(instructions.size());
    Instruction result{one_of<Opcode>(kOpcodes, "an opcode")};
    for (size_t operands = 0; !lexer_.at_line_end();) {
      if (accept_common(result, operands, accept_value()) ||
          assign(result.expression, lexer_.accept_numbered('e')) ||
          assign(result.variable, accept_variable()) ||
          assign(result.order, lexer_.accept_one_of(kFoldOrders))) {
        continue;
      }
      if (lexer_.accept("count")) {
        result.count = lexer_.integer();
      } else if (lexer_.accept("at")) {
        result.coordinates = affines();
      } else if (lexer_.accept("mask")) {
        result.mask = axes();
      } else if (lexer_.accept("cell")) {
        result.cell = affines();
      } else if (lexer_.accept("leaders") || lexer_.accept("over")) {
        result.variables = variables();
      } else if (lexer_.accept("fragment")) {
        Fragment& fragment = result.fragments.emplace_back(Fragment{variables()});
        lexer_.require("by");
        fragment.columns = variables();
      } else if (lexer_.accept("swizzle")) {
        result.swizzle = small_integer();
      } else {
        lexer_.expected("a field of an instruction");
      }
    }
    instructions.push_back(std::move(result));
  }

  Lexer lexer_;
  Kernel kernel_;
  std::map<std::string_view, ValueId> labels_;
};

}  // namespace

Kernel parse_kernel(std::string_view text) { return KernelParser(text).parse(); }

}  // namespace samebits
