#pragma once

#include <array>
#include <cstdint>

#include "ops/floats.h"

/// Printed by tools/derive_coefficients.py. Changing a number changes users' bits.
/// Polynomials start at their lowest power.
namespace samebits::ops {
// clang-format off

/// exp(x) = 1 + x + x^2 P(x) for |x| <= ln(2) / 2, within 3.1e-09.
inline constexpr std::array<double, 5> kExpIn32 = {
    0x1.fffffcp-2,
    0x1.555492p-3,
    0x1.5558aep-5,
    0x1.12397ep-7,
    0x1.6a4f54p-10,
};

/// exp(x) = 1 + x + x^2 P(x) for |x| <= ln(2) / 2, within 3.7e-18.
inline constexpr std::array<double, 10> kExpIn64 = {
    0x1.000000000000ap-1,
    0x1.5555555555507p-3,
    0x1.5555555550749p-5,
    0x1.1111111125437p-7,
    0x1.6c16c18450c6p-10,
    0x1.a01a01351992ap-13,
    0x1.a01999c9983c7p-16,
    0x1.71df113001471p-19,
    0x1.28ad9cb1c59d8p-22,
    0x1.ad9b020e0d30cp-26,
};
inline constexpr Table kExp = {kExpIn32, kExpIn64};

/// expm1(x) = x + x^2 P(x) for |x| <= ln(2) / 2, within 4.3e-10.
inline constexpr std::array<double, 6> kExpm1In32 = {
    0x1p-1,
    0x1.555554p-3,
    0x1.5554f8p-5,
    0x1.1112d8p-7,
    0x1.6d3a3ap-10,
    0x1.9e72e2p-13,
};

/// expm1(x) = x + x^2 P(x) for |x| <= ln(2) / 2, within 2.8e-19.
inline constexpr std::array<double, 11> kExpm1In64 = {
    0x1p-1,
    0x1.5555555555559p-3,
    0x1.5555555555559p-5,
    0x1.111111110f724p-7,
    0x1.6c16c16c16d95p-10,
    0x1.a01a01af92e93p-13,
    0x1.a01a019bf5dddp-16,
    0x1.71ddf949f472p-19,
    0x1.27e4fe170a54cp-22,
    0x1.af5cf37321df2p-26,
    0x1.1f30d7fadb2dap-29,
};
inline constexpr Table kExpm1 = {kExpm1In32, kExpm1In64};

/// 2^x = 1 + x P(x) for |x| <= 1/2, within 9.3e-08.
inline constexpr std::array<double, 5> kExp2In32 = {
    0x1.62e42ap-1,
    0x1.ebf9cp-3,
    0x1.c6b6ccp-5,
    0x1.3ce95p-7,
    0x1.5be17ep-10,
};

/// 2^x = 1 + x P(x) for |x| <= 1/2, within 4.1e-18.
inline constexpr std::array<double, 11> kExp2In64 = {
    0x1.62e42fefa39efp-1,
    0x1.ebfbdff82c59cp-3,
    0x1.c6b08d704a0d4p-5,
    0x1.3b2ab6fba11e8p-7,
    0x1.5d87fe78b3bb3p-10,
    0x1.4309130c056a5p-13,
    0x1.ffcbfbf8c66d3p-17,
    0x1.62bfcdd0a3c95p-20,
    0x1.b5260d85a64c7p-24,
    0x1.e611bc4bd9d52p-28,
    0x1.e80f43f58922ap-32,
};
inline constexpr Table kExp2 = {kExp2In32, kExp2In64};

/// 2^x = 1 + x P(x) for |x| <= 1/2, within 1.0e-04.
inline constexpr std::array<double, 3> kShortExp2In32 = {
    0x1.62f5fep-1,
    0x1.f00cb8p-3,
    0x1.c2a1cap-5,
};
inline constexpr Table kShortExp2 = {kShortExp2In32};

/// log(1 + x) = x + x^2 P(x) for |x| <= 1/3, within 4.7e-09.
inline constexpr std::array<double, 9> kLogIn32 = {
    -0x1p-1,
    0x1.555506p-2,
    -0x1.fffef2p-3,
    0x1.99d064p-3,
    -0x1.559d8ep-3,
    0x1.1ed37ep-3,
    -0x1.f31706p-4,
    0x1.1e77d6p-3,
    -0x1.07fa8ap-3,
};
inline constexpr Table kLog = {kLogIn32};

/// atanh(x) = x + x^3 / 3 + x^5 P(x^2) for |x| <= 0.1716, within 8.5e-12.
inline constexpr std::array<double, 3> kAtanhIn32 = {
    0x1.999ap-3,
    0x1.24528p-3,
    0x1.dfa11ep-4,
};

/// atanh(x) = x + x^3 / 3 + x^5 P(x^2) for |x| <= 0.1716, within 7.6e-23.
inline constexpr std::array<double, 8> kAtanhIn64 = {
    0x1.9999999999996p-3,
    0x1.2492492492f52p-3,
    0x1.c71c71c5965aap-4,
    0x1.745d18297829p-4,
    0x1.3b1364be95cd2p-4,
    0x1.112070ffbd423p-4,
    0x1.de3d1fa9c41ebp-5,
    0x1.eac891a39d7ccp-5,
};
inline constexpr Table kAtanh = {kAtanhIn32, kAtanhIn64};

/// sin(x) = x + x^3 P(x^2) for |x| <= 0.7854, within 4.0e-09.
inline constexpr std::array<double, 3> kSinIn32 = {
    -0x1.555546p-3,
    0x1.110778p-7,
    -0x1.995408p-13,
};

/// sin(x) = x + x^3 P(x^2) for |x| <= 0.7854, within 3.8e-18.
inline constexpr std::array<double, 6> kSinIn64 = {
    -0x1.5555555555548p-3,
    0x1.111111110f74ep-7,
    -0x1.a01a019bef7cdp-13,
    0x1.71de355c6d7e8p-19,
    -0x1.ae5e5251cb553p-26,
    0x1.5d8d957cb92c8p-33,
};
inline constexpr Table kSin = {kSinIn32, kSinIn64};

/// cos(x) = 1 + x^2 P(x^2) for |x| <= 0.7854, within 1.2e-10.
inline constexpr std::array<double, 4> kCosIn32 = {
    -0x1p-1,
    0x1.55554ap-5,
    -0x1.6c0c2ap-10,
    0x1.99e912p-16,
};

/// cos(x) = 1 + x^2 P(x^2) for |x| <= 0.7854, within 5.7e-20.
inline constexpr std::array<double, 7> kCosIn64 = {
    -0x1p-1,
    0x1.555555555554bp-5,
    -0x1.6c16c16c15015p-10,
    0x1.a01a019c8f257p-16,
    -0x1.27e4f7f1919dbp-22,
    0x1.1ee9dbcf5c5e6p-29,
    -0x1.8fa684ce097ffp-37,
};
inline constexpr Table kCos = {kCosIn32, kCosIn64};

/// tanh(x) = x + x^3 P(x^2) for |x| <= 0.75, within 1.7e-09.
inline constexpr std::array<double, 6> kTanhIn32 = {
    -0x1.55554ap-2,
    0x1.110ddap-3,
    -0x1.b98108p-5,
    0x1.5f9082p-6,
    -0x1.f662fep-8,
    0x1.c8975p-10,
};

/// tanh(x) = x + x^3 P(x^2) for |x| <= 0.75, within 1.5e-18.
inline constexpr std::array<double, 13> kTanhIn64 = {
    -0x1.555555555554ap-2,
    0x1.111111111046cp-3,
    -0x1.ba1ba1b97e476p-5,
    0x1.664f4863ecdc2p-6,
    -0x1.226e31cca5d7fp-7,
    0x1.d6d34878c021dp-9,
    -0x1.7d9c7b2358df5p-10,
    0x1.35196bf03b974p-11,
    -0x1.f2542ce2fdd7ap-13,
    0x1.87f0735594a36p-14,
    -0x1.1a0623ec654c7p-15,
    0x1.3e9266bc2badbp-17,
    -0x1.8ef0340e17a0cp-20,
};
inline constexpr Table kTanh = {kTanhIn32, kTanhIn64};

/// atan(x) = x + x^3 P(x^2) for |x| <= 0.4143, within 7.0e-10.
inline constexpr std::array<double, 5> kAtanIn32 = {
    -0x1.55554ap-2,
    0x1.9991e2p-3,
    -0x1.23b99ep-3,
    0x1.b223d6p-4,
    -0x1.f2e1c8p-5,
};

/// atan(x) = x + x^3 P(x^2) for |x| <= 0.4143, within 1.3e-18.
inline constexpr std::array<double, 11> kAtanIn64 = {
    -0x1.555555555553dp-2,
    0x1.9999999995857p-3,
    -0x1.24924922ac9c2p-3,
    0x1.c71c70e5aee9fp-4,
    -0x1.745cf8cfef843p-4,
    0x1.3b111828580e3p-4,
    -0x1.10ebacb0776d9p-4,
    0x1.df0e99b204badp-5,
    -0x1.9ccf7b682837ap-5,
    0x1.37cd14b4e3543p-5,
    -0x1.2557086313971p-6,
};
inline constexpr Table kAtan = {kAtanIn32, kAtanIn64};

/// erf(x) = x + x P(x^2) for |x| <= 1, within 1.4e-09.
inline constexpr std::array<double, 7> kErfIn32 = {
    0x1.06eba8p-3,
    -0x1.81273ep-2,
    0x1.ce2ce6p-4,
    -0x1.b7f71ap-6,
    0x1.53f224p-8,
    -0x1.a3515ep-11,
    0x1.4771fcp-14,
};

/// erf(x) = x + x P(x^2) for |x| <= 1, within 1.3e-17.
inline constexpr std::array<double, 12> kErfIn64 = {
    0x1.06eba8214db68p-3,
    -0x1.812746b03799ep-2,
    0x1.ce2f21a03f95p-4,
    -0x1.b82ce311ab2efp-6,
    0x1.565bcceef55adp-8,
    -0x1.c02daeb637e9fp-11,
    0x1.f9a29623ccc1p-14,
    -0x1.f4c81e6b3afd7p-17,
    0x1.b96a636501d68p-20,
    -0x1.5b84a248b80c3p-23,
    0x1.d39a306d3f8fbp-27,
    -0x1.a14c2a54967d1p-31,
};
inline constexpr Table kErf = {kErfIn32, kErfIn64};

/// erf(x) = 1 - exp(P(x - 1)) for 1 <= x <= 4, within 7.8e-09.
inline constexpr std::array<double, 7> kLogErfcIn32 = {
    -0x1.d97fcp+0,
    -0x1.51c98ap+1,
    -0x1.afb3ccp-1,
    -0x1.5229dep-5,
    0x1.36d274p-7,
    -0x1.8b0f5cp-10,
    0x1.97de7ap-14,
};

/// erf(x) = 1 - exp(P(x - 1)) for 1 <= x <= 6, within 6.8e-18.
inline constexpr std::array<double, 18> kLogErfcIn64 = {
    -0x1.d97fbf27aa2a1p+0,
    -0x1.51c9b0006c22ap+1,
    -0x1.afabc11a2a6f8p-1,
    -0x1.5477f09a44707p-5,
    0x1.48c9d39321e27p-7,
    -0x1.033f5bb3f8b95p-9,
    0x1.f1b0a6fe796d3p-13,
    0x1.b926c7a66ff8fp-16,
    -0x1.c8465aa7361fap-16,
    0x1.446547c6e008p-17,
    -0x1.1db10ad9583d8p-19,
    0x1.b2e211814b1ebp-23,
    0x1.fc397dd2f5585p-25,
    -0x1.22694557eee0dp-25,
    0x1.2855b2b44764p-27,
    -0x1.6f7aae55a2268p-30,
    0x1.0a4fd3703a478p-33,
    -0x1.5bf921ccec409p-38,
};
inline constexpr Table kLogErfc = {kLogErfcIn32, kLogErfcIn64};

/// ln(2): the nearest float, and the rest.
inline constexpr std::array<double, 2> kLn2In32 = {0x1.62e43p-1, -0x1.05c61p-29};
inline constexpr std::array<double, 2> kLn2In64 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
inline constexpr Table kLn2 = {kLn2In32, kLn2In64};

/// 1 / ln(2): the nearest float, and the rest.
inline constexpr std::array<double, 2> kLog2OfEIn32 = {0x1.715476p+0, 0x1.4ae0cp-26};
inline constexpr std::array<double, 2> kLog2OfEIn64 = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};
inline constexpr Table kLog2OfE = {kLog2OfEIn32, kLog2OfEIn64};

/// 1 / ln(10): the nearest float, and the rest.
inline constexpr std::array<double, 2> kLog10OfEIn32 = {0x1.bcb7b2p-2, -0x1.5b235ep-27};
inline constexpr std::array<double, 2> kLog10OfEIn64 = {0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57};
inline constexpr Table kLog10OfE = {kLog10OfEIn32, kLog10OfEIn64};

/// pi / 2: the nearest float, and the rest.
inline constexpr std::array<double, 2> kHalfPiIn32 = {0x1.921fb6p+0, -0x1.777a5cp-25};
inline constexpr std::array<double, 2> kHalfPiIn64 = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54};
inline constexpr Table kHalfPi = {kHalfPiIn32, kHalfPiIn64};

/// 1 / 3: the nearest float, and the rest.
inline constexpr std::array<double, 2> kThirdIn32 = {0x1.555556p-2, -0x1.555556p-27};
inline constexpr std::array<double, 2> kThirdIn64 = {0x1.5555555555555p-2, 0x1.5555555555555p-56};
inline constexpr Table kThird = {kThirdIn32, kThirdIn64};

/// floor(2^230 * 2 / pi), from its highest word of 32 bits.
inline constexpr std::array<uint64_t, 8> kTwoOverPiIn32 = {
    0x00000028,
    0xBE60DB93,
    0x91054A7F,
    0x09D5F47D,
    0x4D377036,
    0xD8A5664F,
    0x10E4107F,
    0x9458EAF7,
};

/// floor(2^1225 * 2 / pi), from its highest word of 64 bits.
inline constexpr std::array<uint64_t, 20> kTwoOverPiIn64 = {
    0x0000000000000145,
    0xF306DC9C882A53F8,
    0x4EAFA3EA69BB81B6,
    0xC52B3278872083FC,
    0xA2C757BD778AC36E,
    0x48DC74849BA5C00C,
    0x925DD413A32439FC,
    0x3BD63962534E7DD1,
    0x046BEA5D768909D3,
    0x38E04D68BEFC8273,
    0x23AC7306A673E939,
    0x08BF177BF250763F,
    0xF12FFFBC0B301FDE,
    0x5E2316B414DA3EDA,
    0x6CFD9E4F96136E9E,
    0x8C7ECD3CBFD45AEA,
    0x4F758FD7CBE2F67A,
    0x0E73EF14A525D4D7,
    0xF6BF623F1ABA10AC,
    0x06608DF8F6D757E1,
};

// clang-format on
}  // namespace samebits::ops
