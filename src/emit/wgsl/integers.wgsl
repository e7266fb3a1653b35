// Integer primitives that WGSL lacks or defines otherwise. A 64-bit word is (low, high).
// No routine has a loop, since some drivers cap an invocation's iterations.

const SIGN = 0x80000000u;

fn is_negative(a: u32) -> bool { return a >= SIGN; }

fn sign_fill(a: u32) -> u32 { return u32(i32(a) >> 31u); }

fn shift_left_u32(a: u32, count: u32) -> u32 { return select(a << (count & 31u), 0u, count > 31u); }

fn shift_right_u32(a: u32, count: u32) -> u32 { return select(a >> (count & 31u), 0u, count > 31u); }

fn shift_right_i32(a: u32, count: u32) -> u32 { return u32(i32(a) >> min(count, 31u)); }

fn divide_u32(a: u32, b: u32) -> u32 { return select(a / max(b, 1u), 0u, b == 0u); }

fn with_sign(a: u32, fill: u32) -> u32 { return (a ^ fill) - fill; }

fn divide_i32(a: u32, b: u32) -> u32 {
  let size = divide_u32(with_sign(a, sign_fill(a)), with_sign(b, sign_fill(b)));
  return with_sign(size, sign_fill(a ^ b));
}

fn full_product(a: u32, b: u32) -> vec2u {
  let a0 = a & 0xffffu;
  let a1 = a >> 16u;
  let b0 = b & 0xffffu;
  let b1 = b >> 16u;
  let first = a1 * b0 + ((a0 * b0) >> 16u);
  let second = a0 * b1 + (first & 0xffffu);
  return vec2u(a * b, a1 * b1 + (first >> 16u) + (second >> 16u));
}

fn add_u64(a: vec2u, b: vec2u) -> vec2u {
  let low = a.x + b.x;
  return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn subtract_u64(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }

fn multiply_u64(a: vec2u, b: vec2u) -> vec2u {
  let low = full_product(a.x, b.x);
  return vec2u(low.x, low.y + a.x * b.y + a.y * b.x);
}

// The borrow out of a - b. NVIDIA's compiler gets the usual pair of comparisons wrong where it merges
// several.
fn less_u64(a: vec2u, b: vec2u) -> bool {
  return is_negative((~a.y & b.y) | (~(a.y ^ b.y) & subtract_u64(a, b).y));
}

fn less_i64(a: vec2u, b: vec2u) -> bool { return less_u64(a ^ vec2u(0u, SIGN), b ^ vec2u(0u, SIGN)); }

fn with_sign_64(a: vec2u, fill: u32) -> vec2u { return subtract_u64(a ^ vec2u(fill), vec2u(fill)); }

// The count is below 64.
fn raised(a: vec2u, count: u32) -> vec2u {
  let n = count & 31u;
  let low = a.x << n;
  return select(vec2u(low, (a.y << n) | ((a.x >> 1u) >> (31u - n))), vec2u(0u, low), count > 31u);
}

// The count is below 64.
fn lowered(a: vec2u, count: u32) -> vec2u {
  let n = count & 31u;
  let high = a.y >> n;
  return select(vec2u((a.x >> n) | ((a.y << 1u) << (31u - n)), high), vec2u(high, 0u), count > 31u);
}

fn shift_left_u64(a: vec2u, count: vec2u) -> vec2u {
  return select(raised(a, count.x & 63u), vec2u(), (count.x > 63u) | (count.y != 0u));
}

fn shift_right_u64(a: vec2u, count: vec2u) -> vec2u {
  return select(lowered(a, count.x & 63u), vec2u(), (count.x > 63u) | (count.y != 0u));
}

fn shift_right_i64(a: vec2u, count: vec2u) -> vec2u {
  let fill = vec2u(sign_fill(a.y));
  return shift_right_u64(a ^ fill, count) ^ fill;
}

fn leading_zeros_64(a: vec2u) -> u32 {
  return countLeadingZeros(select(a.y, a.x, a.y == 0u)) + select(0u, 32u, a.y == 0u);
}

// One step of long division in base 2^16: (digit, remainder). The divisor has its top bit set, and
// exceeds `top`. The estimate from its high half is at most 2 too large.
fn next_digit(top: u32, next: u32, divisor: u32) -> vec2u {
  let high = divisor >> 16u;
  let estimate = top / high;
  let owed = estimate * (divisor & 0xffffu);
  let rest = ((top - estimate * high) << 16u) | next;
  let digit = estimate - select(0u, select(1u, 2u, owed - rest > divisor), owed > rest);
  return vec2u(digit, ((top << 16u) | next) - digit * divisor);
}

// The divisor exceeds the high word.
fn short_quotient(a: vec2u, divisor: u32) -> u32 {
  let count = countLeadingZeros(divisor) & 31u;
  let scaled = raised(a, count);
  let first = next_digit(scaled.y, scaled.x >> 16u, divisor << count);
  return (first.x << 16u) + next_digit(first.y, scaled.x & 0xffffu, divisor << count).x;
}

fn divide_u64(a: vec2u, b: vec2u) -> vec2u {
  let is_short = b.y == 0u;
  let count = countLeadingZeros(b.y) & 31u;
  let divisor = max(select(raised(b, count).y, b.x, is_short), 1u);
  let high = a.y / divisor;
  let low = short_quotient(select(lowered(a, 1u), vec2u(a.x, a.y - high * divisor), is_short), divisor);
  // For a long divisor, its top 32 bits give the quotient or one more.
  let least = max(low >> (31u - count), 1u) - 1u;
  let more = !less_u64(subtract_u64(a, multiply_u64(vec2u(least, 0u), b)), b);
  let quotient = select(vec2u(least + u32(more), 0u), vec2u(low, high), is_short);
  return select(quotient, vec2u(), is_short & (b.x == 0u));
}

fn divide_i64(a: vec2u, b: vec2u) -> vec2u {
  let size = divide_u64(with_sign_64(a, sign_fill(a.y)), with_sign_64(b, sign_fill(b.y)));
  return with_sign_64(size, sign_fill(a.y ^ b.y));
}
