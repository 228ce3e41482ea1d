// A stand-in for NVRTC, whose "cubin" is a shared library for the host.
//
// If STAND_IN_SOURCES names a folder, each kernel's text is left there for the real NVRTC, with the
// headers and the options.
#include <nvrtc.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

struct _nvrtcProgram {
  std::string source, log, image;
  std::map<std::string, std::string> headers;
};

namespace {

const int ARCHITECTURES[] = {75, 80, 86, 89, 90, 100, 120};
const std::string KERNEL = "extern \"C\" __global__";

std::string read(const std::string &path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

// For each kernel, a function that takes its parameter by address, and the parameter's size.
std::string entry_points(const std::string &source) {
  std::string text = "\ntemplate <class P> P parameter_of(void (*)(P));\n";
  for (size_t at = source.find(KERNEL); at != std::string::npos;) {
    const size_t start = source.find('\n', at) + 1, next = source.find(KERNEL, start);
    const std::string name = source.substr(start, source.find('(', start) - start);
    const std::string type = "decltype(parameter_of(" + name + "))";
    text += "extern \"C\" void run_" + name + "(const " + type + " *words) { " + name + "(*words); }\n";
    text += "extern \"C\" const unsigned long bytes_" + name + " = sizeof(" + type + ");\n";
    if (const char *folder = getenv("STAND_IN_SOURCES"))
      std::ofstream(folder + ("/" + name + ".cu")) << source.substr(at, next - at);
    at = next;
  }
  return text;
}

nvrtcResult give(const std::string &bytes, char *to) { return memcpy(to, bytes.data(), bytes.size()), NVRTC_SUCCESS; }

}  // namespace

const char *nvrtcGetErrorString(nvrtcResult) { return "refused by the stand-in"; }
nvrtcResult nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetNumSupportedArchs(int *count) { return *count = std::size(ARCHITECTURES), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int *all) { return memcpy(all, ARCHITECTURES, sizeof ARCHITECTURES), NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int count,
                               const char *const *headers, const char *const *names) {
  *program = new _nvrtcProgram{source, {}, {}, {}};
  for (int header = 0; header < count; header++) (*program)->headers[names[header]] = headers[header];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  const std::string key = "--gpu-architecture=sm_";
  std::string sm;
  for (int option = 0; option < count; option++)
    if (std::string(options[option]).rfind(key, 0) == 0) sm = options[option] + key.size();
  if (sm.empty()) return NVRTC_ERROR_INVALID_OPTION;

  if (const char *kept = getenv("STAND_IN_SOURCES")) {
    for (const auto &[name, text] : program->headers) std::ofstream(kept + ("/" + name)) << text;
    std::ofstream(kept + std::string("/includes")) << program->source.substr(0, program->source.find(KERNEL));
    std::ofstream list(kept + std::string("/options"));
    for (int option = 0; option < count; option++) list << options[option] << '\n';
  }

  char made[] = "/tmp/stand-in-XXXXXX";
  const std::string folder = mkdtemp(made);
  program->headers.erase("hardware.cuh");
  for (const auto &[name, text] : program->headers) std::ofstream(folder + "/" + name) << text;
  std::ofstream(folder + "/kernels.cpp") << program->source << entry_points(program->source);
  const std::string flags = getenv("STAND_IN_FLAGS") ? getenv("STAND_IN_FLAGS") : "-O1";
  const std::string command = "cd " + folder + " && c++ -std=c++17 -ffp-contract=off -fno-exceptions " +
      flags + " -pipe -fPIC -shared -nostdlib -D__CUDA_ARCH__=" + sm + "0 -I'" HERE "' kernels.cpp '" DRIVER
      "' -lgcc -l:libm.so.6 -o image 2>log";
  const int status = system(command.c_str());
  program->log = read(folder + "/log") + '\0';
  program->image = read(folder + "/image");
  std::filesystem::remove_all(folder);
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) { return *size = program->log.size(), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) { return give(program->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) { return *size = program->image.size(), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *image) { return give(program->image, image); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t *) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetPTX(nvrtcProgram, char *) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) { return delete *program, NVRTC_SUCCESS; }
