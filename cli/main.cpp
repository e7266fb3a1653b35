// The flags of the `samebits` program, and how errors become exit statuses.

#include <fmt/core.h>
#include <samebits/error.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>

#include "commands.h"

namespace samebits::cli {
namespace {

std::string without_sign(const std::string& number) {
  return number.starts_with('-') ? "it is negative" : "";
}

/// With no names, every device of this machine.
std::vector<Device> devices_named(const std::vector<std::string>& names) {
  return names.empty() ? devices() : std::vector<Device>(names.begin(), names.end());
}

void add_flags(CLI::App& command, ConformRequest& request) {
  ConformOptions& options = request.options;
  command.add_option("--device", request.device, "cpu, cuda[:n], webgpu[:n] or reference");
  CLI::Option* const replay = command.add_option("--replay", request.replay,
                                                 "Run a certificate's checks again, and compare");
  for (CLI::Option* const option :
       {command.add_option("--level", options.level, "Run the levels up to this one (default: 4)"),
        command
            .add_option("--seed", options.seed, "Of the witnesses and the programs (default: 0)")
            ->check(without_sign),
        command.add_option("--only", options.only,
                           "Only checks with these parts in their names: add/int8"),
        command.add_flag("--quick", options.quick,
                         "Sample large spaces, and run fewer programs")}) {
    option->excludes(replay);
  }
  command.add_option("--out", request.outputs,
                     "Write the certificate: as a page if the name ends in .html");
}

void add_flags(CLI::App& command, ProveRequest& request) {
  CLI::Option* const lemmas =
      command.add_flag("--lemmas", request.lemmas, "Prove the compiler's lemmas instead");
  command.add_flag("--slow", request.slow, "Include the lemmas that take long")->needs(lemmas);
  command
      .add_option("--only", request.only,
                  "Only lemmas with these parts in their names: prelude/less_f32")
      ->needs(lemmas);
  CLI::Option* const count =
      command.add_option("--count", request.count, "How many random programs (default: 10)")
          ->check(CLI::Range(1, 100000));
  for (CLI::Option* const option :
       {count,
        command.add_option("--seed", request.seed, "The first program (default: 0)")
            ->check(without_sign),
        command.add_option("--wgsl", request.wgsl, "Read that program's shader from a file")
            ->excludes(count),
        command.add_option("--device", request.device,
                           "webgpu[:n] (default: the shaders for a browser)")}) {
    option->excludes(lemmas);
  }
  command.add_option("--timeout", request.timeout,
                     "Seconds for each question to z3 (default: 300)");
  command.add_option("--out", request.folder, "A folder for the shaders and the SMT-LIB scripts");
}

void add_tier_flag(CLI::App& command, std::optional<Tier>& tier) {
  const std::map<std::string, Tier> tiers = {
      {"exact", Tier::exact}, {"tensor", Tier::tensor}, {"fast", Tier::fast}};
  command
      .add_option_function<std::string>(
          "--math", [&tier, tiers](const std::string& name) { tier = tiers.at(name); },
          "The tier of arithmetic (default: exact)")
      ->check(CLI::IsMember(tiers));
}

void add_program_flags(CLI::App& command, ProgramRequest& request) {
  command.add_option("FILE", request.path, "A .onnx model, or an artifact")->required();
  command
      .add_option("-i,--input", request.inputs.files,
                  "NAME=FILE.npy, or a .safetensors file whose arrays have the inputs' names")
      ->allow_extra_args(false);
  command
      .add_option("--dim", request.inputs.dimensions, "NAME=N: the extent of a symbolic dimension")
      ->allow_extra_args(false);
  add_tier_flag(command, request.tier);
}

void add_flags(CLI::App& command, ExplainRequest& request) {
  add_program_flags(command, request);
  command.add_option("--device", request.device, "For a model: cpu, cuda[:n] or webgpu[:n]");
  command.add_option("--svg", request.svg, "Draw the fused graph in this file");
  command.add_option("--show", request.show, "Print each kernel's Tile program or its code")
      ->check(CLI::IsMember({"tile", "code"}));
}

void add_flags(CLI::App& command, CompileRequest& request) {
  add_program_flags(command, request);
  command.add_option("--open", request.open, "A symbolic dimension of a model that stays open")
      ->allow_extra_args(false);
  command.add_option(
      "--target", request.target,
      "One that `samebits devices --targets` lists (default: the artifact's, or cpu)");
  command.add_option("-o,--output,--out", request.output, "The new artifact")->required();
}

void add_flags(CLI::App& command, RunRequest& request) {
  add_program_flags(command, request);
  CLI::Option* const random = command.add_flag("--random-inputs", request.inputs.is_random,
                                               "Make up the inputs that no file gives");
  command.add_option("--seed", request.inputs.seed, "Of those inputs (default: 0)")
      ->check(without_sign)
      ->needs(random);
  command
      .add_option("--device", request.devices,
                  "cpu, cuda[:n], webgpu[:n] or reference. Several, or all, are compared")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--expect", request.expected, "Exit with 1 unless the outputs have this digest")
      ->check([](const std::string& digest) { return digest.empty() ? "it is empty" : ""; });
  command
      .add_option("-o,--output,--out", request.outputs,
                  "NAME=FILE.npy, or a .safetensors file for all the outputs")
      ->allow_extra_args(false);
}

ExitStatus dispatch(int count, char** words) {
  CLI::App app("A tensor compiler that gives the same bits on every device, from checked kernels.",
               "samebits");
  app.set_version_flag("--version", "samebits " SAMEBITS_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Example: samebits demo\n"
      "Exit status: 0 for success, 1 for a failed check, 2 for bad usage or input.");

  bool json = false;
  const auto add_command = [&](const char* name, const char* purpose, const char* example) {
    CLI::App* const command = app.add_subcommand(name, purpose);
    command->footer(fmt::format("Example: {}", example));
    command->add_flag("--json", json, "Print the result as JSON");
    return command;
  };

  std::vector<std::string> names;
  std::optional<Tier> tier;
  CLI::App* const demo_command =
      add_command("demo", "Run a transformer block on every device and compare the bits",
                  "samebits demo --device cpu,reference");
  demo_command->add_option("--device", names, "Only these: cpu, cuda[:n], webgpu[:n], reference")
      ->delimiter(',');
  add_tier_flag(*demo_command, tier);
  CLI::App* const devices_command = add_command(
      "devices", "List the devices that work on this machine", "samebits devices --json");
  bool targets = false;
  devices_command->add_flag("--targets", targets,
                            "List the targets that an export can have instead");
  RunRequest running;
  CLI::App* const run_command =
      add_command("run", "Run an ONNX model or an artifact, and print the digests",
                  "samebits run model.onnx --input x=x.npy --output y.npy --device all");
  add_flags(*run_command, running);
  ExplainRequest explaining;
  CLI::App* const explain_command =
      add_command("explain", "Show the inputs and the kernels of an ONNX model or an artifact",
                  "samebits explain model.onnx --dim batch=1 --svg model.svg");
  add_flags(*explain_command, explaining);
  CompileRequest compiling;
  CLI::App* const compile_command = add_command(
      "compile", "Compile an ONNX model or an artifact for a target",
      "samebits compile model.onnx --open batch --target cuda:sm_90a --output hopper.sbp");
  add_flags(*compile_command, compiling);
  std::string verified;
  CLI::App* const verify_command =
      add_command("verify", "Check an artifact's kernels, and its code against them",
                  "samebits verify model.sbp");
  verify_command->add_option("FILE", verified, "An artifact")->required();
  ConformRequest conformance;
  CLI::App* const conform_command =
      add_command("conform", "Test a device against references and laws, and write a certificate",
                  "samebits conform --device cpu --out cpu.json cpu.html");
  add_flags(*conform_command, conformance);
  ProveRequest proofs;
  CLI::App* const prove_command =
      add_command("prove", "Prove the WGSL of map kernels equal to their source, with z3",
                  "samebits prove --count 5 --out proofs");
  add_flags(*prove_command, proofs);

  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return kSuccess;
  } catch (const CLI::ParseError& error) {
    const auto given = app.get_subcommands();
    throw Error(
        ErrorKind::value, fmt::format("{}.", error.what()),
        fmt::format("see `samebits {}--help`.", given.empty() ? "" : given[0]->get_name() + " "));
  }

  if (demo_command->parsed()) return demo(devices_named(names), tier.value_or(Tier::exact), json);
  if (devices_command->parsed()) return targets ? list_targets(json) : list_devices(json);
  if (run_command->parsed()) return run(running, json);
  if (explain_command->parsed()) return explain(explaining, json);
  if (compile_command->parsed()) return compile(compiling, json);
  if (verify_command->parsed()) return verify(verified, json);
  if (conform_command->parsed()) return conform(conformance, json);
  if (prove_command->parsed()) return prove(proofs, json);
  fmt::print(stderr, "{}\n", app.help());
  throw Error(ErrorKind::value, "no command was given.", "run one of those above.");
}

}  // namespace
}  // namespace samebits::cli

int main(int count, char** words) try {
  const int status = samebits::cli::dispatch(count, words);
  if (std::fflush(stdout) != 0) {
    throw samebits::Error(samebits::ErrorKind::file, "cannot write to standard output.",
                          "send it to a place that has room.");
  }
  return status;
} catch (const samebits::Error& error) {
  using enum samebits::ErrorKind;
  std::fprintf(stderr, "samebits: %s\n", error.what());
  const bool failed = error.kind() == rejected || error.kind() == internal;
  return failed ? samebits::cli::kFailedCheck : samebits::cli::kBadInput;
} catch (const std::exception& error) {
  std::fprintf(stderr, "samebits: %s.\nFix: report this as a bug in samebits.\n", error.what());
  return samebits::cli::kFailedCheck;
}
