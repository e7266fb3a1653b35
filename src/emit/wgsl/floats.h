#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "emit/wgsl/code.h"
#include "tile/profile.h"

namespace samebits::wgsl {

/// One element, and what is known of it if it is a float32.
struct Element {
  static constexpr int kAnyQuantum = -149;

  Name name;
  /// Unless `doubt` holds, it is infinite, NaN, or a whole multiple of 2^`quantum`.
  int quantum = kAnyQuantum;
  Name doubt = kFalse;
  std::optional<int> exponent;  ///< Of a constant that is finite and not zero.
};

using Tile = std::vector<Element>;

Element constant(Code& code, DType dtype, Bits bits);

/// Float32 add, subtract, multiply, fma, divide and sqrt, on whole tiles.
///
/// Each is the prelude's soft-float, or the driver's own where the profile allows. A driver's
/// operands are XORed with a zero that is known only at run time, which stops its rewrites. Where
/// it flushes subnormals, a thread keeps its results only if the operands' magnitudes show that
/// none can have arisen, and else does that one instruction again in soft-float.
class Floats {
 public:
  Floats(Code& code, const Profile& profile) : code_(code), profile_(profile) {}

  /// `is_native` marks the `fast` tier, which takes the driver's results as they are.
  Tile apply(Operation operation, bool is_native, const std::vector<Tile>& operands);
  /// Adds the products of each step's two tiles to the totals, in turn, by one fma each.
  Tile add_products(bool is_native, const Tile& totals,
                    const std::vector<std::array<Tile, 2>>& steps);

 private:
  Name as_float(const Name& bits, bool is_native, char zero = 'x');
  Name native(Operation operation, const std::vector<Name>& floats);
  std::vector<Name> soft(Operation operation, const std::vector<std::vector<Name>>& operands,
                         bool is_rare);
  Name least_field(const Tile& tile);
  void inherit(const Tile& tile, Name& doubt);
  void require(const Tile& tile, bool as_term, Name& doubt);
  int require_product(const Tile& left, const Tile& right, bool as_term, Name& doubt);
  Element screen(Operation operation, const std::vector<Tile>& operands, Name& doubt);
  template <typename Redo>
  Tile settle(std::vector<Name> results, const Name& doubt, const Element& known, Redo redo);

  Code& code_;
  const Profile& profile_;
};

}  // namespace samebits::wgsl
