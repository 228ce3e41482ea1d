// A device, and its registration. Any function that you give may throw, and may run on any thread.

#pragma once

#include <functional>
#include <initializer_list>

#include "rushlight_call.h"

#ifdef _WIN32
#define RUSHLIGHT_PRIVATE
#else
// Else the loader would merge the state of two plugins.
#define RUSHLIGHT_PRIVATE __attribute__((visibility("hidden")))
#endif

namespace rushlight {

class Registry;

using Kernel = void (*)(const Call& call);

// Runs a subgraph: it reads the call's arguments, and fills its outputs.
using Compiled = std::function<void(const Call& call)>;

struct Backend {
  using Transfer = std::function<void(void* to, const void* from, size_t bytes)>;

  // Gives an address that is aligned to 64 bytes. `bytes` is never 0.
  std::function<void*(size_t bytes)> allocate;
  std::function<void(void* address)> release;
  // From the host to the device.
  Transfer upload;
  // From the device to the host, once all earlier work has ended.
  Transfer download;
  // Within the device.
  Transfer copy;

  // The rest may be left empty.

  // For `--device`, in place of the manifest's `backend` in lower case.
  std::string name;
  // Copies a tensor with any strides. Without it, views other than reshapes are made on the host.
  std::function<void(const TensorMut& to, const Tensor& from)> gather;
  // Says, at load, whether a call runs here. Tensors have no data, and a size that can change is
  // -1.
  std::function<bool(const Call& call)> takes;
  // Prepares a subgraph of the operators that were given to `Registry::fuse`, for one set of sizes.
  std::function<Compiled(const Call& subgraph)> compile;
  // For `device_guard`: makes a device current, and gives the one that was.
  std::function<int(int device)> make_current;
  // Registers what the manifest cannot list.
  std::function<void(Registry& registry)> extend;
};

namespace detail {

// It is never freed, since rushlight may use it until the process ends.
RUSHLIGHT_PRIVATE inline const Backend* backend = nullptr;

// Gives null, or the cause of a failure, which is empty if rushlight has recorded it.
template <typename Work>
const char* attempt(Work work) noexcept {
  thread_local char cause[1024];
  try {
    work();
    return nullptr;
  } catch (const Refused&) {
    return "";
  } catch (const std::exception& error) {
    cause[std::string_view(error.what()).copy(cause, sizeof cause - 1)] = 0;
    return *cause ? cause : "it threw an exception without a message";
  } catch (...) {
    return "it threw something that is not a std::exception";
  }
}

template <typename Work>
bool answer(const RushlightHost* host, RushlightCall* call, Work work) noexcept {
  const char* cause = attempt([&] { work(Call(host, call)); });
  if (cause && *cause) host->fail(call, cause);
  return !cause;
}

template <Backend::Transfer Backend::* transfer>
const char* move(void* context, void* to, const void* from, size_t bytes) {
  return attempt([&] { (static_cast<const Backend*>(context)->*transfer)(to, from, bytes); });
}

inline void describe_subgraphs(RushlightBackend& raw) {
  raw.compile = [](const RushlightHost* host, RushlightCall* raw, void* context, void** compiled) {
    return answer(host, raw, [&](const Call& call) {
      *compiled = new Compiled(static_cast<const Backend*>(context)->compile(call));
    });
  };
  raw.run = [](const RushlightHost* host, RushlightCall* raw, void* compiled) {
    return answer(host, raw, std::ref(*static_cast<Compiled*>(compiled)));
  };
  raw.discard = [](void*, void* compiled) { delete static_cast<Compiled*>(compiled); };
}

inline RushlightBackend describe(const Backend& own, const char* name) {
  if (!own.allocate || !own.release || !own.upload || !own.download || !own.copy) {
    throw std::runtime_error("a backend needs allocate, release, upload, download and copy");
  }
  RushlightBackend raw{};
  raw.size = sizeof raw;
  raw.name = name;
  raw.context = const_cast<Backend*>(&own);
  raw.allocate = [](void* context, size_t bytes, void** address) {
    return attempt([&] { *address = static_cast<const Backend*>(context)->allocate(bytes); });
  };
  raw.release = [](void* context, void* address) {
    attempt([&] { static_cast<const Backend*>(context)->release(address); });
  };
  raw.upload = move<&Backend::upload>;
  raw.download = move<&Backend::download>;
  raw.copy = move<&Backend::copy>;
  if (own.gather) {
    raw.gather = [](void* context, const DLTensor* to, const DLTensor* from) {
      const auto& gather = static_cast<const Backend*>(context)->gather;
      return attempt([&] { gather(TensorMut(*to), Tensor(*from)); });
    };
  }
  if (own.takes) {
    raw.takes = [](const RushlightHost* host, RushlightCall* raw, void* context) {
      bool taken = false;
      const auto& takes = static_cast<const Backend*>(context)->takes;
      return answer(host, raw, [&](const Call& call) { taken = takes(call); }) && taken;
    };
  }
  if (own.compile) describe_subgraphs(raw);
  return raw;
}

}  // namespace detail

// Where something was registered. Errors name it.
struct Place {
  const char* file;
  uint32_t line;

  static Place here(const char* file = __builtin_FILE(), uint32_t line = __builtin_LINE()) {
    return {file, line};
  }
};

// Operators have full names, such as `aten::add.Tensor` or `demo::scale`.
class Registry {
 public:
  // Gives this backend a kernel for a built-in or defined operator, and perhaps its backward.
  void implement(const char* name, Kernel kernel, Kernel backward = nullptr,
                 Place place = Place::here()) {
    require(host_->implement(raw_, name, device_, wrap(kernel, place), wrap(backward, place)));
  }

  // Has an in-place or out form run as the functional one does.
  void derive(const char* name) { require(host_->derive(raw_, name, device_)); }

  // Sends an operator's calls to `Backend::compile`.
  void fuse(const char* name, Place place = Place::here()) {
    implement(name, nullptr, nullptr, place);
  }

  // Defines a custom operator, such as `demo::scale(Tensor x, float factor=2.0) -> Tensor`.
  void define(const char* schema, Place place = Place::here()) {
    require(host_->define(raw_, schema, RUSHLIGHT_ORDER_ROW_MAJOR, place.file, place.line));
  }

  // A custom operator's kernel for `cpu`, or for a backend.
  void kernel(const char* name, const char* device, Kernel kernel, Place place = Place::here()) {
    require(host_->kernel(raw_, name, device, wrap(kernel, place)));
  }

  // It must `declare` each result of a custom operator.
  void abstract_kernel(const char* name, Kernel kernel, Place place = Place::here()) {
    require(host_->abstract_kernel(raw_, name, wrap(kernel, place)));
  }

  // For the rest of the ABI.
  const RushlightHost* host() const { return host_; }
  RushlightRegistry* raw() const { return raw_; }

  // The plugin's `load`.
  RUSHLIGHT_PRIVATE static bool load(const RushlightHost* host, RushlightRegistry* raw,
                                     const char* name, Backend (*make)(),
                                     void (*register_kernels)(Registry&)) {
    const char* cause = detail::attempt([&] {
      static const Backend& own = *(detail::backend = new Backend(make()));
      Registry registry(host, raw, own.name.empty() ? name : own.name.c_str());
      const RushlightBackend described = detail::describe(own, registry.device_);
      require(host->add_backend(raw, &described));
      register_kernels(registry);
      if (own.extend) own.extend(registry);
    });
    if (cause && *cause) host->refuse(raw, cause);
    return !cause;
  }

 private:
  Registry(const RushlightHost* host, RushlightRegistry* raw, const char* device)
      : host_(host), raw_(raw), device_(device) {}

  static bool run(const RushlightHost* host, RushlightCall* call, void* kernel) {
    return detail::answer(host, call, reinterpret_cast<Kernel>(kernel));
  }

  static RushlightFunction wrap(Kernel kernel, Place place) {
    return {kernel ? run : nullptr, reinterpret_cast<void*>(kernel), place.file, place.line};
  }

  const RushlightHost* host_;
  RushlightRegistry* raw_;
  const char* device_;
};

// Checks that a call's tensors are on one device, and keeps that current for as long as it lives.
class RUSHLIGHT_PRIVATE DeviceGuard {
 public:
  // Without tensors at these positions, the device is that of the first result.
  DeviceGuard(const Call& call, std::initializer_list<size_t> positions) {
    std::optional<DLDevice> device;
    for (size_t position : positions) {
      for (const Tensor& tensor : call.tensors(position)) {
        const DLDevice own = tensor.raw().device;
        if (!device) device = own;
        if (own.device_type != device->device_type || own.device_id != device->device_id) {
          throw std::runtime_error("argument " + std::to_string(position) +
                                   " is on another device");
        }
      }
    }
    if (!device && call.result_count() > 0) {
      const Value result = call.result<Value>(0);
      if (result.kind == RUSHLIGHT_KIND_TENSOR) device = result.tensor.device;
    }
    if (device && detail::backend->make_current) {
      previous_ = detail::backend->make_current(device->device_id);
    }
  }

  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

  ~DeviceGuard() {
    if (previous_) detail::attempt([&] { detail::backend->make_current(*previous_); });
  }

 private:
  std::optional<int> previous_;
};

}  // namespace rushlight
