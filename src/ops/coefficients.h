#pragma once

#include <array>
#include <cstdint>

/// Printed by tools/derive_coefficients.py. Changing a number changes users' bits.
/// Polynomials start at their lowest power.
namespace samebits::ops {
// clang-format off

/// exp(x) = 1 + x + x^2 P(x) for |x| <= ln(2) / 2, within 3.1e-09.
inline constexpr std::array<float, 5> kExp = {
    0x1.fffffcp-2F,
    0x1.555492p-3F,
    0x1.5558aep-5F,
    0x1.12397ep-7F,
    0x1.6a4f54p-10F,
};

/// 2^x = 1 + x P(x) for |x| <= 1/2, within 9.3e-08.
inline constexpr std::array<float, 5> kExp2 = {
    0x1.62e42ap-1F,
    0x1.ebf9cp-3F,
    0x1.c6b6ccp-5F,
    0x1.3ce95p-7F,
    0x1.5be17ep-10F,
};

/// 2^x = 1 + x P(x) for |x| <= 1/2, within 1.0e-04.
inline constexpr std::array<float, 3> kShortExp2 = {
    0x1.62f5fep-1F,
    0x1.f00cb8p-3F,
    0x1.c2a1cap-5F,
};

/// log(1 + x) = x + x^2 P(x) for |x| <= 1/3, within 4.7e-09.
inline constexpr std::array<float, 9> kLog = {
    -0x1p-1F,
    0x1.555506p-2F,
    -0x1.fffef2p-3F,
    0x1.99d064p-3F,
    -0x1.559d8ep-3F,
    0x1.1ed37ep-3F,
    -0x1.f31706p-4F,
    0x1.1e77d6p-3F,
    -0x1.07fa8ap-3F,
};

/// atanh(x) = x + x^3 / 3 + x^5 P(x^2) for |x| <= 0.1716, within 8.5e-12.
inline constexpr std::array<float, 3> kAtanh = {
    0x1.999ap-3F,
    0x1.24528p-3F,
    0x1.dfa11ep-4F,
};

/// sin(x) = x + x^3 P(x^2) for |x| <= 0.7854, within 4.0e-09.
inline constexpr std::array<float, 3> kSin = {
    -0x1.555546p-3F,
    0x1.110778p-7F,
    -0x1.995408p-13F,
};

/// cos(x) = 1 + x^2 P(x^2) for |x| <= 0.7854, within 1.2e-10.
inline constexpr std::array<float, 4> kCos = {
    -0x1p-1F,
    0x1.55554ap-5F,
    -0x1.6c0c2ap-10F,
    0x1.99e912p-16F,
};

/// tanh(x) = x + x^3 P(x^2) for |x| <= 0.75, within 1.7e-09.
inline constexpr std::array<float, 6> kTanh = {
    -0x1.55554ap-2F,
    0x1.110ddap-3F,
    -0x1.b98108p-5F,
    0x1.5f9082p-6F,
    -0x1.f662fep-8F,
    0x1.c8975p-10F,
};

/// erf(x) = x + x P(x^2) for |x| <= 1, within 1.4e-09.
inline constexpr std::array<float, 7> kErf = {
    0x1.06eba8p-3F,
    -0x1.81273ep-2F,
    0x1.ce2ce6p-4F,
    -0x1.b7f71ap-6F,
    0x1.53f224p-8F,
    -0x1.a3515ep-11F,
    0x1.4771fcp-14F,
};

/// erf(x) = 1 - exp(P(x - 1)) for 1 <= x <= 4, within 7.8e-09.
inline constexpr std::array<float, 7> kLogErfc = {
    -0x1.d97fcp+0F,
    -0x1.51c98ap+1F,
    -0x1.afb3ccp-1F,
    -0x1.5229dep-5F,
    0x1.36d274p-7F,
    -0x1.8b0f5cp-10F,
    0x1.97de7ap-14F,
};

/// floor(2^230 * 2 / pi), from its highest word.
inline constexpr std::array<uint32_t, 8> kTwoOverPi = {
    0x00000028,
    0xBE60DB93,
    0x91054A7F,
    0x09D5F47D,
    0x4D377036,
    0xD8A5664F,
    0x10E4107F,
    0x9458EAF7,
};

// clang-format on
}  // namespace samebits::ops
