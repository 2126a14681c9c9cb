// Each thread has a share of the tasks, and takes from the others' once its own is empty. So a
// worker that is asleep, or has lost its core, holds up nothing but a task that it has begun.
#include "device/cpu/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <memory>
#include <thread>
#include <utility>

#include "core/error.h"
#include "core/rounding.h"
#include "device/cpu/quota.h"
#include "device/cpu/read_ahead.h"
#include "device/environment.h"

namespace proa::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using TaskFunction = void (*)(const void* context, int64_t index);

constexpr int kMaxThreads = 1024;
constexpr int kIndexBits = 26;
/// A waiting thread keeps its core for this long. After that it gives way to any other that wants
/// it.
constexpr Clock::duration kKeepCore = 30us;
/// An idle worker goes to sleep after this long. Waking it takes tens of microseconds.
constexpr Clock::duration kStayAwake = 2ms;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

/// Lets one thread wait for a condition that others make true.
class Waiter {
 public:
  template <class Ready>
  void wait(Clock::duration patience, const Ready& ready) {
    if (ready()) return;
    const Clock::time_point start = Clock::now();
    for (Clock::duration waited{}; waited < patience; waited = Clock::now() - start) {
      for (int i = 0; i < 16; ++i) {
        relax();
        if (ready()) return;
      }
      if (waited > kKeepCore) sched_yield();
    }
    for (asleep_ = 1; !ready(); asleep_ = 1) futex(FUTEX_WAIT_PRIVATE);
    asleep_ = 0;
  }

  /// Follows the sequentially consistent write that makes the condition true.
  void wake() {
    if (asleep_ != 0 && asleep_.exchange(0) != 0) futex(FUTEX_WAKE_PRIVATE);
  }

 private:
  void futex(int operation) { syscall(SYS_futex, &asleep_, operation, 1, nullptr); }

  std::atomic<uint32_t> asleep_ = 0;
};

/// All that passes between the caller and one worker, in one cache line.
struct alignas(128) Share {
  struct Range {
    uint64_t begin : kIndexBits;
    uint64_t end : kIndexBits;
    /// Keeps a worker that is late from one call off the next, where it has a share of its own.
    uint64_t call : 64 - 2 * kIndexBits;
  };

  /// The tasks that nobody has taken.
  std::atomic<Range> left{};
  /// Whoever has taken a task may read these, since the call cannot end before the task does.
  TaskFunction task = nullptr;
  const void* context = nullptr;
  int64_t first_index = 0;
  Bytes streamed;
  int sharers = 0;
  Waiter worker;
  /// How many tasks the worker has ever finished, from any share.
  std::atomic<uint64_t> finished = 0;

  bool has_tasks() const {
    const Range range = left;
    return range.begin < range.end;
  }

  std::optional<int64_t> take(uint64_t call, bool from_front) {
    for (Range range = left; range.begin < range.end && range.call == call;) {
      Range rest = range;
      from_front ? ++rest.begin : --rest.end;
      if (left.compare_exchange_weak(range, rest)) {
        return first_index + (from_front ? range.begin : rest.end);
      }
    }
    return std::nullopt;
  }
};

class Pool {
 public:
  /// The caller is thread 0.
  void run(int threads, int64_t count, TaskFunction task, const void* context, Bytes streamed) {
    threads = std::min(threads, start_workers(threads));
    const int64_t own = divide_up(count, streamed.empty() || threads == 1 ? threads : 2 * threads);
    const auto start_of = [&](int thread) {
      return thread == 0 ? 0
                         : own + divide_up((count - own) * (thread - 1), std::max(threads - 1, 1));
    };
    const int64_t each = std::ssize(streamed) / count;
    ++range_.call;
    for (int i = threads - 1; i >= 0; --i) {
      Share& share = shares_[i];
      share.task = task;
      share.context = context;
      share.first_index = start_of(i);
      share.sharers = threads;
      range_.end = start_of(i + 1) - share.first_index;
      share.streamed = streamed.subspan(share.first_index * each, range_.end * each);
      share.left = range_;
      share.worker.wake();
    }
    const Clock::time_point start = Clock::now();
    given_to_workers_ += count;
    for (int i = 0; i < threads; ++i)
      given_to_workers_ -= drain(shares_[i], range_.call, i == 0).tasks;
    // A worker that is later than this has probably lost its core, and can have the caller's.
    const Clock::duration patience = std::max(Clock::now() - start, 2 * kKeepCore);
    caller_.wait(patience, [&] {
      uint64_t finished = 0;
      for (int i = 1; i < threads_; ++i) finished += shares_[i].finished;
      return finished == given_to_workers_;
    });
    if (failed_) {
      failed_ = false;
      std::rethrow_exception(std::exchange(error_, nullptr));
    }
  }

 private:
  struct Drained {
    uint64_t tasks = 0;
    int sharers = 0;
    Bytes streamed;
  };

  Drained drain(Share& share, uint64_t call, bool own) {
    Drained drained;
    while (const std::optional<int64_t> index = share.take(call, own)) {
      drained = {drained.tasks + 1, share.sharers, share.streamed};
      try {
        share.task(share.context, *index);
      } catch (...) {
        if (!failed_.exchange(true)) error_ = std::current_exception();
      }
    }
    return drained;
  }

  [[noreturn]] void work(int self) {
    Share& own = shares_[self];
    const auto help = [&](Share& share, uint64_t call) {
      const Drained drained = drain(share, call, &share == &own);
      if (drained.tasks > 0) {
        own.finished += drained.tasks;
        caller_.wake();
      }
      return drained;
    };
    ReadAhead ahead;
    while (true) {
      while (!own.has_tasks() && ahead.fetch_some()) relax();
      own.worker.wait(kStayAwake, [&] { return own.has_tasks(); });
      const uint64_t call = own.left.load().call;
      const auto [tasks, sharers, streamed] = help(own, call);
      for (int step = 1; step < sharers; ++step) help(shares_[(self + step) % sharers], call);
      if (!streamed.empty()) ahead.note(streamed);
    }
  }

  /// How many threads there are now: fewer than `wanted` if the system has no more to give.
  int start_workers(int wanted) {
    if (threads_ >= wanted) return threads_;
    // Workers inherit this mask, which leaves the program's signals to its own threads.
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    try {
      for (; threads_ < wanted; ++threads_) {
        std::thread worker(&Pool::work, this, threads_);
        pthread_setname_np(worker.native_handle(), "proa-worker");
        worker.detach();
      }
    } catch (const std::system_error&) {
      set_thread_count(threads_);
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return threads_;
  }

  std::array<Share, kMaxThreads> shares_;
  alignas(128) Waiter caller_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  alignas(128) int threads_ = 1;
  Share::Range range_{};
  uint64_t given_to_workers_ = 0;
};

std::atomic<int> chosen_count;
constinit thread_local int own_limit = 0;
/// Whoever sets this may use the pool, which is never destroyed: its workers never end.
std::atomic<bool> pool_busy;
Pool* pool;

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  pool = nullptr;
  pool_busy = false;
});

std::optional<int64_t> count_setting() {
  return integer_setting("PROA_NUM_THREADS", 1, kMaxThreads);
}

int default_count() {
  // This one is another library's variable, which may hold a list, so nothing in it is an error.
  const int64_t openmp = std::strtol(text_setting("OMP_NUM_THREADS").c_str(), nullptr, 10);
  if (openmp <= 0 || count_setting()) return usable_threads();
  return static_cast<int>(std::min<int64_t>(openmp, kMaxThreads));
}

}  // namespace

int usable_threads() {
  if (const auto count = count_setting()) return static_cast<int>(*count);
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int cores = known ? CPU_COUNT(&allowed) : kMaxThreads;
  return static_cast<int>(std::min<int64_t>(cores, core_quota()));
}

ThreadLimit::ThreadLimit(int count) : before_(own_limit) {
  if (count > 0) own_limit = std::min(count, kMaxThreads);
}

ThreadLimit::~ThreadLimit() { own_limit = before_; }

int thread_count() {
  if (own_limit > 0) return own_limit;
  if (chosen_count == 0) chosen_count = default_count();
  return chosen_count;
}

void set_thread_count(int count) {
  if (count < 1 || count > kMaxThreads) {
    fail(ErrorKind::Value, "the number of threads must be from 1 to {}, got {}", kMaxThreads,
         count);
  }
  chosen_count = count;
}

void run_tasks(int64_t count, TaskFunction task, const void* context, Bytes streamed) {
  const auto threads = static_cast<int>(std::min<int64_t>(count, thread_count()));
  if (threads < 2 || count >= 1 << kIndexBits ||
      pool_busy.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < count; ++i) task(context, i);
    return;
  }
  const auto release = [](std::atomic<bool>* busy) {
    busy->store(false, std::memory_order_release);
  };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> held(&pool_busy);
  if (pool == nullptr) pool = new Pool;
  pool->run(threads, count, task, context, streamed);
}

}  // namespace proa::cpu
