#include "prove/solver.h"

#include <fmt/core.h>
#include <samebits/error.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <optional>
#include <sstream>

#include "base/parallel.h"
#include "io/file.h"

namespace samebits {
namespace proving {
namespace {

/// What z3 prints for a script, or nothing if it cannot be started.
std::optional<std::string> run_z3(std::string_view script, int timeout) {
  const io::Descriptor input(memfd_create("script", MFD_CLOEXEC));
  const io::Descriptor output(memfd_create("answer", MFD_CLOEXEC));
  if (input.number < 0 || output.number < 0 ||
      pwrite(input.number, script.data(), script.size(), 0) != std::ssize(script)) {
    io::system_failure("prove", "the script for z3");
  }
  const char* const chosen = std::getenv("SAMEBITS_Z3");
  std::array<std::string, 3> words{chosen != nullptr && *chosen != '\0' ? chosen : "z3", "-in",
                                   fmt::format("-T:{}", timeout)};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.number, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.number, STDOUT_FILENO);
  pid_t child = 0;
  const int failure =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return std::nullopt;
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  std::string answer(size_t{1} << 16, '\0');
  answer.resize(std::max<ssize_t>(pread(output.number, answer.data(), answer.size(), 0), 0));
  return answer;
}

/// Reads "((a #x01) (b true))".
std::string witness_in(std::string answer, Model* model) {
  std::ranges::replace_if(answer, [](char letter) { return letter == '(' || letter == ')'; }, ' ');
  std::istringstream words(answer);
  std::string text;
  for (std::string name, value; words >> name >> value;) {
    if (value == "-" && words >> value) value.insert(0, "-");
    if (value.starts_with('#')) {
      const uint64_t bits = std::strtoull(value.c_str() + 2, nullptr, value[1] == 'x' ? 16 : 2);
      if (model != nullptr) (*model)[name] = bits;
      value = bits < 65536 ? std::to_string(bits) : fmt::format("{:#x}", bits);
    }
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", name, value);
  }
  return text;
}

}  // namespace

Obligation solve(const Query& query, int timeout, Model* model) {
  const auto start = std::chrono::steady_clock::now();
  Obligation obligation{query.name};
  const auto ask = [&](smt::Term violation, smt::Abstraction abstraction, bool shows) {
    obligation.script =
        fmt::format("; {}\n; This holds if the answer is unsat.\n{}", query.claim,
                    smt::script(violation, abstraction,
                                std::span(query.shown).first(shows ? query.shown.size() : 0)));
    std::string names;
    for (const auto& each : query.shown) names += ' ' + each.first;
    return run_z3(obligation.script + (shows ? fmt::format("(get-value ({}))\n", names) : ""),
                  timeout);
  };
  std::optional<std::string> answer = "sat\n";
  const auto is_open = [&] { return answer && answer->starts_with("sat\n"); };
  if (query.shortcut) answer = ask(query.shortcut, query.abstraction, false);
  if (is_open()) answer = ask(query.violation, query.abstraction, false);
  if (is_open()) answer = ask(query.violation, smt::kNothing, true);
  if (!answer) {
    obligation.detail =
        "z3 was not found. Fix: pip install z3-solver, or set SAMEBITS_Z3 to the program.";
  } else if (answer->starts_with("unsat\n")) {
    obligation.verdict = Verdict::proved;
  } else if (is_open()) {
    obligation.verdict = Verdict::refuted;
    obligation.detail = witness_in(answer->substr(4), model);
  } else {
    obligation.detail =
        answer->starts_with("timeout")
            ? fmt::format("z3 found no answer in {} s. Fix: raise the timeout.", timeout)
            : "z3 answered " + io::quoted_excerpt(answer->substr(0, answer->find('\n')));
  }
  obligation.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return obligation;
}

std::vector<Proof> run_tasks(const std::vector<Task>& tasks, const ProveOptions& options) {
  if (options.timeout < 1) {
    throw Error(ErrorKind::value, fmt::format("prove: the timeout is {}.", options.timeout),
                "give it a second or more.");
  }
  std::vector<Proof> proofs(tasks.size());
  std::mutex mutex;
  std::exception_ptr failure;
  double done = 0;
  in_parallel(tasks.size(), [&](size_t i) {
    proofs[i].subject = tasks[i].subject;
    try {
      const smt::Scope scope;
      tasks[i].run(proofs[i]);
    } catch (const smt::Unsupported& unsupported) {
      proofs[i].obligations.push_back({.name = "encoding", .detail = unsupported.reason});
    } catch (...) {
      const std::scoped_lock lock(mutex);
      failure = std::current_exception();
    }
    const std::scoped_lock lock(mutex);
    if (options.progress) options.progress(++done / static_cast<double>(tasks.size()));
  });
  if (failure) std::rethrow_exception(failure);
  return proofs;
}

}  // namespace proving

const char* name_of(Verdict verdict) {
  return std::array{"proved", "unknown", "refuted"}.at(static_cast<size_t>(verdict));
}

Verdict Proof::verdict() const {
  return obligations.empty() ? Verdict::unknown
                             : std::ranges::max(obligations, {}, &Obligation::verdict).verdict;
}

}  // namespace samebits
