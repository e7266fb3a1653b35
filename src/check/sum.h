#pragma once

#include <compare>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "base/index.h"
#include "tile/nest.h"

/// The checker's normal form for indices: sums of variables and floor divisions by constants. Equal
/// forms are equal functions; the converse holds often enough.
namespace samebits::checker {

using AtomId = uint32_t;

/// A constant plus multiples of atoms. Terms ascend by atom, and no coefficient is zero.
struct Sum {
  struct Term {
    AtomId atom = 0;
    int64_t coefficient = 0;
    friend auto operator<=>(const Term&, const Term&) = default;
  };
  int64_t constant = 0;
  std::vector<Term> terms;
  friend auto operator<=>(const Sum&, const Sum&) = default;
};

/// a + factor * b.
Sum add(const Sum& a, const Sum& b, int64_t factor = 1);

struct Range {
  int64_t least = 0;
  int64_t most = 0;

  /// Adds factor * other.
  void add(Range other, int64_t factor);
};

/// What a sum mentions, within its quotients too.
struct Uses {
  AxisSet axes = 0;
  bool gathered = false;
};

/// A variable, or a quotient if it has a divisor.
struct Atom {
  Sum dividend;
  int64_t divisor = 0;
  Range range;
  Uses uses;
  int depth = 0;
};

/// Keeps each atom once, so that sums compare by their atoms' numbers.
class Atoms {
 public:
  Sum variable(Range range, Uses uses = {});
  [[nodiscard]] const Atom& operator[](AtomId id) const { return atoms_[id]; }

  /// The quotient in normal form.
  Sum divide(const Sum& dividend, int64_t divisor);

  /// `index` with variable i replaced by `values[i]`. Quotients stay as written unless `normalize`.
  Sum evaluate(const Index& index, std::span<const Sum> values, bool normalize = true,
               int depth = 0);

  [[nodiscard]] Uses uses(std::span<const Sum> sums) const;

  /// Bounds that know x - d * (x / d) to be in [0, d).
  [[nodiscard]] Range range(const Sum& sum) const { return range_by(sum, &Atoms::is_simpler); }
  /// Whether `range` shows the sum never to be negative, or would with the outer quotients first.
  [[nodiscard]] bool is_never_negative(const Sum& sum) const;

 private:
  using Order = bool (Atoms::*)(AtomId, AtomId) const;

  Sum quotient(const Sum& dividend, int64_t divisor);
  Sum divide_remainder(const Sum& remainder, int64_t divisor);
  [[nodiscard]] Range plain_range(const Sum& sum) const;
  [[nodiscard]] Range range_by(const Sum& sum, Order is_before) const;
  /// An order that does not depend on which atom was made first.
  [[nodiscard]] bool is_simpler(AtomId a, AtomId b) const;
  [[nodiscard]] bool is_older(AtomId a, AtomId b) const;

  std::deque<Atom> atoms_;
  std::map<std::pair<int64_t, Sum>, AtomId> quotients_;
};

/// The position of an element in a row-major array.
Sum row_major(std::span<const Sum> coordinates, std::span<const int64_t> shape);

}  // namespace samebits::checker
