#include "emit/wgsl/code.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

namespace samebits::wgsl {
namespace {

constexpr std::array<std::string_view, 3> kPrelude{
#include "embedded/integers.wgsl.inc"
    ,
#include "embedded/floats.wgsl.inc"
    ,
#include "embedded/replay.wgsl.inc"
};

bool is_in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

std::string_view name_at(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, is_in_name)};
}

using Routines = std::map<std::string_view, std::string_view>;

/// The prelude's declarations, without their comments. A blank line ends each.
Routines split_prelude() {
  Routines routines;
  for (std::string_view rest : kPrelude) {
    while (!rest.empty()) {
      size_t length = rest.find('\n') + 1;
      if (rest[0] != '\n' && rest[0] != '/') {
        length = std::min(rest.find("\n\n"), rest.size() - 1) + 1;
        routines.emplace(name_at(rest.substr(rest.find(' ') + 1)), rest.substr(0, length));
      }
      rest.remove_prefix(length);
    }
  }
  return routines;
}

/// Appends the routines that `text` names, each after those that it needs.
void link(std::string_view text, std::set<std::string_view>& linked, std::string& module) {
  // Never destroyed, since static destructors may compile.
  static const auto* const kRoutines = new Routines(split_prelude());
  while (!text.empty()) {
    const std::string_view name = name_at(text);
    text.remove_prefix(std::max<size_t>(name.size(), 1));
    const auto routine = name.size() < 4 ? kRoutines->end() : kRoutines->find(name);
    if (routine == kRoutines->end() || !linked.insert(routine->first).second) continue;
    link(routine->second, linked, module);
    module += routine->second;
  }
}

}  // namespace

std::string prelude_text() {
  std::string text;
  for (const std::string_view part : kPrelude) text += part;
  return text;
}

std::string suffix_of(DType dtype) {
  if (dtype == DType::bfloat16) return "bf16";
  const char kind = is_float(dtype) ? 'f' : (is_signed_integer(dtype) ? 'i' : 'u');
  return fmt::format("{}{}", kind, 8 * size_of(dtype));
}

Name literal(DType dtype, Bits bits) {
  constexpr uint32_t kLargestDecimal = 0xFFFF;
  if (dtype == DType::bool_) return (bits & 1) != 0 ? kTrue : kFalse;
  if (size_of(dtype) == 8) {
    return fmt::format("vec2u({}, {})", literal(DType::uint32, bits),
                       literal(DType::uint32, bits >> 32));
  }
  const auto low = static_cast<uint32_t>(bits & (~Bits{0} >> (64 - (8 * size_of(dtype)))));
  return low <= kLargestDecimal ? fmt::format("{}u", low) : fmt::format("{:#x}u", low);
}

std::string joined(const std::vector<Name>& names) {
  std::string text;
  for (const Name& name : names) text += text.empty() ? name : ", " + name;
  return text;
}

Name Code::shared(std::string expression) {
  const auto [entry, is_new] = shared_.try_emplace(expression);
  if (is_new) {
    entry->second = snapshot(expression);
    scopes_.back().push_back(std::move(expression));
  }
  return entry->second;
}

void Code::know(std::string expression, const Name& value) {
  if (shared_.try_emplace(expression, value).second)
    scopes_.back().push_back(std::move(expression));
}

Name Code::snapshot(std::string_view expression) {
  Name name = fmt::format("v{}", names_++);
  line("let {} = {};", name, expression);
  return name;
}

Name Code::variable(std::string_view initial) {
  Name name = fmt::format("m{}", names_++);
  line("var {} = {};", name, initial);
  return name;
}

Name Code::both(const Name& a, const Name& b) {
  if (a == kTrue || b == kFalse || a == b) return b;
  return b == kTrue || a == kFalse ? a : let("{} & {}", a, b);
}

Name Code::either(const Name& a, const Name& b) {
  if (a == kFalse || b == kTrue || a == b) return b;
  return b == kFalse || a == kTrue ? a : let("{} | {}", a, b);
}

Name Code::select(const Name& condition, const Name& yes, const Name& no) {
  if (condition == kTrue || yes == no) return yes;
  return condition == kFalse ? no : let("select({}, {}, {})", no, yes, condition);
}

void Code::open(std::string_view head) {
  line("{} {{", head);
  scopes_.emplace_back();
}

void Code::close() {
  for (const std::string& key : scopes_.back()) shared_.erase(key);
  scopes_.pop_back();
  add_line("}");
}

void Code::add_line(std::string_view text) {
  body_.append(2 * scopes_.size(), ' ').append(text).push_back('\n');
}

std::string Code::text(std::string_view signature) const {
  std::string own;
  for (const auto& [name, declaration] : declarations_) own += declaration + '\n';
  own += fmt::format("\n{} {{\n{}}}\n", signature, body_);
  std::string module;
  std::set<std::string_view> linked;
  link(own, linked, module);
  return module + '\n' + own;
}

}  // namespace samebits::wgsl
