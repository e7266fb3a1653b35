// IEEE 754 float32 on its bits, in integers alone, so that no driver can round it otherwise.

const MAGNITUDE = 0x7fffffffu;

const INFINITY = 0x7f800000u;

const NOT_A_NUMBER = 0x7fc00000u;

const LEAST_NORMAL = 0x800000u;

fn is_nan(a: u32) -> bool { return (a & MAGNITUDE) > INFINITY; }

// The float nearest to bits * 2^(exponent - 157). Bit 30 leads unless all are zero, and a low bit
// stands for any that were lost.
fn rounded(negative: u32, exponent: i32, bits: u32) -> u32 {
  let count = u32(clamp(8 - exponent, 7, 31));
  let kept = (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
  let size = min((u32(clamp(exponent - 1, 0, 255)) << 23u) + kept, INFINITY);
  return negative | select(size, 0u, (bits == 0u) | (exponent < -23));
}

// The same for any bits below 2^31.
fn normalized(negative: u32, exponent: i32, bits: u32) -> u32 {
  let count = countLeadingZeros(bits) - 1u;
  return rounded(negative, exponent - i32(count), bits << count);
}

// The float nearest to bits * 2^(exponent - 190).
fn normalized_64(negative: u32, exponent: i32, bits: vec2u) -> u32 {
  let count = leading_zeros_64(bits) & 63u;
  let top = raised(bits, count);
  return rounded(negative, exponent - i32(count), (top.y >> 1u) | (top.y & 1u) | u32(top.x != 0u));
}

fn field_of(a: u32) -> u32 { return max((a >> 23u) & 255u, 1u); }

fn significand_of(a: u32) -> u32 { return (a & MAGNITUDE) - ((field_of(a) - 1u) << 23u); }

// A magnitude as bits * 2^(exponent - 150), where bit 23 leads. Zero has a very low exponent.
struct Parts { bits: u32, exponent: i32 }

fn parts_of(a: u32) -> Parts {
  let bits = significand_of(a);
  let count = countLeadingZeros(bits) - 8u;
  return Parts(bits << count, select(i32(field_of(a) - count), -300, bits == 0u));
}

fn add_f32(a: u32, b: u32) -> u32 {
  let swaps = (a & MAGNITUDE) < (b & MAGNITUDE);
  let large = select(a, b, swaps);
  let small = select(b, a, swaps);
  let gap = min(field_of(large) - field_of(small), 31u);
  let whole = significand_of(small) << 6u;
  let kept = whole >> gap;
  let addend = with_sign(kept | u32((kept << gap) != whole), sign_fill(a ^ b));
  let sum = (significand_of(large) << 6u) + addend;
  let finite = normalized(select(large, a & b, sum == 0u) & SIGN, i32(field_of(large)) + 1, sum);
  let special = select(large, NOT_A_NUMBER, is_nan(large) | ((a ^ b) == SIGN));
  return select(finite, special, (large & MAGNITUDE) >= INFINITY);
}

fn subtract_f32(a: u32, b: u32) -> u32 { return add_f32(a, b ^ SIGN); }

// The product if a factor is infinite or NaN, else 0.
fn special_product(a: u32, b: u32) -> u32 {
  let large = max(a & MAGNITUDE, b & MAGNITUDE);
  let is_invalid = (large > INFINITY) | (min(a & MAGNITUDE, b & MAGNITUDE) == 0u);
  return select(0u, select(((a ^ b) & SIGN) | INFINITY, NOT_A_NUMBER, is_invalid), large >= INFINITY);
}

fn multiply_f32(a: u32, b: u32) -> u32 {
  let x = parts_of(a);
  let y = parts_of(b);
  let product = full_product(x.bits << 8u, y.bits << 7u);
  let finite = normalized((a ^ b) & SIGN, x.exponent + y.exponent - 126, product.y | u32(product.x != 0u));
  let special = special_product(a, b);
  return select(finite, special, special != 0u);
}

fn fma_f32(a: u32, b: u32, c: u32) -> u32 {
  let x = parts_of(a);
  let y = parts_of(b);
  let z = parts_of(c);
  // Both terms have their units at bit 60, and 14 or more zeros at the end.
  let product = full_product(x.bits << 7u, y.bits << 7u);
  let addend = vec2u(0u, z.bits << 5u);
  let exponent = x.exponent + y.exponent - 127;
  let swaps = exponent < z.exponent;
  let whole = select(addend, product, swaps);
  let gap = u32(min(abs(exponent - z.exponent), 63));
  let kept = lowered(whole, gap);
  let small = vec2u(kept.x | u32(any(raised(kept, gap) != whole)), kept.y);
  let sum = add_u64(select(product, addend, swaps), with_sign_64(small, sign_fill(a ^ b ^ c)));
  let negative = select(select(a ^ b, c, swaps) ^ sum.y, (a ^ b) & c, (sum.x | sum.y) == 0u) & SIGN;
  let finite = normalized_64(negative, max(exponent, z.exponent) + 3, with_sign_64(sum, sign_fill(sum.y)));
  let special = special_product(a, b);
  let is_invalid = is_nan(c) | ((special ^ c) == SIGN);
  let result = select(select(c, special, special != 0u), NOT_A_NUMBER, is_invalid);
  return select(finite, result, (special != 0u) | ((c & MAGNITUDE) >= INFINITY));
}

// Eight more bits of a (quotient, remainder).
fn next_byte(state: vec2u, divisor: u32) -> vec2u {
  let digit = (state.y << 8u) / divisor;
  return vec2u((state.x << 8u) | digit, (state.y << 8u) - digit * divisor);
}

fn divide_f32(a: u32, b: u32) -> u32 {
  let x = parts_of(a);
  let y = parts_of(b);
  let doubles = u32(x.bits < y.bits);
  let divisor = y.bits | LEAST_NORMAL;
  let start = vec2u(1u, (x.bits << doubles) - divisor);
  let quotient = next_byte(next_byte(next_byte(start, divisor), divisor), divisor);
  let exponent = x.exponent - y.exponent + 127 - i32(doubles);
  var size = rounded(0u, exponent, (quotient.x << 6u) | u32(quotient.y != 0u));
  let is_huge = ((a & MAGNITUDE) == INFINITY) | (y.bits == 0u);
  let is_zero = ((b & MAGNITUDE) == INFINITY) | (x.bits == 0u);
  size = select(select(size, 0u, is_zero), INFINITY, is_huge);
  return select(((a ^ b) & SIGN) | size, NOT_A_NUMBER, is_nan(a) | is_nan(b) | (is_huge & is_zero));
}

fn sqrt_f32(a: u32) -> u32 {
  let x = parts_of(a);
  let square = (x.bits | LEAST_NORMAL) << u32(8 - (x.exponent & 1));
  // Newton's method from above gives 16 bits of the root, and one more division 9 more.
  var root = (square >> 17u) + 0x8000u;
  root = (root + square / root) >> 1u;
  root = (root + square / root) >> 1u;
  root = min((root + square / root) >> 1u, 0xffffu);
  root -= u32(root * root > square);
  root = (root << 9u) + ((square - root * root) << 8u) / root;
  root -= u32(is_negative((square << 18u) - root * root));
  let finite = rounded(0u, (x.exponent + 127) >> 1u, (root << 6u) | u32(root * root != (square << 18u)));
  return select(select(finite, NOT_A_NUMBER, a > INFINITY), a, (x.bits == 0u) | (a == INFINITY));
}

// The bits below the units, for a magnitude of 1 or more.
fn fraction_mask(a: u32) -> u32 { return 0x7fffffu >> min(field_of(a) - 127u, 31u); }

fn floor_f32(a: u32) -> u32 {
  let mask = fraction_mask(a);
  let small = select(a & SIGN, 0xbf800000u, a > SIGN);
  return select((a + (mask & sign_fill(a))) & ~mask, small, field_of(a) < 127u);
}

fn round_f32(a: u32) -> u32 {
  let mask = fraction_mask(a);
  let is_odd = (mask != 0u) & ((a & (mask + 1u)) != 0u);
  let small = (a & SIGN) | select(0u, 0x3f800000u, (a & MAGNITUDE) > 0x3f000000u);
  return select((a + (mask >> 1u) + u32(is_odd)) & ~mask, small, field_of(a) < 127u);
}

// An integer with the float's order, and one for both zeros.
fn rank_of(a: u32) -> i32 { return i32(with_sign(a & MAGNITUDE, sign_fill(a))); }

fn equal_f32(a: u32, b: u32) -> bool { return ((a == b) & !is_nan(a)) | (((a | b) << 1u) == 0u); }

fn not_equal_f32(a: u32, b: u32) -> bool { return !equal_f32(a, b); }

fn less_f32(a: u32, b: u32) -> bool { return (rank_of(a) < rank_of(b)) & !is_nan(a) & !is_nan(b); }

fn less_equal_f32(a: u32, b: u32) -> bool {
  return (rank_of(a) <= rank_of(b)) & !is_nan(a) & !is_nan(b);
}

// As a signed integer this has the float's order, with -0 below +0 and NaNs at both ends. It is its
// own inverse.
fn ordered(a: u32) -> u32 { return a ^ (sign_fill(a) >> 1u); }

fn f32_from_u64(a: vec2u) -> u32 { return normalized_64(0u, 190, a); }

fn f32_from_i64(a: vec2u) -> u32 { return f32_from_u64(with_sign_64(a, sign_fill(a.y))) | (a.y & SIGN); }

fn f32_from_u32(a: u32) -> u32 {
  let count = countLeadingZeros(a) & 31u;
  return rounded(0u, 158 - i32(count), ((a << count) >> 1u) | ((a << count) & 1u));
}

fn f32_from_i32(a: u32) -> u32 { return f32_from_u32(with_sign(a, sign_fill(a))) | (a & SIGN); }

// The whole part of the magnitude, which saturates. It is 0 for NaN.
fn whole_32(a: u32) -> u32 {
  let whole = shift_right_u32((a << 8u) | SIGN, 158u - field_of(a));
  return select(whole, 0xffffffffu, (field_of(a) > 158u) & !is_nan(a));
}

fn whole_64(a: u32) -> vec2u {
  let whole = shift_right_u64(vec2u(0u, (a << 8u) | SIGN), vec2u(190u - field_of(a), 0u));
  return select(whole, vec2u(0xffffffffu), (field_of(a) > 190u) & !is_nan(a));
}

fn u32_from_f32(a: u32) -> u32 { return select(whole_32(a), 0u, is_negative(a)); }

fn i32_from_f32(a: u32) -> u32 { return with_sign(min(whole_32(a), MAGNITUDE + (a >> 31u)), sign_fill(a)); }

fn u64_from_f32(a: u32) -> vec2u { return select(whole_64(a), vec2u(), is_negative(a)); }

fn i64_from_f32(a: u32) -> vec2u {
  let whole = whole_64(a);
  let limit = vec2u(0xffffffffu, MAGNITUDE) ^ vec2u(sign_fill(a));
  return select(with_sign_64(whole, sign_fill(a)), limit, is_negative(whole.y));
}

fn f32_from_bf16(a: u32) -> u32 { return a << 16u; }

fn bf16_from_f32(a: u32) -> u32 {
  return select((a + 0x7fffu + ((a >> 16u) & 1u)) >> 16u, 0x7fc0u, is_nan(a));
}

fn f32_from_f16(a: u32) -> u32 {
  let size = a & 0x7fffu;
  let count = max(countLeadingZeros(size), 21u) - 21u;
  let exponent = select(112u - count, 224u, size >= 0x7c00u);
  return ((a & 0x8000u) << 16u) | select((size << (13u + count)) + (exponent << 23u), 0u, size == 0u);
}

fn f16_from_f32(a: u32) -> u32 {
  let exponent = i32(field_of(a)) - 112;
  let bits = significand_of(a);
  let count = u32(clamp(14 - exponent, 13, 31));
  let kept = (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
  let size = min((u32(max(exponent - 1, 0)) << 10u) + kept, 0x7c00u);
  return select(((a >> 16u) & 0x8000u) | size, 0x7e00u, is_nan(a));
}

// Drivers' own tanh may be NaN for large arguments, and far off for small ones.
fn bounded_tanh(x: f32) -> f32 {
  let decay = exp2(abs(x) * -2.88539008);
  return select(sign(x) * (1.0 - decay) / (1.0 + decay), x, abs(x) < 0.015625);
}
