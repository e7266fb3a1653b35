#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

/// Terms of SMT-LIB. Equal terms are one object, and constants fold.
namespace samebits::smt {

/// A sort is the width of a bit vector, up to 64, or one of these.
inline constexpr int kBool = 0;
inline constexpr int kInteger = -1;

/// The functions that a query may leave uninterpreted, as bits.
enum Abstraction : uint8_t { kNothing = 0, kFloats = 1, kProducts = 2, kEverything = 3 };

struct Node;

class Term {
 public:
  Term() = default;
  explicit Term(const Node* node) : node_(node) {}
  const Node* operator->() const { return node_; }
  explicit operator bool() const { return node_ != nullptr; }
  /// Whether they are written alike. `equal` makes a term.
  friend bool operator==(Term, Term) = default;

 private:
  const Node* node_ = nullptr;
};

struct Node {
  std::string head;  ///< An operator, a name or a literal.
  int sort = kBool;
  std::vector<Term> operands;
  uint64_t least = 0;  ///< Bounds on a bit vector's unsigned value, or on a bool's.
  uint64_t most = 0;
  bool is_constant = false;
  bool is_declared = false;  ///< A variable, which is assumed to be in its bounds, or a function.
  Abstraction abstraction = kNothing;
  std::string definition;  ///< Of a function, in terms of x0, x1 and x2.
  uint32_t number = 0;     ///< Operands have lower ones.
};

/// Thrown where something has no encoding, or its encoding is too large.
struct Unsupported {
  std::string reason;
};

/// Owns the terms that this thread makes until the end of the scope.
class Scope {
 public:
  Scope();
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  static Term intern(Node node);
  /// From now on, whatever would make `term` gives `replacement`.
  static void replace(Term term, Term replacement);

 private:
  Scope* outer_;
  std::deque<Node> nodes_;
  std::unordered_map<std::string, Term> known_;
  int64_t requests_ = 0;
};

constexpr uint64_t mask_of(int width) { return width == 0 ? 1 : ~uint64_t{0} >> (64 - width); }

/// The low bits of the value, in any sort.
Term constant(uint64_t value, int sort);
inline Term truth(bool value) { return constant(value ? 1 : 0, kBool); }
Term variable(const std::string& name, int sort, uint64_t least = 0, uint64_t most = ~uint64_t{0});
/// A function without a definition is arbitrary in every query.
Term call(const std::string& name, int sort, std::vector<Term> operands,
          Abstraction abstraction = kNothing, std::string definition = "");
/// Any operator of SMT-LIB, as it is.
Term apply(std::string head, int sort, std::vector<Term> operands);

// On bit vectors, unsigned, and on integers. A product or a quotient of two bit vectors, neither
// constant, is a function under kProducts.
Term operator+(Term a, Term b);
Term operator-(Term a, Term b);
Term operator*(Term a, Term b);
Term operator/(Term a, Term b);
Term less(Term a, Term b);

// On bit vectors and on bools.
Term operator&(Term a, Term b);
Term operator|(Term a, Term b);
Term operator^(Term a, Term b);
Term operator~(Term a);
inline Term at_most(Term a, Term b) { return ~less(b, a); }

Term equal(Term a, Term b);
Term choose(Term condition, Term yes, Term no);

// On bit vectors. From the width on, a shift leaves zeros or signs.
Term operator<<(Term a, Term count);
Term operator>>(Term a, Term count);
Term shift_signed(Term a, Term count);
Term less_signed(Term a, Term b);
Term extract(Term a, int first, int width);
/// Of a term that `extract` made.
inline int first_bit(Term field) { return std::stoi(field->head.substr(field->head.rfind(' '))); }
Term concat(Term high, Term low);
/// Cuts or extends.
Term resize(Term a, int width, bool is_signed = false);
Term leading_zeros(Term a);
Term count_ones(Term a);

/// A constant of the same sort.
inline Term like(Term model, uint64_t value) { return constant(value, model->sort); }
inline Term is(Term a, uint64_t value) { return equal(a, like(a, value)); }
inline Term top_bit(Term a) { return is(extract(a, a->sort - 1, 1), 1); }

/// The terms that these are made of, themselves included, each after its operands.
std::vector<Term> cone_of(std::vector<Term> terms);

/// A script that is satisfiable if the bool can be true. It ends with the question, and defines a
/// constant for each term that it shows, under the name beside it.
std::string script(Term assertion, Abstraction abstraction,
                   std::span<const std::pair<std::string, Term>> shown = {});

}  // namespace samebits::smt
