#include "emit/cpu/interleaving.h"

#include <algorithm>
#include <numeric>

namespace samebits::cpu {
namespace {

/// Puts some lanes of a vector into a result that is being assembled.
void merge(Code& code, Vector& result, const Vector& source, const PerLane& is_taken) {
  result = result.exists() ? map(code, Operation::select, source.dtype,
                                 per_lane(code, DType::bool_, is_taken), source, result)
                           : source;
}

}  // namespace

Vector load_strided(Code& code, DType dtype, const Operand& address, int64_t stride) {
  const int64_t lanes = code.lanes();
  // Vectors that overlap by one element mostly hold the wanted ones in different lanes, so they can
  // be merged first and permuted once.
  const bool merges_first = std::gcd(stride, lanes - 1) == 1;
  const int64_t spacing = merges_first ? lanes - 1 : lanes;
  Vector result;
  PerLane sources{};
  for (int64_t piece = 0; piece < stride; ++piece) {
    const int64_t start = std::min(piece * spacing, (lanes - 1) * (stride - 1));
    PerLane is_taken{};
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (std::min(lane * stride / spacing, stride - 1) != piece) continue;
      sources[lane] = (lane * stride) - start;
      is_taken[merges_first ? sources[lane] : lane] = 1;
    }
    const Vector whole =
        load(code, dtype, address.after(start * static_cast<int64_t>(size_of(dtype))));
    merge(code, result, merges_first ? whole : permute(code, whole, sources), is_taken);
  }
  return merges_first ? permute(code, result, sources) : result;
}

void store_interleaved(Code& code, const Operand& address, std::span<const Vector> columns) {
  const int64_t lanes = code.lanes();
  const int64_t count = std::ssize(columns);
  for (int64_t start = 0; start < count * lanes; start += lanes) {
    Vector piece;
    for (int64_t column = 0; column < count; ++column) {
      PerLane sources{};
      PerLane is_taken{};
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const int64_t element = (lane * count) + column;
        const bool is_here = element >= start && element < start + lanes;
        // With an odd count no two lanes land in one place, so all pieces share a permutation.
        if (is_here || count % 2 == 1) sources[element % lanes] = lane;
        if (is_here) is_taken[element % lanes] = 1;
      }
      merge(code, piece, permute(code, columns[column], sources), is_taken);
    }
    store(code, address.after(start * static_cast<int64_t>(size_of(piece.dtype))), piece);
  }
}

}  // namespace samebits::cpu
