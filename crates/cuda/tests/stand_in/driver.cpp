// A stand-in for libcuda. It is strict: a stream's work is done only when something waits for it,
// new memory holds NaN, and any misuse ends the process.
//
// STAND_IN_GPUS lists the SMs of its devices ("80,90"), STAND_IN_MEMORY gives their bytes, and
// STAND_IN_CUDA the driver's version ("13020").
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "device.h"

using stand_in::fail;
using stand_in::note;
using Work = std::vector<std::function<void()>>;

struct CUctx_st { int device; };
struct CUgraph_st { Work work; };
struct CUgraphExec_st { Work work; };

struct CUstream_st {
  CUcontext context;
  Work pending;
  std::unique_ptr<CUgraph_st> capture;
};

struct CUmod_st {
  CUcontext context;
  // Null for an image that the real NVRTC made.
  void *library;
  std::string image;
};

struct CUfunc_st {
  CUcontext context;
  void (*kernel)(const void *);
  size_t parameter_bytes;
};

namespace {

constexpr int OFFSET_BITS = 36;
constexpr unsigned long long MARK = 1ULL << 62;

std::recursive_mutex guard;
std::vector<stand_in::Span> allocations;
std::set<CUstream> streams;
CUstream_st default_stream;
CUctx_st contexts[8];
size_t bytes_in_use;
bool is_started;
thread_local std::vector<CUcontext> current;
thread_local bool is_capturing;

unsigned long long setting(const char *name, unsigned long long otherwise) {
  return getenv(name) ? strtoull(getenv(name), nullptr, 10) : otherwise;
}

std::vector<int> gpus() {
  std::istringstream list(getenv("STAND_IN_GPUS") ? getenv("STAND_IN_GPUS") : "80");
  std::vector<int> all;
  for (std::string sm; std::getline(list, sm, ',');) all.push_back(std::stoi(sm));
  return all;
}

size_t capacity() { return setting("STAND_IN_MEMORY", 8ULL << 30); }

CUresult check_device(int device) {
  if (!is_started) return CUDA_ERROR_NOT_INITIALIZED;
  return device >= 0 && size_t(device) < gpus().size() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

// Held by every call that needs a context.
struct Entry {
  std::lock_guard<std::recursive_mutex> held{guard};

  explicit Entry(bool may_be_captured = false) {
    if (current.empty()) fail("a call has no context");
    if (is_capturing && !may_be_captured) fail("a call cannot be captured");
  }
};

CUstream_st &stream_of(CUstream stream) {
  if (stream == nullptr) return default_stream;
  if (!streams.count(stream) || stream->context != current.back()) fail("a stream is not valid");
  return *stream;
}

CUresult add(CUstream stream, std::function<void()> work) {
  CUstream_st &own = stream_of(stream);
  (own.capture ? own.capture->work : own.pending).push_back(std::move(work));
  return CUDA_SUCCESS;
}

char *bytes_at(CUdeviceptr address, size_t count) {
  const stand_in::Span span = stand_in::locate(address);
  if (span.offset + (long long)count > span.length) fail("a transfer leaves its allocation");
  return span.start + span.offset;
}

// The bytes of an ELF file, whose tables come last.
size_t elf_length(const char *image) {
  const auto field = [&](int at, int width) {
    size_t value = 0;
    memcpy(&value, image + at, width);
    return value;
  };
  return std::max(field(32, 8) + field(54, 2) * field(56, 2), field(40, 8) + field(58, 2) * field(60, 2));
}

}  // namespace

namespace stand_in {

void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("the stand-in driver was misused: ", stderr);
  vfprintf(stderr, format, arguments);
  fputs("\n", stderr);
  abort();
}

void note(const char *event, unsigned long long amount) {
  if (FILE *log = getenv("STAND_IN_LOG") ? fopen(getenv("STAND_IN_LOG"), "a") : nullptr) {
    fprintf(log, "%s %llu\n", event, amount);
    fclose(log);
  }
}

Span locate(unsigned long long address) {
  const size_t number = (address ^ MARK) >> OFFSET_BITS;
  if (number >= allocations.size()) return {};
  return {allocations[number].start, allocations[number].length, (long long)(address % (1ULL << OFFSET_BITS))};
}

bool enqueue(void *stream, void (*work)(void *), void (*done)(void *), void *data) {
  const Entry entry(true);
  const std::shared_ptr<void> owned(data, done);
  return add(CUstream(stream), [=] { work(owned.get()); }) == CUDA_SUCCESS;
}

}  // namespace stand_in

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused by the stand-in";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  is_started = !gpus().empty();
  return is_started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
  *version = setting("STAND_IN_CUDA", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { return *count = gpus().size(), check_device(0); }
CUresult cuDeviceGet(CUdevice *device, int number) { return *device = number, check_device(number); }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) { return *bytes = capacity(), check_device(device); }

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
  snprintf(name, room, "Stand-in %d", device);
  return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = gpus().at(device) / 10;
  else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) *value = gpus().at(device) % 10;
  else return CUDA_ERROR_INVALID_VALUE;
  return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  note("context", device);
  *context = &contexts[device];
  contexts[device].device = device;
  return check_device(device);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  current.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  const Entry entry(true);
  *context = current.back();
  current.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  const Entry entry;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > capacity() - bytes_in_use) return CUDA_ERROR_OUT_OF_MEMORY;
  note("allocate", bytes);
  bytes_in_use += bytes;
  *address = MARK | allocations.size() << OFFSET_BITS;
  allocations.push_back({static_cast<char *>(memset(malloc(bytes), 0xff, bytes)), (long long)bytes, 0});
  return CUDA_SUCCESS;
}

// It does not wait, so work that still needs the memory fails when it runs.
CUresult cuMemFree(CUdeviceptr address) {
  const Entry entry;
  const stand_in::Span span = stand_in::locate(address);
  if (span.start == nullptr || span.offset != 0) fail("an address is freed that was not allocated");
  note("release", span.length);
  bytes_in_use -= span.length;
  free(span.start);
  allocations[(address ^ MARK) >> OFFSET_BITS] = {};
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  const Entry entry;
  note("upload", bytes);
  return add(stream, [=] { memcpy(bytes_at(to, bytes), from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const Entry entry;
  note("download", bytes);
  return add(stream, [=] { memcpy(to, bytes_at(from, bytes), bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const Entry entry(true);
  if (to < from + bytes && from < to + bytes) fail("a copy overlaps itself");
  return add(stream, [=] { memcpy(bytes_at(to, bytes), bytes_at(from, bytes), bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  const Entry entry(true);
  return add(stream, [=] { memset(bytes_at(to, bytes), value, bytes); });
}

CUresult cuModuleLoadData(CUmodule *module, const void *data) {
  const Entry entry;
  const char *image = static_cast<const char *>(data);
  const bool is_elf = strncmp(image, "\177ELF", 4) == 0;
  *module = new CUmod_st{current.back(), nullptr, std::string(image, is_elf ? elf_length(image) : strlen(image))};
  note(is_elf ? "cubin" : "ptx", (*module)->image.size());
  const unsigned char EM_CUDA = 190;
  if (!is_elf || (unsigned char)image[18] == EM_CUDA) return CUDA_SUCCESS;
  static int loaded = 0;
  char folder[] = "/tmp/stand-in-XXXXXX";
  const std::string path = mkdtemp(folder) + ("/" + std::to_string(loaded++));
  FILE *file = fopen(path.c_str(), "wb");
  fwrite(image, 1, (*module)->image.size(), file);
  fclose(file);
  (*module)->library = dlopen(path.c_str(), RTLD_NOW);
  unlink(path.c_str());
  rmdir(folder);
  if ((*module)->library == nullptr) fail("%s", dlerror());
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  const Entry entry;
  note("function");
  if (module->image.find(name) == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  *function = new CUfunc_st{module->context, nullptr, 0};
  if (module->library == nullptr) return CUDA_SUCCESS;
  const auto find = [&](const char *prefix) { return dlsym(module->library, (prefix + std::string(name)).c_str()); };
  (*function)->kernel = reinterpret_cast<void (*)(const void *)>(find("run_"));
  (*function)->parameter_bytes = *static_cast<const size_t *>(find("bytes_"));
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared, CUstream stream,
                        void **parameters, void **extra) {
  const Entry entry(true);
  if (function->context != current.back()) return CUDA_ERROR_INVALID_HANDLE;
  if (function->kernel == nullptr) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (x == 0 || x >> 31 || y * z * threads_y * threads_z != 1 || shared || extra) return CUDA_ERROR_INVALID_VALUE;
  note("launch", x);
  const auto *first = static_cast<const unsigned long long *>(parameters[0]);
  const std::vector<unsigned long long> words(first, first + function->parameter_bytes / 8);
  return add(stream, [=] { stand_in::run_grid(function->kernel, words.data(), x, threads); });
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  const Entry entry;
  if (flags != CU_STREAM_NON_BLOCKING) fail("only streams that ignore the default one are modelled");
  streams.insert(*stream = new CUstream_st{current.back(), {}, {}});
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  const Entry entry;
  if (!stream_of(stream).pending.empty()) fail("a stream is destroyed with work on it");
  streams.erase(stream);
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  const Entry entry;
  for (const auto &work : stream_of(stream).pending) work();
  stream_of(stream).pending.clear();
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  const Entry entry;
  if (stream == nullptr || mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) return CUDA_ERROR_INVALID_VALUE;
  stream_of(stream).capture = std::make_unique<CUgraph_st>();
  is_capturing = true;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  const Entry entry(true);
  is_capturing = false;
  *graph = stream_of(stream).capture.release();
  return *graph ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *replay, CUgraph graph, unsigned long long flags) {
  const Entry entry;
  note("instantiate", graph->work.size());
  *replay = new CUgraphExec_st{graph->work};
  return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphLaunch(CUgraphExec replay, CUstream stream) {
  const Entry entry;
  note("replay", replay->work.size());
  for (const auto &work : replay->work) add(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec replay) { return delete replay, CUDA_SUCCESS; }

// The real NVRTC asks for the driver's own cache, and does without it.
CUresult cuGetExportTable(const void **table, const CUuuid *) {
  return *table = nullptr, CUDA_ERROR_NOT_SUPPORTED;
}
