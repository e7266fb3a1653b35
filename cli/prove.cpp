#include <fmt/core.h>
#include <samebits/samebits.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "commands.h"
#include "progress.h"

namespace samebits::cli {
namespace {

std::string read_text(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  std::ostringstream content;
  if (!(content << file.rdbuf())) {
    throw Error(ErrorKind::file, fmt::format("prove: '{}' cannot be read, or is empty.", path),
                "give a shader that --out has written.");
  }
  const std::string text = content.str();
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

void write_text(const std::filesystem::path& path, const std::string& text) {
  detail::save_text(path, text, "prove");
}

/// "program 7: ..." has the files program-7.*.
void write_files(const std::filesystem::path& folder, const Proof& proof) {
  std::string stem = proof.subject.substr(0, proof.subject.find(':'));
  std::ranges::replace_if(stem, [](char letter) { return letter == ' ' || letter == '/'; }, '-');
  if (!proof.wgsl.empty()) write_text(folder / (stem + ".wgsl"), proof.wgsl);
  for (const Obligation& obligation : proof.obligations) {
    if (!obligation.script.empty())
      write_text(folder / fmt::format("{}.{}.smt2", stem, obligation.name), obligation.script);
  }
}

double seconds_of(const Proof& proof) {
  double seconds = 0;
  for (const Obligation& obligation : proof.obligations) seconds += obligation.seconds;
  return seconds;
}

int64_t count_of(const std::vector<Proof>& proofs, Verdict verdict) {
  return std::ranges::count(proofs, verdict, &Proof::verdict);
}

void print_json(const std::vector<Proof>& proofs) {
  using Json = nlohmann::ordered_json;
  Json all;
  for (const Verdict verdict : {Verdict::proved, Verdict::refuted, Verdict::unknown})
    all[name_of(verdict)] = count_of(proofs, verdict);
  for (const Proof& proof : proofs) {
    Json obligations = Json::array();
    for (const Obligation& each : proof.obligations) {
      obligations.push_back({{"name", each.name},
                             {"verdict", name_of(each.verdict)},
                             {"detail", each.detail},
                             {"seconds", each.seconds}});
    }
    all["proofs"].push_back({{"subject", proof.subject},
                             {"verdict", name_of(proof.verdict())},
                             {"obligations", obligations}});
  }
  fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_text(const std::vector<Proof>& proofs) {
  for (const Proof& proof : proofs) {
    fmt::print("{:<8}{:>6.1f} s  {}\n", name_of(proof.verdict()), seconds_of(proof), proof.subject);
    std::string last;
    for (const Obligation& each : proof.obligations) {
      if (each.verdict == Verdict::proved || std::exchange(last, each.detail) == each.detail)
        continue;
      fmt::print("{:18}{} is {}: {}\n", "", each.name, name_of(each.verdict), each.detail);
    }
  }
  fmt::print("\n{} proved, {} refuted, {} unknown.\n", count_of(proofs, Verdict::proved),
             count_of(proofs, Verdict::refuted), count_of(proofs, Verdict::unknown));
}

}  // namespace

ExitStatus prove(const ProveRequest& request, bool json) {
  ProveOptions options{.timeout = request.timeout};
  if (!request.device.empty()) options.device = Device(request.device);
  if (!request.wgsl.empty())
    options.edit = [text = read_text(request.wgsl)](const std::string&) { return text; };
  std::error_code error;
  if (!request.folder.empty() && !std::filesystem::create_directories(request.folder, error) &&
      error) {
    throw Error(
        ErrorKind::file,
        fmt::format("prove: the folder '{}' cannot be made: {}.", request.folder, error.message()),
        "choose another.");
  }
  const std::vector<Proof> proofs = [&] {
    ProgressBar bar("prove");
    options.progress = [&](double share) { bar.show(share); };
    return request.lemmas ? prove_lemmas(request.only, request.slow, options)
                          : prove_random_kernels(request.seed,
                                                 request.wgsl.empty() ? request.count : 1, options);
  }();
  (json ? print_json : print_text)(proofs);
  for (const Proof& proof : proofs) {
    if (!request.folder.empty()) write_files(request.folder, proof);
  }
  return count_of(proofs, Verdict::proved) == std::ssize(proofs) ? kSuccess : kFailedCheck;
}

}  // namespace samebits::cli
