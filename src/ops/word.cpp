#include "ops/word.h"

#include "graph/lazy.h"
#include "ops/scalars.h"

namespace samebits::ops {
namespace {

const Word& first_word(Term a, Term b, Term c = 0) {
  for (const Word* word : {a.word(), b.word(), c.word()}) {
    if (word != nullptr) return *word;
  }
  internal_error("a primitive needs an operand that is an array");
}

}  // namespace

Word Word::constant(Scalar value, DType dtype) const {
  return Word(lazy::constant(bits_of(value, dtype), dtype, shape(), array_.device()));
}

Word Word::parameter(Scalar value) const {
  return Word(lazy::scalar(bits_of(value, dtype()), dtype(), shape(), array_.device()));
}

Word Word::cast(DType dtype) const {
  return dtype == this->dtype() ? *this : Word(lazy::map(Operation::cast, dtype, array_));
}

Word Word::bitcast(DType dtype) const {
  return dtype == this->dtype() ? *this : Word(lazy::map(Operation::bitcast, dtype, array_));
}

Word widen(const Array& x) { return Word(x).cast(word_dtype(x.dtype())); }

Array narrow(const Word& x, DType dtype) {
  if (dtype == DType::bool_ && x.dtype() != dtype) return (x != 0).array();
  return x.cast(dtype).array();
}

Word to_bits(const Array& x) { return widen(Word(x).bitcast(unsigned_dtype(x.dtype())).array()); }

Array with_bits(const Word& bits, DType dtype) {
  if (is_integer(dtype)) return bits.cast(dtype).array();
  return bits.cast(unsigned_dtype(dtype)).bitcast(dtype).array();
}

Word apply(Operation operation, const Word& x) {
  return Word(lazy::map(operation, x.dtype(), x.array()));
}

Word apply(Operation operation, Term a, Term b) {
  const Word& model = first_word(a, b);
  return Word(lazy::map(operation, model.dtype(), a.like(model), b.like(model)));
}

Word compare(Operation operation, Term a, Term b) {
  const Word& model = first_word(a, b);
  return Word(lazy::map(operation, DType::bool_, a.like(model), b.like(model)));
}

Word fma(Term a, Term b, Term c) {
  const Word& model = first_word(a, b, c);
  return Word(
      lazy::map(Operation::fma, model.dtype(), a.like(model), b.like(model), c.like(model)));
}

Word select(const Word& condition, Term if_true, Term if_false) {
  const Word& model = first_word(if_true, if_false);
  return Word(lazy::map(Operation::select, model.dtype(), condition.array(), if_true.like(model),
                        if_false.like(model)));
}

Word has_sign(const Word& x) {
  return x.bitcast(x.dtype() == DType::float32 ? DType::int32 : DType::int64) < 0;
}

Word multiply_high(const Word& a, const Word& b) {
  if (a.dtype() == DType::uint32) {
    return ((a.cast(DType::uint64) * b.cast(DType::uint64)) >> 32).cast(DType::uint32);
  }
  constexpr uint64_t kLow = 0xFFFFFFFF;
  const Word middle = ((a >> 32) * (b & kLow)) + (((a & kLow) * (b & kLow)) >> 32);
  const Word other_middle = ((a & kLow) * (b >> 32)) + (middle & kLow);
  return ((a >> 32) * (b >> 32)) + (middle >> 32) + (other_middle >> 32);
}

Word polynomial(const Word& x, std::span<const double> coefficients) {
  Word value = x.constant(coefficients.back());
  for (size_t power = coefficients.size() - 1; power-- > 0;) {
    value = fma(value, x, coefficients[power]);
  }
  return value;
}

Word round_to_odd(const Word& nearest, const Word& error) {
  const Word too_low = error > 0;
  const Word too_high = error < 0;
  const Word bits = nearest.bitcast(DType::uint32);
  const Word went_outward = (too_high & (nearest > 0)) | (too_low & (nearest < 0));
  const Word truncated = select(went_outward, bits - 1, bits);
  return select(too_low | too_high, truncated | 1, bits).bitcast(DType::float32);
}

}  // namespace samebits::ops
