#include "model/report_machine.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <numeric>

#include "device/cpu/builder.h"
#include "device/cpu/jit.h"
#include "device/cpu/pages.h"
#include "device/cpu/target.h"
#include "device/cpu/threads.h"

namespace proa::model {
namespace {

using namespace cpu;

constexpr DType kFloat = DType::Float32;
constexpr double kSecondsPerFigure = 0.03;
/// A trial is long enough to hide the cost of starting the threads.
constexpr int64_t kFmaRounds = 100'000, kLeastBytesRead = 32 << 20;
constexpr int kLoadChains = 8;
/// Beyond most last caches, and still quick to fill.
constexpr int64_t kMemoryProbeBytes = 256 << 20;

int lanes() { return target().vector_bytes / size_of(kFloat); }
/// Enough independent sums to fill every pipe.
int fma_chains() { return target().vector_registers * 3 / 4; }

/// Keeps the sums from being dead code.
void store_total(const Regs& sums) {
  store(pointer_argument(0, kFloat), std::accumulate(sums.begin() + 1, sums.end(), sums[0]));
}

/// Pointers: zeros. Integers: the number of rounds.
void write_fmas() {
  const auto vector = [](int i) {
    return load(pointer_argument(0, kFloat) + i * lanes(), lanes());
  };
  Regs sums;
  for (int chain = 0; chain < fma_chains(); ++chain) sums.push_back(vector(chain));
  const Reg factor = vector(fma_chains());
  const auto round = [&](const Reg& /*round*/, Regs& so_far) {
    for (Reg& sum : so_far) sum = fma(sum, factor, factor);
  };
  store_total(loop(0, integer_argument(0), 1, sums, round, true));
}

/// Pointers: zeros. Integers: the number of rounds, and of elements.
void write_loads() {
  const auto add = [](const Reg& first, Regs& sums) {
    for (int i = 0; i < kLoadChains; ++i) {
      sums[i] = sums[i] + load(pointer_argument(0, kFloat) + first + i * lanes(), lanes());
    }
  };
  const auto round = [&](const Reg& /*round*/, Regs& sums) {
    sums = loop(0, integer_argument(1), kLoadChains * lanes(), sums, add, true);
  };
  store_total(
      loop(0, integer_argument(0), 1, Regs(kLoadChains, constant(0, kFloat, lanes())), round));
}

/// The least time in which each thread runs `code` on `bytes` of its own.
double best_seconds(const Code& code, int64_t rounds, int64_t bytes) {
  const int threads = thread_count();
  const Pages zeros(threads * bytes);
  parallel_for(threads, [&](int64_t part) { std::memset(zeros.data() + part * bytes, 0, bytes); });
  const std::array integers{rounds, bytes / size_of(kFloat)};
  double best = kSecondsPerFigure * 1e6;
  const double end = seconds_now() + kSecondsPerFigure;
  for (int trial = 0; trial < 3 || seconds_now() < end; ++trial) {
    const double start = seconds_now();
    parallel_for(threads, [&](int64_t part) {
      std::byte* const own = zeros.data() + part * bytes;
      code.entry(&own, integers.data());
    });
    best = std::min(best, seconds_now() - start);
  }
  return best;
}

double bandwidth(int64_t bytes_per_thread) {
  constexpr int64_t kPage = 4096;
  const int64_t bytes = std::max(bytes_per_thread / kPage, int64_t{1}) * kPage;
  const int64_t rounds = std::max(kLeastBytesRead / bytes, int64_t{1});
  return 1.0 * thread_count() * rounds * bytes /
         best_seconds(code_for("peak loads", write_loads), rounds, bytes);
}

}  // namespace

Machine Machine::measure() {
  const Target& host = cpu::target();
  const int threads = thread_count();
  const double flops = 2.0 * threads * kFmaRounds * fma_chains() * lanes();
  const int64_t bytes = int64_t{host.vector_registers} * host.vector_bytes;
  // Where the last cache is small, the threads' own caches hold as much again.
  const int64_t l3_probe = std::min(4 * host.l2_bytes, host.l2_bytes + host.l3_bytes / threads / 2);
  return {host.name,
          threads,
          flops / best_seconds(code_for("peak fma", write_fmas), kFmaRounds, bytes),
          {{"L1", threads * host.l1_bytes, bandwidth(host.l1_bytes / 2)},
           {"L2", threads * host.l2_bytes, bandwidth(host.l2_bytes / 2)},
           {"L3", host.l3_bytes, bandwidth(l3_probe)},
           {"memory", INT64_MAX, bandwidth(kMemoryProbeBytes / threads)}}};
}

Limit Machine::limit(double flops, double bytes) const {
  const Level& level = *std::find_if(levels.begin(), levels.end() - 1,
                                     [&](const Level& each) { return bytes <= each.capacity; });
  const double computing = flops / flops_per_second, moving = bytes / level.bytes_per_second;
  return computing > moving ? Limit{computing, "FMA"} : Limit{moving, level.name};
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace proa::model
