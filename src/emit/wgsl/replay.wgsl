// The tensor cores' step, as docs/numerics.md defines it. Exponents have no bias.

// A float32 as bits * 2^(exponent - 10), where `least` is its own format's least exponent field.
fn tensor_factor(a: u32, least: u32) -> Parts {
  let field = max(field_of(a), least);
  let bits = shift_right_u32(significand_of(a), 13u + field - field_of(a));
  return Parts(bits, select(i32(field) - 127, -1000, bits == 0u));
}

fn tensor_start_exponent(total: u32) -> i32 {
  return select(i32(field_of(total)) - 127, -133, (total << 1u) == 0u);
}

// A step's sum is (positive terms, negative terms, infinities) in units of 2^(largest - 25). The
// last has bit 0 for a positive one and bit 1 for a negative one, so a NaN has both.
fn tensor_term(size: u32, negative: u32, special: u32) -> vec3u {
  let kinds = select(1u + (special >> 31u), 3u, is_nan(special));
  return vec3u(size & ~sign_fill(negative), size & sign_fill(negative),
               select(0u, kinds, (special & MAGNITUDE) >= INFINITY));
}

fn tensor_start(total: u32, largest: i32) -> vec3u {
  let gap = u32(largest + 127) - field_of(total);
  return tensor_term(shift_right_u32(significand_of(total) << 2u, gap), total, total);
}

fn tensor_add(sum: vec3u, a: u32, b: u32, x: Parts, y: Parts, largest: i32) -> vec3u {
  let size = shift_right_u32((x.bits * y.bits) << 5u, u32(largest - x.exponent - y.exponent));
  let term = tensor_term(size, a ^ b, special_product(a, b));
  return vec3u(sum.xy + term.xy, sum.z | term.z);
}

fn tensor_total(sum: vec3u, largest: i32) -> u32 {
  let size = max(sum.x, sum.y) - min(sum.x, sum.y);
  let count = countLeadingZeros(size) & 31u;
  let field = largest + 133 - i32(count);
  let bits = shift_right_u32(size << count, u32(max(9 - field, 8)));
  let finite = min((u32(clamp(field - 1, 0, 255)) << 23u) + bits, INFINITY) | select(0u, SIGN, sum.y > sum.x);
  let special = select(INFINITY | ((sum.z >> 1u) << 31u), NOT_A_NUMBER, sum.z == 3u);
  return select(select(finite, 0u, bits == 0u), special, sum.z != 0u);
}
