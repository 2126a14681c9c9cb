// The thread pool.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace proa::cpu {

/// This thread's limit, or else the process's count. That starts as PROA_NUM_THREADS, or else
/// OMP_NUM_THREADS, or else the cores that the process may use.
int thread_count();
void set_thread_count(int count);
/// The most threads that are worth asking for: PROA_NUM_THREADS, or else those cores.
int usable_threads();

/// While it lasts, `thread_count()` is `count` on the thread that made it. Zero changes nothing.
class ThreadLimit {
 public:
  explicit ThreadLimit(int count);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int before_;
};

void run_tasks(int64_t count, void (*task)(const void* context, int64_t index), const void* context,
               std::span<const std::byte> streamed);

/// Runs task(0) to task(count - 1) and waits for them. Each thread starts on its own contiguous
/// share, so the same data tends to meet the same core, and then helps the others. A caller that
/// finds the pool busy runs them all itself. An exception is raised again in the caller.
///
/// `streamed` is what the tasks read from main memory, in their order and in even parts. Idle
/// workers then fetch it beforehand (read_ahead.h), and take most of the tasks.
template <class Task>
void parallel_for(int64_t count, const Task& task, std::span<const std::byte> streamed = {}) {
  if (count == 1) return task(0);
  run_tasks(
      count,
      [](const void* context, int64_t index) { (*static_cast<const Task*>(context))(index); },
      &task, streamed);
}

}  // namespace proa::cpu
