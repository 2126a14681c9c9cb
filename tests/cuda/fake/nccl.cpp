// NCCL, whose messages are files in the working directory. It needs no header of NCCL, but is
// checked against one that it finds.
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "fake.h"

#if __has_include(<nccl.h>)
#include <nccl.h>
#else
using ncclResult_t = int;
using ncclDataType_t = int;
using ncclRedOp_t = int;
using ncclComm_t = struct ncclComm*;
struct ncclUniqueId {
  char internal[128];
};
constexpr int ncclUint8 = 1, ncclFloat32 = 7, ncclSum = 0, ncclAvg = 4;
#endif

struct ncclComm {
  std::string id;
  int size;
  int rank;
  CUcontext owner;
  std::map<int, int> sent{}, received{};

  std::string file_of(int from, int to, int count) const {
    return id + "." + std::to_string(from * size + to) + "." + std::to_string(count);
  }
  void send(const void* data, size_t bytes, int peer) {
    const std::string file = file_of(rank, peer, sent[peer]++);
    std::ofstream(file + "~").write(static_cast<const char*>(data), std::streamsize(bytes));
    std::filesystem::rename(file + "~", file);
  }
  void receive(void* data, size_t bytes, int peer) {
    const std::string file = file_of(peer, rank, received[peer]++);
    while (!std::filesystem::exists(file)) usleep(1000);
    RULE(std::filesystem::file_size(file) == bytes);
    std::ifstream(file).read(static_cast<char*>(data), std::streamsize(bytes));
  }
};

namespace {

int group_depth = 0;
std::vector<Task> receipts;

/// The work runs at once, behind the stream's, since a peer may be waiting for it.
ncclResult_t run(ncclComm_t comm, CUstream stream, const void* data, size_t bytes, Task task) {
  RULE(context() == comm->owner && (bytes == 0 || is_live(data, bytes)));
  enqueue(stream, std::move(task));
  cuStreamSynchronize(stream);
  return {};
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t) { return "a fake error"; }
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int made = 0;
  // The text stands at the end, to show that the whole structure arrives.
  std::snprintf(id->internal + 100, 28, "nccl%d.%d", getpid(), ++made);
  return {};
}
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  RULE(id.internal[100] == 'n');
  *comm = new ncclComm{id.internal + 100, size, rank, context()};
  return {};
}
ncclResult_t ncclGroupStart() {
  ++group_depth;
  return {};
}
ncclResult_t ncclGroupEnd() {
  RULE(--group_depth == 0);
  for (const Task& receipt : std::exchange(receipts, {})) receipt();
  return {};
}
ncclResult_t ncclSend(const void* data, size_t bytes, ncclDataType_t type, int peer,
                      ncclComm_t comm, CUstream stream) {
  RULE(type == ncclUint8 && group_depth > 0);
  return run(comm, stream, data, bytes, [=] { comm->send(data, bytes, peer); });
}
ncclResult_t ncclRecv(void* data, size_t bytes, ncclDataType_t type, int peer, ncclComm_t comm,
                      CUstream stream) {
  RULE(type == ncclUint8 && group_depth > 0);
  receipts.emplace_back(
      [=] { run(comm, stream, data, bytes, [=] { comm->receive(data, bytes, peer); }); });
  return {};
}
ncclResult_t ncclBroadcast(const void* given, void* data, size_t bytes, ncclDataType_t type,
                           int root, ncclComm_t comm, CUstream stream) {
  RULE(type == ncclUint8 && given == data);
  return run(comm, stream, data, bytes, [=] {
    for (int peer = 0; comm->rank == root && peer < comm->size; ++peer)
      comm->send(data, bytes, peer);
    comm->receive(data, bytes, root);
  });
}
ncclResult_t ncclAllReduce(const void* given, void* data, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, CUstream stream) {
  RULE(type == ncclFloat32 && (op == ncclSum || op == ncclAvg));
  return run(comm, stream, data, 4 * count, [=] {
    for (int peer = 0; peer < comm->size; ++peer) comm->send(given, 4 * count, peer);
    const float share = op == ncclAvg ? 1 / float(comm->size) : 1;
    std::vector<float> sum(count), part(count);
    for (int peer = 0; peer < comm->size; ++peer) {
      comm->receive(part.data(), 4 * count, peer);
      for (size_t index = 0; index < count; ++index) sum[index] += part[index] * share;
    }
    std::memcpy(data, sum.data(), 4 * count);
  });
}

}  // extern "C"
