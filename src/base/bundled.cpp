// What the statically linked libraries need from us: see cmake/Dependencies.cmake.

// The distribution ships fmt as a shared library only. Its out-of-line part is compiled here, once,
// so that every other file can include the light <fmt/core.h>.
#include <fmt/format-inl.h>

#include <cstdio>
#include <locale>

namespace fmt::detail {

template auto dragonbox::to_decimal(float) noexcept -> dragonbox::decimal_fp<float>;
template auto dragonbox::to_decimal(double) noexcept -> dragonbox::decimal_fp<double>;
template locale_ref::locale_ref(const std::locale&);
template auto locale_ref::get<std::locale>() const -> std::locale;
template auto thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl(locale_ref) -> char;
template void buffer<char>::append(const char*, const char*);
template void vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);

}  // namespace fmt::detail

extern "C" {
FILE* samebits_stderr = stderr;  // NOLINT(misc-use-internal-linkage)
}
