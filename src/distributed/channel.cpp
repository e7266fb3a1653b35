#include "distributed/channel.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <samebits/error.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>

namespace samebits::distributed {
namespace {

using Handle = Channel::Handle;

constexpr size_t kLongestMessage = size_t{1} << 30;  // MPI counts in ints.
constexpr int kThreadSerialized = 2;
constexpr Handle kMpichWorld = 0x44000000;
constexpr Handle kMpichByte = 0x4c00010d;
constexpr const char* kChooseLibrary =
    "install Open MPI or MPICH, and start the ranks with its own launcher; or set "
    "SAMEBITS_MPI_LIBRARY to the path of the launcher's library.";

const char* variable(const char* name) {
  return std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here changes one.
}

/// How many ranks a launcher says that it has started, or 0 if it does not say.
int64_t launched_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* text = variable(name)) return std::strtol(text, nullptr, 10);
  }
  return 0;
}

/// One that the process has loaded already, or else the launcher's.
void* open_library() {
  std::vector<const char*> names = {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12"};
  if (variable("PMI_SIZE") != nullptr) std::ranges::rotate(names, names.begin() + 1);
  if (const char* chosen = variable("SAMEBITS_MPI_LIBRARY")) names = {chosen};
  for (const int mode : {RTLD_NOLOAD, 0}) {
    for (const char* name : names) {
      // Open MPI's plug-ins need its symbols.
      if (void* library = dlopen(name, RTLD_NOW | RTLD_GLOBAL | mode)) return library;
    }
  }
  throw Error(ErrorKind::device, fmt::format("distributed: {} cannot be loaded.", names[0]),
              kChooseLibrary);
}

class Mpi {
 public:
  static const Mpi& get() {
    static const Mpi instance;
    return instance;
  }

  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int code = reinterpret_cast<int (*)(Arguments...)>(find(name))(arguments...);
    if (code == 0) return;
    throw Error(ErrorKind::device, fmt::format("distributed: {} failed with code {}.", name, code),
                "see what MPI has printed, and check that all ranks are running.");
  }

  [[nodiscard]] bool says(const char* question) const {
    int answer = 0;
    call(question, &answer);
    return answer != 0;
  }

  [[nodiscard]] Handle world() const { return constant("ompi_mpi_comm_world", kMpichWorld); }
  [[nodiscard]] Handle byte() const { return constant("ompi_mpi_byte", kMpichByte); }
  [[nodiscard]] Handle from_fortran(int handle) const {
    if (!is_open_mpi_) return static_cast<uint32_t>(handle);
    return reinterpret_cast<Handle (*)(int)>(find("MPI_Comm_f2c"))(handle);
  }

 private:
  [[nodiscard]] void* find(const char* name) const {
    if (void* symbol = dlsym(library_, name)) return symbol;
    throw Error(ErrorKind::device, fmt::format("distributed: the MPI library has no {}.", name),
                kChooseLibrary);
  }

  // Where the program itself names one of Open MPI's objects, that copy is the real one.
  [[nodiscard]] Handle constant(const char* open_mpi, Handle mpich) const {
    return is_open_mpi_ ? reinterpret_cast<Handle>(dlsym(RTLD_DEFAULT, open_mpi)) : mpich;
  }

  void* library_ = open_library();
  bool is_open_mpi_ = dlsym(library_, "ompi_mpi_comm_world") != nullptr;
};

constinit pid_t initialiser = 0;

/// Answers every further collective of the other ranks, which then throw, until they too end. A
/// rank that is out of step just leaves, and the launcher ends the job.
void finalise() noexcept {
  try {
    if (getpid() != initialiser || Mpi::get().says("MPI_Finalized")) return;
    const Channel& world = *Channel::world();
    if (world.is_busy) return;
    while (std::ranges::count(world.share(kFarewell), kFarewell) != world.size()) {
    }
    Mpi::get().call("MPI_Finalize");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the launcher reports it.
  }
}

std::shared_ptr<Channel> open_world() {
  const int64_t launched = launched_ranks();
  if (launched == 1 || (launched == 0 && variable("PMIX_RANK") == nullptr))
    return std::make_shared<Channel>();
  const Mpi& mpi = Mpi::get();
  const bool initialises = !mpi.says("MPI_Initialized");
  int provided = 0;
  if (initialises) mpi.call("MPI_Init_thread", nullptr, nullptr, kThreadSerialized, &provided);
  auto world = std::make_shared<Channel>(mpi.world());
  if (launched != 0 && world->size() != launched) {
    throw Error(ErrorKind::device,
                fmt::format("distributed: {} ranks were started, but MPI sees {}.", launched,
                            world->size()),
                kChooseLibrary);
  }
  if (initialises && std::atexit(finalise) == 0) initialiser = getpid();
  return world;
}

}  // namespace

std::shared_ptr<Channel> Channel::world() {
  static const auto* const world =
      new std::shared_ptr<Channel>(open_world());  // It serves at exit.
  return *world;
}

std::shared_ptr<Channel> Channel::from_fortran(int handle) {
  const Mpi& mpi = Mpi::get();
  if (!mpi.says("MPI_Initialized")) {
    throw Error(ErrorKind::value,
                "distributed: a communicator is given, but MPI is not initialised.",
                "call MPI_Init first, or use the world.");
  }
  return std::make_shared<Channel>(mpi.from_fortran(handle));
}

Channel::Channel(Handle communicator) {
  const Mpi& mpi = Mpi::get();
  mpi.call("MPI_Comm_dup", communicator, &communicator_);
  mpi.call("MPI_Comm_rank", communicator_, &rank_);
  mpi.call("MPI_Comm_size", communicator_, &size_);
}

std::vector<std::string> Channel::share(std::string_view text) const {
  std::vector<std::string> texts(size_, std::string(text));
  if (size_ == 1) return texts;
  const Mpi& mpi = Mpi::get();
  const size_t length = text.size();
  std::vector<size_t> lengths(size_);
  constexpr int kWidth = sizeof length;
  mpi.call("MPI_Allgather", &length, kWidth, mpi.byte(), lengths.data(), kWidth, mpi.byte(),
           communicator_);
  std::vector<Message> sent;
  std::vector<Message> received;
  for (int other = 0; other < size_; ++other) {
    if (other == rank_) continue;
    texts[other].resize(lengths[other]);
    sent.push_back({other, std::as_writable_bytes(std::span(texts[rank_]))});
    received.push_back({other, std::as_writable_bytes(std::span(texts[other]))});
  }
  exchange(sent, received);
  return texts;
}

void Channel::exchange(std::span<const Message> sent, std::span<const Message> received) const {
  std::deque<Handle> requests;
  const auto start = [&](const char* function, const Message& message) {
    for (size_t done = 0; done < message.bytes.size(); done += kLongestMessage) {
      const auto count = static_cast<int>(std::min(kLongestMessage, message.bytes.size() - done));
      Mpi::get().call(function, message.bytes.data() + done, count, Mpi::get().byte(), message.rank,
                      0, communicator_, &requests.emplace_back());
    }
  };
  for (const Message& message : received) start("MPI_Irecv", message);
  for (const Message& message : sent) start("MPI_Isend", message);
  std::array<int64_t, 8> status{};  // Larger than either ABI's.
  for (Handle& request : requests) Mpi::get().call("MPI_Wait", &request, status.data());
}

}  // namespace samebits::distributed
