// A simulated device. Its addresses lead nowhere on the host, and the host's mean nothing to it, so
// a transfer that is missed cannot go unseen.

#include "device.h"

#include <cstring>
#include <map>
#include <mutex>

namespace abacus {
namespace {

using rushlight::Call;
using rushlight::Tensor;
using rushlight::TensorMut;

class Memory {
 public:
  void* allocate(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const uintptr_t address = next_;
    // As floats these bytes are NaN, which shows up a result that was never written.
    blocks_.emplace(address, std::vector<unsigned char>(bytes, 0xff));
    next_ += (bytes / 64 + 2) * 64;
    return reinterpret_cast<void*>(address);
  }

  void release(void* address) {
    const std::lock_guard lock(mutex_);
    blocks_.erase(reinterpret_cast<uintptr_t>(address));
  }

  unsigned char* find(const void* pointer, size_t bytes) {
    if (bytes == 0) return nullptr;
    const std::lock_guard lock(mutex_);
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    if (auto next = blocks_.upper_bound(address); next != blocks_.begin()) {
      auto& [start, block] = *std::prev(next);
      if (address - start + bytes <= block.size()) return block.data() + (address - start);
    }
    throw std::runtime_error("an address is not in the device's memory");
  }

 private:
  std::mutex mutex_;
  std::map<uintptr_t, std::vector<unsigned char>> blocks_;
  // Beyond any address that a process is given.
  uintptr_t next_ = uintptr_t{1} << 55;
};

// Never destroyed, since a model may be freed after this library's statics.
Memory& memory = *new Memory;

void gather(const TensorMut& to, const Tensor& from) {
  if (to.count() == 0) return;
  const size_t size = from.dtype().size();
  std::vector<int64_t> strides;
  int64_t last = 0;
  for (int axis = 0; axis < from.rank(); ++axis) {
    strides.push_back(from.stride(axis));
    last += (from.size(axis) - 1) * from.stride(axis);
  }
  const unsigned char* source = memory.find(from.address(), (last + 1) * size);
  unsigned char* target = memory.find(to.address(), to.count() * size);
  walk(from.shape(), strides, [&](int64_t offset) {
    std::memcpy(target, source + offset * static_cast<int64_t>(size), size);
    target += size;
  });
}

bool takes(const Call& call) {
  if (!call.is_all(rushlight::kFloat32)) return false;
  if (call.name() == "aten::convolution") {
    const bool is_transposed = call.argument<bool>(6);
    return call.argument<Tensor>(0).rank() == 4 && !is_transposed;
  }
  if (call.name() == "aten::native_batch_norm") {
    const bool is_training = call.argument<bool>(5);
    return !is_training;
  }
  return call.name() != "aten::gelu" || call.argument<std::string_view>(1) == "none";
}

}  // namespace

const float* floats(const Tensor& tensor) { return floats(TensorMut(tensor.raw())); }

float* floats(const TensorMut& tensor) {
  if (tensor.dtype() != rushlight::kFloat32) throw std::runtime_error("a tensor is not float32");
  return reinterpret_cast<float*>(memory.find(tensor.address(), tensor.count() * sizeof(float)));
}

rushlight::Backend make_backend() {
  rushlight::Backend backend;
  backend.allocate = [](size_t bytes) { return memory.allocate(bytes); };
  backend.release = [](void* address) { memory.release(address); };
  backend.upload = [](void* to, const void* from, size_t bytes) {
    std::memcpy(memory.find(to, bytes), from, bytes);
  };
  backend.download = [](void* to, const void* from, size_t bytes) {
    std::memcpy(to, memory.find(from, bytes), bytes);
  };
  backend.copy = [](void* to, const void* from, size_t bytes) {
    std::memcpy(memory.find(to, bytes), memory.find(from, bytes), bytes);
  };
  backend.gather = gather;
  backend.takes = takes;
  return backend;
}

}  // namespace abacus
