#include "prove/wgsl_machine.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace samebits::proving {
namespace {

using namespace smt;
using enum Syntax::Kind;
using Type = Value::Type;

[[noreturn]] void unknown(std::string_view what) {
  throw Unsupported{fmt::format("the WGSL has {}, which the prover does not know", what)};
}

/// A literal takes the type that a declaration names.
Value typed(Value value, std::string_view type) {
  if (value.type == Type::literal) value.type = type == "u32" ? Type::u32 : Type::i32;
  return value;
}

/// One call of a function.
class Frame {
 public:
  Frame(const Module& module, Environment& environment, Term active, int depth)
      : module_(module), environment_(environment), active_(active), depth_(depth) {
    if (depth > 16) unknown("calls more than 16 deep");
  }

  Value run(const Declaration& function, std::span<const Value> arguments) {
    if (function.keyword != "fn" || function.fields.size() != arguments.size())
      unknown("a wrong call");
    for (size_t i = 0; i < arguments.size(); ++i) {
      scopes_.back()[function.fields[i].name] = typed(arguments[i], function.fields[i].type);
    }
    result_type_ = function.type;
    execute(function.body);
    return result_.value_or(Value());
  }

 private:
  Value* local(const std::string& named) {
    for (auto& scope : std::views::reverse(scopes_)) {
      if (const auto found = scope.find(named); found != scope.end()) return &found->second;
    }
    return nullptr;
  }

  const Declaration* global(const std::string& named) {
    const auto found = module_.find(named);
    return found == module_.end() || local(named) != nullptr ? nullptr : &found->second;
  }

  Value look_up(const std::string& named) {
    if (const Value* const value = local(named)) return *value;
    if (named == "true" || named == "false") return value_of(truth(named == "true"));
    const Declaration* const declared = global(named);
    if (declared == nullptr) unknown("the name " + named);
    if (declared->keyword == "const")
      return Frame(module_, environment_, active_, depth_ + 1).evaluate(declared->body);
    return environment_.uniform(*declared);
  }

  /// If the expression is an element of a storage buffer, or a pointer to one.
  std::optional<Access> access_of(const Syntax& place) {
    if (place.kind == unary && place.text == "&") return access_of(place.children[0]);
    if (place.kind != index || place.children[0].kind != name) return std::nullopt;
    const Declaration* const buffer = global(place.children[0].text);
    if (buffer == nullptr || !buffer->keyword.starts_with("var<storage")) return std::nullopt;
    return Access{buffer, evaluate(place.children[1]).as(Type::u32), active_};
  }

  size_t position_in(const Value& whole, const Syntax& subscript) {
    const Term position = evaluate(subscript).as(Type::u32);
    if (!position->is_constant || position->least >= whole.parts.size())
      unknown("a computed or wrong subscript");
    return position->least;
  }

  Value member_of(const Value& whole, const std::string& field) {
    if (!whole.name.empty()) {
      const std::vector<Declaration::Field>& fields = module_.at(whole.name).fields;
      const auto found = std::ranges::find(fields, field, &Declaration::Field::name);
      if (found == fields.end()) unknown("the member " + field);
      return whole.parts[found - fields.begin()];
    }
    Value some;
    for (const char letter : field) {
      const size_t position = std::string_view("xyzw").find(letter);
      if (position >= whole.parts.size()) unknown("the component " + field);
      some.parts.push_back(whole.parts[position]);
    }
    return some.parts.size() == 1 ? some.parts[0] : some;
  }

  /// `atomicXor(p, (((atomicLoad(p) >> b) ^ v) & m) << b)` sets the bits `m << b` to those of
  /// `v << b` and changes no other, provided that no other invocation changes these.
  void exchange_bits(const Access& access, const Syntax& change) {
    const Syntax* rest = &change;
    std::vector<Term> parts;
    for (const char* const symbol : {"<<", "&", "^", ">>"}) {
      if (rest->kind != binary || rest->text != symbol) unknown("an atomicXor that sets no field");
      parts.push_back(evaluate(rest->children[1]).as(Type::u32));
      rest = rest->children.data();
    }
    const bool loads = rest->kind == call && rest->text == "atomicLoad" &&
                       rest->children.size() == 1 && !module_.contains(rest->text);
    const std::optional<Access> old = loads ? access_of(rest->children[0]) : std::nullopt;
    if (!old || old->buffer != access.buffer || old->index != access.index ||
        parts[0] != parts[3]) {
      unknown("an atomicXor that sets no field");
    }
    const Term first = parts[0] & constant(31, 32);
    environment_.store(access, word(parts[2] << first), parts[1] << first);
  }

  Value apply_call(const Syntax& called) {
    const Declaration* const declared = global(called.text);
    if (declared == nullptr && called.text.starts_with("atomic")) {
      const std::optional<Access> access =
          called.children.size() == 2 ? access_of(called.children[0]) : std::nullopt;
      if (!access || (called.text != "atomicXor" && called.text != "atomicStore"))
        unknown(called.text);
      if (called.text == "atomicXor") {
        exchange_bits(*access, called.children[1]);
      } else {
        environment_.store(*access, evaluate(called.children[1]), constant(-1, 32));
      }
      return {};
    }
    std::vector<Value> arguments;
    arguments.reserve(called.children.size());
    for (const Syntax& child : called.children) arguments.push_back(evaluate(child));
    if (declared == nullptr) {
      std::optional<Value> value = apply_built_in(called.text, arguments);
      if (!value) unknown("the function " + called.text);
      return *value;
    }
    if (declared->keyword == "struct" && declared->fields.size() == arguments.size()) {
      for (size_t i = 0; i < arguments.size(); ++i)
        arguments[i] = typed(arguments[i], declared->fields[i].type);
      return {.parts = arguments, .name = called.text};
    }
    if (std::optional<Value> summary = environment_.summary(called.text, arguments))
      return *summary;
    return Frame(module_, environment_, active_, depth_ + 1).run(*declared, arguments);
  }

  Value evaluate(const Syntax& expression) {
    const std::vector<Syntax>& children = expression.children;
    switch (expression.kind) {
      case number: return number_value(expression.text);
      case name: return look_up(expression.text);
      case member: return member_of(evaluate(children[0]), expression.text);
      case unary: return apply_unary(expression.text, evaluate(children[0]));
      case binary: {
        const Value left = evaluate(children[0]);
        return apply_binary(expression.text, left, evaluate(children[1]));
      }
      case index: {
        if (const std::optional<Access> access = access_of(expression))
          return environment_.load(*access);
        const Value whole = evaluate(children[0]);
        return whole.parts[position_in(whole, children[1])];
      }
      default: return apply_call(expression);
    }
  }

  /// Nothing reads a variable after a return, so only branches and loops make this conditional.
  void assign(Value& variable, const Value& value) {
    variable = scopes_.size() <= 2 ? typed(value, variable.type == Type::u32 ? "u32" : "")
                                   : choose(active_, value, variable);
  }

  Value& variable_named(const std::string& named) {
    Value* const variable = local(named);
    if (variable == nullptr) unknown("an assignment to " + named);
    return *variable;
  }

  void run_loop(const Syntax& head) {
    constexpr int kMostSteps = 256;
    const Syntax& step = head.children[2];
    scopes_.emplace_back();
    execute(head.children[0]);
    if (head.children[0].kind != declaration || step.kind != assignment ||
        step.text != head.children[0].text) {
      unknown("a loop without a counter");
    }
    const Term outer = std::exchange(left_, truth(false));
    for (int steps = 0;; ++steps) {
      const Term goes_on = evaluate(head.children[1]).as(Type::boolean);
      if (!goes_on->is_constant || steps > kMostSteps)
        unknown("a loop that may take more than 256 steps");
      if (goes_on->least == 0) break;
      execute(head.children[3]);
      const Value next = evaluate(step.children[0]);
      variable_named(step.text) = next;
    }
    active_ = active_ | std::exchange(left_, outer);
    scopes_.pop_back();
  }

  void execute(const Syntax& statement) {
    const std::vector<Syntax>& children = statement.children;
    switch (statement.kind) {
      case block:
        scopes_.emplace_back();
        for (const Syntax& child : children) execute(child);
        scopes_.pop_back();
        break;
      case declaration: {
        const Value value = typed(evaluate(children[0]), "");
        scopes_.back()[statement.text] = value;
        break;
      }
      case assignment: {
        const Value value = evaluate(children[0]);
        assign(variable_named(statement.text), value);
        break;
      }
      case store: {
        const Value value = evaluate(children[1]);
        if (const std::optional<Access> access = access_of(children[0])) {
          environment_.store(*access, value, constant(-1, 32));
          break;
        }
        const std::vector<Syntax>& place = children[0].children;
        if (place[0].kind != name) unknown("an assignment to a part of a part");
        Value& whole = variable_named(place[0].text);
        assign(whole.parts[position_in(whole, place[1])], value);
        break;
      }
      case branch: {
        const Term condition = evaluate(children[0]).as(Type::boolean);
        const Term before = active_;
        const Term entered = active_ = before & condition;
        execute(children[1]);
        active_ = active_ == entered ? before : (before & ~condition) | active_;
        break;
      }
      case loop: run_loop(statement); break;
      case leave:
        if (!left_) unknown("a break outside a loop");
        left_ = left_ | std::exchange(active_, truth(false));
        break;
      case result:
        if (!children.empty()) {
          const Value value = typed(evaluate(children[0]), result_type_);
          result_ = result_ ? choose(active_, value, *result_) : value;
        }
        active_ = truth(false);
        break;
      default: evaluate(statement);
    }
  }

  const Module& module_;
  Environment& environment_;
  Term active_;  ///< Whether the invocation reaches the present statement.
  Term left_;    ///< Whether it has left the innermost loop by a `break`.
  int depth_;
  std::vector<std::map<std::string, Value>> scopes_{1};
  std::string result_type_;
  std::optional<Value> result_;
};

}  // namespace

Value Environment::uniform(const Declaration& /*variable*/) { unknown("a global variable"); }
Value Environment::load(const Access& /*access*/) { unknown("a buffer"); }
void Environment::store(const Access& /*access*/, const Value& /*value*/, Term /*mask*/) {
  unknown("a buffer");
}

Value run_wgsl(const Module& module, Environment& environment, const std::string& function,
               std::span<const Value> arguments) {
  const auto found = module.find(function);
  if (found == module.end()) throw Unsupported{"the WGSL has no function called " + function};
  return Frame(module, environment, truth(true), 0).run(found->second, arguments);
}

}  // namespace samebits::proving
