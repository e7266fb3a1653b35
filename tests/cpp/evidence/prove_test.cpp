#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <samebits/samebits.h>

#include <algorithm>
#include <ranges>

#include "emit/wgsl/code.h"
#include "prove/lemmas.h"

namespace samebits {
namespace {

using testing::HasSubstr;
using X = const std::vector<Array>&;

std::string edited(std::string text, const std::string& old, const std::string& fresh) {
  const size_t at = text.rfind(old);
  EXPECT_NE(at, std::string::npos) << old << " is not in\n" << text;
  return at == std::string::npos ? text : text.replace(at, old.size(), fresh);
}

/// "race: block = ...", for each obligation that is not proved.
std::string findings(const Proof& proof, Verdict verdict) {
  std::string text;
  for (const Obligation& each : proof.obligations) {
    if (each.verdict == verdict) text += each.name + ": " + each.detail + '\n';
  }
  return text;
}

struct Subject {
  Function function;
  std::vector<Array> arguments;

  [[nodiscard]] Proof with(const std::string& old, const std::string& fresh) const {
    return prove(function, arguments,
                 {.edit = [&](const std::string& text) { return edited(text, old, fresh); }})
        .at(0);
  }
  [[nodiscard]] std::string refutation(const std::string& old, const std::string& fresh) const {
    return findings(with(old, fresh), Verdict::refuted);
  }
};

Subject differences() {
  return {[](X x) {
            return std::vector{get_item(x[0], {Slice{1}}) - get_item(x[0], {Slice{.stop = -1}})};
          },
          {zeros({1002})}};
}

Subject bytes() {
  return {[](X x) { return std::vector{minimum(flip(x[0]), x[0])}; }, {zeros({301}, DType::int8)}};
}

TEST(Prove, RefutesEachKindOfCorruption) {
  const Subject subject = differences();
  const Proof sound = subject.with("fn main", "// A comment.\r\nfn main");
  ASSERT_EQ(sound.verdict(), Verdict::proved) << findings(sound, Verdict::unknown);
  EXPECT_THAT(subject.refutation("i32(1001u)", "i32(1100u)"), HasSubstr("bounds: block = "));
  EXPECT_THAT(subject.refutation("i32(1001u)", "i32(1000u)"),
              HasSubstr("coverage: no invocation writes element 1000"));
  EXPECT_THAT(subject.refutation("{ return; }", "{}"), HasSubstr("bounds: "));
  EXPECT_THAT(subject.refutation("& 63u", "& 62u"), HasSubstr("race: "));
  EXPECT_THAT(subject.refutation("@workgroup_size(64)", "@workgroup_size(32)"),
              HasSubstr("coverage: "));
  EXPECT_THAT(subject.refutation("group.y * groups.x", "group.y * groups.y"), HasSubstr("race: "));
  EXPECT_THAT(subject.refutation("= subtract_f32(", "= add_f32("), HasSubstr("value: "));
  EXPECT_THAT(subject.refutation("@binding(2)", "@binding(1)"), HasSubstr("bounds: "));
  EXPECT_THAT(bytes().refutation("& 255u) <<", "& 511u) <<"), HasSubstr("race: "));
  EXPECT_THAT(bytes().refutation("i32(301u)", "i32(300u)"), HasSubstr("coverage: "));
}

TEST(Prove, TakesNoChangedRoutineByItsContract) {
  EXPECT_THAT(differences().refutation("b ^ SIGN); }", "b); }"), HasSubstr("value: "));
  EXPECT_THAT(differences().refutation("const INFINITY = 0x7f8", "const INFINITY = 0x7f0"),
              HasSubstr("value: "));
}

TEST(Prove, RefutesRandomKernelsThatStoreTheComplement) {
  const auto corrupt = [](std::string text) {
    for (const std::string_view before : {"] = ", ") ^ "}) {
      for (size_t at = text.find("fn main"); (at = text.find(before, at)) != std::string::npos;) {
        text.insert(at += before.size(), "~");
      }
    }
    return text;
  };
  for (const Proof& proof : prove_random_kernels(4, 6, {.edit = corrupt})) {
    EXPECT_THAT(findings(proof, Verdict::refuted), HasSubstr("value: ")) << proof.subject;
  }
}

TEST(Prove, WhatItCannotReadIsUnknown) {
  EXPECT_THAT(findings(differences().with("let v1 =", "loop {} let v1 ="), Verdict::unknown),
              HasSubstr("of the WGSL has"));
  EXPECT_THAT(findings(differences().with("let v1 =", "let v1 = " + std::string(5000, '(')),
                       Verdict::unknown),
              HasSubstr("less nesting"));
}

TEST(Lemmas, AreRefutedOfABrokenPrelude) {
  struct Break {
    const char* lemma;
    const char* old;
    const char* fresh;
  };
  for (const auto& [lemma, old, fresh] :
       std::vector<Break>{{"add_f32", "kept | u32((kept << gap) != whole)", "kept"},
                          {"multiply_f32", "product.y | u32(product.x != 0u)", "product.y"},
                          {"less_f32", "(rank_of(a) < rank_of(b)) & !is_nan(a) & !is_nan(b)",
                           "(rank_of(a) < rank_of(b)) & !is_nan(a)"},
                          {"add_u64", "u32(low < a.x)", "u32(low <= a.x)"},
                          {"full_product", " + (second >> 16u));", ");"},
                          {"multiply_u64", " + a.y * b.x);", " + a.y * b.y);"},
                          {"next_digit", "| next) - digit * divisor", "| next) - digit * high"},
                          {"short_quotient", "(first.x << 16u)", "(first.x << 15u)"},
                          {"divide_u64", "least + u32(more)", "least"}}) {
    const proving::Module module = proving::parse_wgsl(edited(wgsl::prelude_text(), old, fresh));
    std::vector<proving::Lemma> lemmas = proving::prelude_lemmas(module);
    const auto found =
        std::ranges::find(lemmas, std::string("prelude/") + lemma, &proving::Lemma::name);
    const smt::Scope scope;
    const std::vector<proving::Query> queries = found->queries();
    const auto is_refuted = [](const proving::Query& query) {
      return proving::solve(query, 60).verdict == Verdict::refuted;
    };
    EXPECT_TRUE(std::ranges::any_of(std::views::reverse(queries), is_refuted)) << lemma;
  }
}

}  // namespace
}  // namespace samebits
