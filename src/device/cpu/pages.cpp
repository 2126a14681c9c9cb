#include "device/cpu/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"

namespace proa::cpu {
namespace {

constexpr uint64_t kHugePageBytes = 2 << 20;

uint64_t rounded_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

Pages::Pages(int64_t bytes) {
  const uint64_t length = rounded_up(bytes, getpagesize());
  const bool huge = length >= kHugePageBytes;
  const uint64_t slack = huge ? kHugePageBytes : 0;
  // Small pages are several times cheaper to ask for together than to fault in one by one.
  void* mapped = mmap(nullptr, length + slack, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (huge ? 0 : MAP_POPULATE), -1, 0);
  if (mapped == MAP_FAILED) fail_to_allocate(bytes);
  data_ = static_cast<std::byte*>(mapped);
  bytes_ = static_cast<int64_t>(length);
  if (huge) {
    const auto address = reinterpret_cast<uintptr_t>(mapped);
    const uint64_t before = rounded_up(address, kHugePageBytes) - address;
    if (before > 0) munmap(mapped, before);
    data_ += before;
    munmap(data_ + length, slack - before);
    madvise(data_, length, MADV_HUGEPAGE);
  }
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, bytes_);
}

void fail_to_allocate(int64_t bytes) {
  fail(ErrorKind::Memory, "out of memory: cannot allocate {} bytes", bytes);
}

}  // namespace proa::cpu
