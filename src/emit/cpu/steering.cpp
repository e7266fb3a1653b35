#include "emit/cpu/steering.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "emit/cpu/quotients.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kLongestRun = 2048;
/// Elements within so many bytes share one choice.
constexpr int64_t kNearby = 32;

/// The depth of the innermost scope in which a sum changes.
size_t level_of(const Code& code, const Sum& sum) {
  size_t level = 0;
  for (const auto& term : sum.terms) level = std::max(level, code.level(term.first));
  return level;
}

/// One addition in the innermost scope, of a part that all of a tile's rows share.
Register materialize_late(Code& code, Sum sum) {
  const size_t level = level_of(code, sum);
  Sum inner{.terms = sum.terms};
  std::erase_if(inner.terms, [&](const auto& term) { return code.level(term.first) < level; });
  sum.add(inner, -1);
  if (sum.terms.empty()) return scalar(code, Scalar::add, materialize(code, inner), sum.constant);
  return scalar(code, Scalar::add, materialize(code, sum), materialize(code, inner));
}

}  // namespace

// Two conditions that bound one sum take one comparison.
Register or_zeros(Code& code, std::vector<Sum> conditions, const Sum& bytes, int64_t reach) {
  const Register zeros = pointer_to(code, code.zeros(static_cast<size_t>(reach)));
  Register place = materialize_late(code, bytes);
  while (!conditions.empty()) {
    const Sum lower = std::move(conditions.back());
    conditions.pop_back();
    Operand most;
    for (auto upper = conditions.begin(); upper != conditions.end(); ++upper) {
      Sum width = lower;
      width.add(*upper, 1);
      if (!width.terms.empty() || width.constant < 0 || width.constant > INT32_MAX) continue;
      most = width.constant;
      conditions.erase(upper);
      break;
    }
    place = choose_within(code, materialize_late(code, lower), most, place, zeros);
  }
  return place;
}

std::optional<Operand> steer(Function& function, const Instruction& load, const Digits& digits,
                             Sum bytes, std::vector<Sum> conditions) {
  Code& code = function.code;
  const auto [counter, step] =
      std::ranges::max(bytes.terms, {}, [&](const auto& term) { return code.level(term.first); });
  const int64_t extent = loop_extent(function, counter);
  if (extent == 0 || step < 0 || step > kLongestRun / extent) return std::nullopt;
  bytes.add(counter, -step);
  const size_t loop = code.level(counter);
  const auto stays = [&](const Sum& sum) { return level_of(code, sum) < loop; };
  if (!stays(bytes) || !std::ranges::all_of(conditions, stays)) return std::nullopt;

  // A mask that is known to hold still counts, so that both versions of a body share the choice.
  Site site(function, load, digits);
  auto place = conditions.begin();
  for (AxisSet rest = load.mask & function.inside; rest != 0; rest &= rest - 1) {
    const auto axis = static_cast<AxisId>(std::countr_zero(rest));
    const Offset room = site.room(axis, load.coordinates[axis]);
    if (room.is_uniform() && !room.base.terms.empty() && stays(room.base))
      place = conditions.insert(place, room.base) + 1;
  }
  Sum address{.constant = bytes.constant & (kNearby - 1)};
  bytes.constant -= address.constant;
  const int64_t reach = (step * extent) + kNearby + kMaxVectorBytes;
  address.add(or_zeros(code, std::move(conditions), bytes, reach), 1);
  address.add(counter, step);
  return address_of(code, address);
}

}  // namespace samebits::cpu
