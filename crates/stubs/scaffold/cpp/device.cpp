#include <cstring>
#include <new>

#include "@header@"

namespace @namespace@ {

// The host's memory stands in for the device's.
rushlight::Backend make_backend() {
  static constexpr std::align_val_t alignment{64};
  rushlight::Backend backend;
  backend.allocate = [](size_t bytes) { return ::operator new(bytes, alignment); };
  backend.release = [](void* address) { ::operator delete(address, alignment); };
  backend.upload = [](void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); };
  backend.download = backend.upload;
  backend.copy = backend.upload;
  backend.takes = [](const rushlight::Call& call) { return call.is_all(rushlight::kFloat32); };
  return backend;
}

}  // namespace @namespace@
