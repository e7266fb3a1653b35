#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace samebits {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

template <typename T>
std::optional<T> whole_number(std::string_view digits, int base) {
  T value{};
  const char* const first = std::to_address(digits.begin());
  const char* const last = std::to_address(digits.end());
  const auto [stop, error] = std::from_chars(first, last, value, base);
  if (error != std::errc{} || stop != last) return std::nullopt;
  return value;
}

size_t token_length(std::string_view text) {
  if (text.empty()) return 0;
  if (text[0] == '"') return std::min(text.find_first_of("\"\n", 1), text.size() - 1) + 1;
  size_t length = 1;
  if (is_word_character(text[0]) || text[0] == '%') {
    while (length < text.size() && is_word_character(text[length])) ++length;
  }
  return length;
}

template <typename Enum>
std::optional<Enum> accept_name(Lexer& lexer, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (lexer.accept(name_of(static_cast<Enum>(i)))) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace

void append_term(std::string& sum, int64_t coefficient, std::string_view factor) {
  const bool negative = coefficient < 0;
  const auto bits = static_cast<uint64_t>(coefficient);
  const uint64_t magnitude = negative ? 0 - bits : bits;
  if (!sum.empty()) {
    sum += negative ? " - " : " + ";
  } else if (negative) {
    sum += '-';
  }
  if (factor.empty()) {
    sum += std::to_string(magnitude);
  } else if (magnitude != 1) {
    sum += std::to_string(magnitude) + '*';
  }
  sum += factor;
}

void append_constant(std::string& sum, int64_t constant) {
  if (constant != 0 || sum.empty()) append_term(sum, constant, "");
}

std::string bits_text(Bits bits, DType dtype) {
  return is_float(dtype) ? fmt::format("{:#x}", bits) : std::to_string(static_cast<int64_t>(bits));
}

std::string quoted_text(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (is_word_character(c)) {
      result += c;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
    }
  }
  return result + '"';
}

Lexer::Lexer(std::string_view text, std::string_view subject) : rest_(text), subject_(subject) {
  take();
  if (at_line_end()) end_line();
}

void Lexer::fail(std::string_view cause) const {
  throw Error(ErrorKind::format, fmt::format("{} text, line {}: {}.", subject_, line_, cause),
              "correct that line, or print the text again with this version of samebits.");
}

void Lexer::expected(std::string_view wanted) const {
  constexpr size_t kLongest = 40;
  std::string found(token_.substr(0, kLongest));
  std::ranges::replace_if(found, [](char c) { return c < ' ' || c > '~'; }, '?');
  fail(fmt::format("expected {}, found {}", wanted,
                   at_line_end() ? "the end of the line" : "'" + found + "'"));
}

std::string_view Lexer::take() {
  const std::string_view taken = token_;
  if (taken == "\n") ++line_;
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r"), rest_.size()));
  if (rest_.starts_with('#')) rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
  token_ = rest_.substr(0, token_length(rest_));
  rest_.remove_prefix(token_.size());
  return taken;
}

void Lexer::end_line() {
  if (!at_line_end()) expected("the end of the line");
  while (token_ == "\n") take();
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  take();
  return true;
}

void Lexer::require(std::string_view token) {
  if (!accept(token)) expected(fmt::format("'{}'", token));
}

std::optional<size_t> Lexer::accept_one_of(std::span<const std::string_view> names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (accept(names[i])) return i;
  }
  return std::nullopt;
}

std::optional<DType> Lexer::accept_dtype() { return accept_name(*this, DType::float64); }

std::optional<Operation> Lexer::accept_operation() { return accept_name(*this, kLastOperation); }

std::optional<uint32_t> Lexer::accept_numbered(char letter) {
  if (!token_.starts_with(letter)) return std::nullopt;
  const auto id = whole_number<uint32_t>(token_.substr(1), 10);
  if (id) take();
  return id;
}

uint32_t Lexer::numbered(char letter) {
  const auto id = accept_numbered(letter);
  if (!id) expected(fmt::format("a name such as {}0", letter));
  return *id;
}

bool Lexer::at_number() const { return !token_.empty() && is_digit(token_[0]); }

int64_t Lexer::number(bool negative) {
  const bool hexadecimal = token_.starts_with("0x");
  const auto magnitude = hexadecimal ? whole_number<uint64_t>(token_.substr(2), 16)
                                     : whole_number<uint64_t>(token_, 10);
  const uint64_t most = uint64_t{INT64_MAX} + (negative ? 1 : 0);
  if (!magnitude || (!hexadecimal && *magnitude > most)) expected("a 64-bit integer");
  take();
  return static_cast<int64_t>(negative ? 0 - *magnitude : *magnitude);
}

int64_t Lexer::integer() { return number(accept("-")); }

int64_t Lexer::natural(int64_t most) {
  const int64_t value = integer();
  if (value < 0 || value > most) fail(fmt::format("{} is not from 0 to {}", value, most));
  return value;
}

std::string Lexer::string() {
  if (token_.size() < 2 || token_.front() != '"' || token_.back() != '"') expected("a string");
  std::string result;
  for (std::string_view body = token_.substr(1, token_.size() - 2); !body.empty();) {
    const bool escape = body.starts_with("\\x") && body.size() >= 4;
    const auto byte = escape ? whole_number<uint8_t>(body.substr(2, 2), 16) : std::nullopt;
    if (body[0] == '\\' && !byte) expected("a string whose escapes are like \\x20");
    result += byte ? static_cast<char>(*byte) : body[0];
    body.remove_prefix(byte ? 4 : 1);
  }
  take();
  return result;
}

int64_t Lexer::sum(const std::function<void(int64_t)>& read_factor) {
  std::optional<int64_t> constant;
  do {
    const bool negative = accept("-");
    if (!at_number()) {
      read_factor(negative ? -1 : 1);
    } else if (const int64_t value = number(negative); accept("*")) {
      read_factor(value);
    } else {
      if (constant) fail("a sum has two constants");
      constant = value;
    }
  } while (accept("+") || token_ == "-");
  return constant.value_or(0);
}

void Lexer::list(std::string_view brackets, const std::function<void()>& read_item) {
  require(brackets.substr(0, 1));
  if (accept(brackets.substr(1))) return;
  do {
    read_item();
  } while (accept(","));
  require(brackets.substr(1));
}

}  // namespace samebits
