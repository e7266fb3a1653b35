#include "conform/cases.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace samebits::conformance {
namespace {

/// From 1/4 to 4 in size.
Bits ordinary_float(const Format& format, Bits bits) {
  const Bits two = format.sign >> 1;
  return (bits & format.sign) |
         (two - (Bits{3} << format.fraction) + (bits % (Bits{4} << format.fraction)));
}

}  // namespace

bool is_in(Domain domain, const Format& format, Bits bits) {
  if (domain == Domain::any) return true;
  const long double real = format.real(bits);
  if (domain == Domain::numbers) return !std::isnan(real);
  return std::isfinite(real) && (domain == Domain::finite || real != 0);
}

std::vector<Bits> boundary_values(const Format& format) {
  std::vector<Bits> values;
  const auto add_around = [&](Bits bits) {
    for (const Bits each : {bits - 1, bits, bits + 1}) {
      values.push_back(each & format.mask);
      values.push_back((is_float(format.dtype) ? each ^ format.sign : -each) & format.mask);
    }
  };
  add_around(0);
  add_around(format.mask >> 1);
  if (is_float(format.dtype)) {
    add_around(Bits{1} << format.fraction);
    for (const long double real :
         {0.5L, 1.0L, 1.5L, 2.5L, 127.0L, 256.0L, 65520.0L, 0x1p-25L, 0x1p31L, 0x1p32L, 0x1p63L,
          0x1p64L, HUGE_VALL, std::ldexp(1.0L, format.fraction)}) {
      add_around(format.bits(real));
    }
    values.push_back(format.bits(NAN));
  } else {
    for (const int bit : {3, 4, 5, 6, 8, 16, 24, 31, 32, 53}) add_around(Bits{1} << bit);
    add_around(0x5555555555555555);
  }
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

Bits witness(const Format& format, std::span<const Bits> boundaries, Bits near,
             std::mt19937_64& random) {
  const Bits bits = random() & format.mask;
  const Bits choice = random();
  const int places = static_cast<int>((choice >> 8) % format.width);
  const Bits negative = bits & format.sign;
  const Bits ordinary = is_float(format.dtype) ? ordinary_float(format, bits) : bits;
  switch (choice % 8) {
    case 0: return boundaries[bits % boundaries.size()];
    case 1: return format.bits(static_cast<int>(bits % (3 * format.width)) - format.width);
    case 2: return ((near ^ negative) + (bits % 5) - 2) & format.mask;
    case 3: return (bits >> places) ^ negative;
    case 4: return ordinary >> places << places;  // Short significands make ties.
    case 5: return ordinary;
    default: return bits;
  }
}

Column ordinary_values(DType dtype, int64_t count, std::mt19937_64& random) {
  const Format format(dtype);
  const std::vector<Bits> boundaries = boundary_values(format);
  Column column{dtype, std::vector<Bits>(count)};
  for (Bits& element : column.elements) {
    element =
        is_float(dtype) ? ordinary_float(format, random()) : witness(format, boundaries, 0, random);
  }
  return column;
}

Cases::Cases(const std::vector<DType>& dtypes, Domain domain, uint64_t seed, bool quick)
    : domain_(domain), seed_(seed) {
  int bits = 0;
  bool are_bytes = true;
  for (const DType dtype : dtypes) {
    bits += Format(dtype).width;
    are_bytes &= size_of(dtype) == 1;
  }
  is_exhaustive_ = bits <= 16 || (are_bytes && !quick);
  for (const DType dtype : dtypes) {
    const Format format(dtype);
    std::vector<Bits> values = boundary_values(format);
    if (is_exhaustive_) {
      values.resize(format.mask + 1);
      std::iota(values.begin(), values.end(), 0);
    }
    std::erase_if(values, [&](Bits each) { return !is_in(domain, format, each); });
    combinations_ *= std::ssize(values);
    values_.push_back({dtype, std::move(values)});
  }
  if (is_exhaustive_) return;
  // Too many combinations of boundaries leave a seeded part of them.
  std::mt19937_64 random(seed);
  for (Column& column : values_) {
    for (size_t i = column.elements.size(); i > 1; --i) {
      std::swap(column.elements[i - 1], column.elements[random() % i]);
    }
  }
  combinations_ = std::min(combinations_, (quick ? 1 : 16) * kBatch);
}

int64_t Cases::batches() const {
  return ((combinations_ + kBatch - 1) / kBatch) + (is_exhaustive_ ? 0 : 1);
}

int64_t Cases::count_in(int64_t batch) const {
  const int64_t left = combinations_ - (batch * kBatch);
  return left > 0 ? std::min(left, kBatch) : kBatch;
}

std::vector<Column> Cases::batch(int64_t batch) const {
  return batch * kBatch < combinations_ ? combinations(batch) : witnesses(kBatch);
}

std::vector<Column> Cases::combinations(int64_t batch) const {
  std::vector<Column> columns;
  int64_t run = 1;
  for (const auto& [dtype, values] : values_) {
    std::vector<Bits>& elements = columns.emplace_back(Column{dtype}).elements;
    elements.reserve(kBatch);
    size_t digit = static_cast<size_t>(batch * kBatch / run) % values.size();
    int64_t length = run - (batch * kBatch % run);
    while (std::ssize(elements) < kBatch) {
      const int64_t room = kBatch - std::ssize(elements);
      if (run == 1) {
        const auto first = values.begin() + std::exchange(digit, 0);
        elements.insert(elements.end(), first, first + std::min(values.end() - first, room));
      } else {
        elements.insert(elements.end(), std::min(std::exchange(length, run), room), values[digit]);
        digit = (digit + 1) % values.size();
      }
    }
    run *= std::ssize(values);
  }
  return columns;
}

std::vector<Column> Cases::witnesses(int64_t count) const {
  std::mt19937_64 random(seed_);
  std::vector<Column> columns;
  for (const auto& [dtype, boundaries] : values_) {
    const Format format(dtype);
    Column column{dtype, std::vector<Bits>(count)};
    for (int64_t i = 0; i < count; ++i) {
      const Bits near = columns.empty() ? 0 : columns.back().elements[i];
      do {
        column.elements[i] = witness(format, boundaries, near, random);
      } while (!is_in(domain_, format, column.elements[i]));
    }
    columns.push_back(std::move(column));
  }
  return columns;
}

}  // namespace samebits::conformance
