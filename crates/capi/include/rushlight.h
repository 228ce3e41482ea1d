// Rushlight runs PyTorch models exactly as torch.export.save wrote them.
//
// A function that can fail returns a status, and rushlight_message() then says why. One that makes
// a handle stores null on failure. A null pointer is refused, unless a comment allows it. Any other
// pointer must lead to what its type says: a live handle, a UTF-8 string that ends with a zero, or
// a tensor whose elements lie in one allocation. Nothing that is passed in is kept after the call.
//
// Generated from crates/capi/src: `UPDATE_DOCS=1 cargo test -p rushlight-capi`.

#ifndef RUSHLIGHT_H
#define RUSHLIGHT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct RushlightHost;

// A plugin's one export: `RUSHLIGHT_PLUGIN(load)`, where `load` is as in RushlightPlugin.
#ifdef __cplusplus
#define RUSHLIGHT_LINKAGE extern "C"
#else
#define RUSHLIGHT_LINKAGE
#endif
#ifdef _WIN32
#define RUSHLIGHT_EXPORT RUSHLIGHT_LINKAGE __declspec(dllexport)
#else
#define RUSHLIGHT_EXPORT RUSHLIGHT_LINKAGE __attribute__((visibility("default")))
#endif
#define RUSHLIGHT_PLUGIN(load)                                                                \
  RUSHLIGHT_EXPORT const RushlightPlugin *rushlight_plugin(void) {                            \
    static const RushlightPlugin plugin = {RUSHLIGHT_PLUGIN_VERSION, sizeof plugin, (load)};  \
    return &plugin;                                                                           \
  }

// Tensors are DLPack's. To use dlpack.h as well, include it first.
#ifndef DLPACK_DLPACK_H_
typedef enum { kDLCPU = 1, kDLExtDev = 12 } DLDeviceType;

typedef enum {
  kDLInt = 0,
  kDLUInt = 1,
  kDLFloat = 2,
  kDLBfloat = 4,
  kDLComplex = 5,
  kDLBool = 6,
  kDLFloat8_e4m3fn = 10,
  kDLFloat8_e4m3fnuz = 11,
  kDLFloat8_e5m2 = 12,
  kDLFloat8_e5m2fnuz = 13,
  kDLFloat8_e8m0fnu = 14,
} DLDataTypeCode;

typedef struct {
  DLDeviceType device_type;
  int32_t device_id;
} DLDevice;

typedef struct {
  uint8_t code;
  // Of one element, so 8 for a boolean and 64 for complex64.
  uint8_t bits;
  // Always 1.
  uint16_t lanes;
} DLDataType;

typedef struct {
  void *data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t *shape;
  // In elements. Null means row-major.
  int64_t *strides;
  // From `data` to the first element.
  uint64_t byte_offset;
} DLTensor;
#endif

// The version of the plugin ABI that this header describes.
#define RUSHLIGHT_PLUGIN_VERSION 1

// The flag of an input that the model may write to.
#define RUSHLIGHT_WRITABLE 1

// The outcome of a call. Later releases may add failures.
typedef enum RushlightStatus {
  RUSHLIGHT_STATUS_OK = 0,
  // The file cannot be read, is damaged, or is not an exported program.
  RUSHLIGHT_STATUS_FILE = 1,
  // The model uses something that rushlight cannot run.
  RUSHLIGHT_STATUS_UNSUPPORTED = 2,
  // An argument is null, or is not what the model or the function takes.
  RUSHLIGHT_STATUS_INPUT = 3,
  // The model refused its data where PyTorch would: a failed guard or assertion, a bad index.
  RUSHLIGHT_STATUS_RUN = 4,
  // There is not enough memory.
  RUSHLIGHT_STATUS_MEMORY = 5,
  // A bug in rushlight.
  RUSHLIGHT_STATUS_INTERNAL = 6,
  // A run was cancelled, or reached its timeout.
  RUSHLIGHT_STATUS_STOPPED = 7,
} RushlightStatus;

// How a kernel's tensors are laid out. Either way they have no gaps.
typedef enum RushlightOrder {
  RUSHLIGHT_ORDER_ROW_MAJOR = 0,
  // Arguments have their axes nested as when the model was traced. Outputs are row-major.
  RUSHLIGHT_ORDER_TRACED = 1,
} RushlightOrder;

// Which field of a `RushlightValue` holds it.
typedef enum RushlightKind {
  RUSHLIGHT_KIND_NONE = 0,
  // `tensor`
  RUSHLIGHT_KIND_TENSOR = 1,
  // `integer`, and `real`. A memory format is c10's number for it.
  RUSHLIGHT_KIND_INT = 2,
  // `integer`, and `real`
  RUSHLIGHT_KIND_BOOL = 3,
  // `real`
  RUSHLIGHT_KIND_FLOAT = 4,
  // `real` and `imaginary`
  RUSHLIGHT_KIND_COMPLEX = 5,
  // `text`. A device is its name.
  RUSHLIGHT_KIND_TEXT = 6,
  // `dtype`
  RUSHLIGHT_KIND_DTYPE = 7,
  // `count` items, which `item` gives
  RUSHLIGHT_KIND_LIST = 8,
  // A number that changes from run to run. Only a backend's `takes` sees one.
  RUSHLIGHT_KIND_UNKNOWN = 9,
} RushlightKind;

// One call of a plugin's function. It, and all that it gives, last until that function returns.
typedef struct RushlightCall RushlightCall;

// A request to stop. Any thread may use it at any time.
typedef struct RushlightCancel RushlightCancel;

// A compiled model. It never changes, and any number of threads can use it at once.
typedef struct RushlightModel RushlightModel;

// Choices for loading a model.
typedef struct RushlightOptions RushlightOptions;

// What a plugin adds to. It lasts until `load` returns.
typedef struct RushlightRegistry RushlightRegistry;

// One caller's working memory, state and outputs. One thread at a time may use it.
typedef struct RushlightSession RushlightSession;

// Runs a model and keeps what its gradients need. One thread at a time may use it.
typedef struct RushlightTape RushlightTape;

// One argument of a run.
typedef struct RushlightInput {
  // It may have any strides. Null leaves out an input that export fixed.
  const DLTensor *tensor;
  // 0, or `RUSHLIGHT_WRITABLE`.
  uint32_t flags;
} RushlightInput;

// An input or an output. It belongs to its model, and later releases may add fields at the end.
typedef struct RushlightPort {
  // An input's name in the exported graph, or an output's position: "0", "1" and so on.
  const char *name;
  // Its type for people to read, such as "float32[s0, 3]".
  const char *description;
  // `ndim` sizes, with -1 for one that can change from run to run.
  const int64_t *shape;
  // A scalar has 0, and is passed as a 0-d tensor.
  int32_t ndim;
  // All zeros for a string or None.
  DLDataType dtype;
  // Whether export fixed its value, so that it may be left out.
  bool is_fixed;
  // Whether the model writes to it, so that it needs `RUSHLIGHT_WRITABLE`.
  bool is_written;
} RushlightPort;

// Gives true on success. It may run on any thread, on several at once, and must not unwind.
typedef bool (*RushlightCallback)(const struct RushlightHost *host,
                                  struct RushlightCall *call,
                                  void *data);

// What fills a slot. Errors name its file and line.
typedef struct RushlightFunction {
  RushlightCallback run;
  // Passed to `run`. It must stay valid until the process ends.
  void *data;
  const char *file;
  uint32_t line;
} RushlightFunction;

// Copies bytes between places that do not overlap.
typedef const char *(*RushlightTransfer)(void *context, void *to, const void *from, size_t bytes);

// A device with memory of its own, whose addresses can be added to. Its kernels see row-major
// tensors in that memory. A function that gives text gives null on success, and else the cause.
typedef struct RushlightBackend {
  // `sizeof(RushlightBackend)`
  uint32_t size;
  // What `--device` calls it.
  const char *name;
  // Passed to each function here. It must stay valid until the process ends.
  void *context;
  // Stores an address that is aligned to 64 bytes. `bytes` is never 0.
  const char *(*allocate)(void *context, size_t bytes, void **address);
  void (*release)(void *context, void *address);
  // From the host to the device.
  RushlightTransfer upload;
  // From the device to the host, once all earlier work has ended.
  RushlightTransfer download;
  // Within the device.
  RushlightTransfer copy;
  // Copies elements with any strides to a row-major tensor, within the device. If it is null,
  // views other than reshapes are made on the host.
  const char *(*gather)(void *context, const DLTensor *to, const DLTensor *from);
  // Says, at load, whether it runs a call of an operator that it implements. Tensors have no data
  // or strides yet, and a size that can change is -1. If it is null, it runs them all.
  RushlightCallback takes;
  // Prepares a subgraph, before its first run at each set of sizes. The call's arguments and results
  // are the subgraph's, and `node` gives its operators, whose tensors have an `id` but no data.
  // A view is a node too: `aten::as_strided_copy` of a row-major tensor. It stores what `run`
  // is to get as its data. All three are null in a backend that takes no subgraphs.
  bool (*compile)(const struct RushlightHost *host,
                  struct RushlightCall *call,
                  void *context,
                  void **compiled);
  // Fills each `output` of a subgraph. Values inside it are the backend's to store.
  RushlightCallback run;
  void (*discard)(void *context, void *compiled);
} RushlightBackend;

// An argument or a result.
typedef struct RushlightValue {
  enum RushlightKind kind;
  // Its strides are never null, and its `byte_offset` is 0. Only a written argument may be changed.
  DLTensor tensor;
  int64_t integer;
  double real;
  double imaginary;
  const char *text;
  DLDataType dtype;
  size_t count;
  // In a subgraph, a number that this tensor alone has. They count from 0.
  size_t id;
  // In a subgraph, whether the tensor is an input that never changes, such as a weight.
  bool is_constant;
} RushlightValue;

// All that a plugin can ask of rushlight, so that it links to nothing. It lasts until the process ends.
//
// A function that gives false has recorded why, and the load or the call will fail with that message.
// Operators have full names, such as `demo::scale` or `aten::add.Tensor`. Arguments count from 0 in
// the schema's order. Results count likewise, with each item of a list taking a place.
typedef struct RushlightHost {
  uint32_t version;
  uint32_t size;
  // Defines an operator, such as `demo::scale(Tensor x, float factor=2.0) -> Tensor`.
  bool (*define)(struct RushlightRegistry *registry,
                 const char *schema,
                 enum RushlightOrder order,
                 const char *file,
                 uint32_t line);
  // Makes sure that an operator can be given kernels, if need be by adopting a built-in schema.
  bool (*adopt)(struct RushlightRegistry *registry, const char *name);
  // Removes an operator with all its kernels.
  bool (*unregister)(struct RushlightRegistry *registry, const char *name);
  // The kernel for one device: `cpu`, `cuda`, or a backend that has been added.
  bool (*kernel)(struct RushlightRegistry *registry,
                 const char *name,
                 const char *device,
                 struct RushlightFunction function);
  // The kernel for calls without tensors.
  bool (*factory)(struct RushlightRegistry *registry,
                  const char *name,
                  struct RushlightFunction function);
  // Runs without data when sizes change. It must `declare` each result, and may `reserve` scratch.
  bool (*abstract_kernel)(struct RushlightRegistry *registry,
                          const char *name,
                          struct RushlightFunction function);
  // Sees the arguments and each `result`, and may `keep` something for backward.
  bool (*save_for_backward)(struct RushlightRegistry *registry,
                            const char *name,
                            struct RushlightFunction function);
  // Sees those and each `cotangent`, and gives every tensor argument its `gradient` or
  // `no_gradient`. `differentiable` is null, or holds a flag for each return.
  bool (*backward)(struct RushlightRegistry *registry,
                   const char *name,
                   const bool *differentiable,
                   size_t count,
                   struct RushlightFunction function);
  // Adds a device. The struct is copied.
  bool (*add_backend)(struct RushlightRegistry *registry, const struct RushlightBackend *backend);
  // Gives a backend a built-in or defined operator. With a null `kernel.run`, its calls go into
  // subgraphs. With a null `backward.run`, its gradient is rushlight's own. The kernel of an out
  // form also serves the functional one, and finds its outputs among its arguments.
  bool (*implement)(struct RushlightRegistry *registry,
                    const char *name,
                    const char *backend,
                    struct RushlightFunction kernel,
                    struct RushlightFunction backward);
  // Has an in-place or out form run on the backend's kernel for the functional one.
  bool (*derive)(struct RushlightRegistry *registry, const char *name, const char *backend);
  // Fails the load with a message. It gives false.
  bool (*refuse)(struct RushlightRegistry *registry, const char *message);
  // Fails the call with a message. It gives false.
  bool (*fail)(struct RushlightCall *call, const char *message);
  // The full name of the operator, as it was registered.
  const char *(*name)(struct RushlightCall *call);
  size_t (*argument_count)(struct RushlightCall *call);
  // Defaults are filled in, and a number that stands for a tensor has become one.
  bool (*argument)(struct RushlightCall *call, size_t position, struct RushlightValue *value);
  // An item of an argument that is a list.
  bool (*item)(struct RushlightCall *call,
               size_t position,
               size_t index,
               struct RushlightValue *value);
  size_t (*result_count)(struct RushlightCall *call);
  // Describes a result. It has data only for save-for-backward and backward.
  bool (*result)(struct RushlightCall *call, size_t index, struct RushlightValue *value);
  // The planned memory of a tensor result, which the kernel must fill. Each can be had once.
  bool (*output)(struct RushlightCall *call, size_t index, DLTensor *tensor);
  // As `output`, for a kernel that states the dtype and shape, as it must if they depend on data.
  bool (*new_output)(struct RushlightCall *call,
                     size_t index,
                     DLDataType dtype,
                     int32_t ndim,
                     const int64_t *shape,
                     DLTensor *tensor);
  // Gives a result that is a number.
  bool (*set_number)(struct RushlightCall *call, size_t index, const struct RushlightValue *value);
  // The memory that the abstract kernel reserved, aligned to 64 bytes. It can be had once.
  bool (*scratch)(struct RushlightCall *call, void **address, size_t *bytes);
  // In an abstract kernel: gives a tensor result its dtype and shape.
  bool (*declare)(struct RushlightCall *call,
                  size_t index,
                  DLDataType dtype,
                  int32_t ndim,
                  const int64_t *shape);
  // In an abstract kernel: stores a stand-in, for `declare`, for a size that depends on data.
  // A `most` of `INT64_MAX` sets no bound.
  bool (*new_size)(struct RushlightCall *call, int64_t least, int64_t most, int64_t *size);
  // In an abstract kernel: asks for scratch memory.
  bool (*reserve)(struct RushlightCall *call, size_t bytes);
  // In save-for-backward: keeps anything. `release`, unless null, is called after backward.
  bool (*keep)(struct RushlightCall *call, void *saved, void (*release)(void *saved));
  // In backward: what was kept, or null.
  void *(*kept)(struct RushlightCall *call);
  // In backward: the gradient of a result. It is zeros if that is unused, and none if it has none.
  bool (*cotangent)(struct RushlightCall *call, size_t index, struct RushlightValue *value);
  // In backward: whether the gradient of a tensor argument is used. `index` is 0 outside a list.
  bool (*needs_gradient)(struct RushlightCall *call, size_t position, size_t index);
  // In backward: the row-major memory for that gradient, which must be filled.
  bool (*gradient)(struct RushlightCall *call, size_t position, size_t index, DLTensor *tensor);
  // In backward: says that it is zero, or is not used.
  bool (*no_gradient)(struct RushlightCall *call, size_t position, size_t index);
  // In `compile`: the subgraph's operators, in an order in which they can run. Null follows the last.
  struct RushlightCall *(*node)(struct RushlightCall *call, size_t index);
} RushlightHost;

// What `const RushlightPlugin *rushlight_plugin(void)`, a plugin's one export, returns.
typedef struct RushlightPlugin {
  // `RUSHLIGHT_PLUGIN_VERSION`
  uint32_t version;
  // `sizeof(RushlightPlugin)`
  uint32_t size;
  // Registers all that the plugin holds, once for each registry. If any step fails, none counts.
  bool (*load)(const struct RushlightHost *host, struct RushlightRegistry *registry);
} RushlightPlugin;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *rushlight_version(void);

// Makes a request to stop, for `rushlight_session_set_cancel`.
enum RushlightStatus rushlight_cancel_new(struct RushlightCancel **cancel);

// Frees the handle, which sessions do not need. Null is ignored.
void rushlight_cancel_free(struct RushlightCancel *cancel);

// Stops the runs of every session that has the request: those under way, and all later ones.
enum RushlightStatus rushlight_cancel(const struct RushlightCancel *cancel);

// Makes a model that also computes the gradient for each input or weight that `wrt` names.
//
// It takes the model's inputs, and then a cotangent for each output that `cotangents` names. With
// none, it differentiates the sum of the first output. It gives the model's outputs, and then the
// gradients. It can be differentiated again.
enum RushlightStatus rushlight_model_differentiate(const struct RushlightModel *model,
                                                   const char *const *wrt,
                                                   size_t wrt_count,
                                                   const char *const *cotangents,
                                                   size_t cotangent_count,
                                                   struct RushlightModel **derived);

// As `rushlight_model_differentiate`, for cotangents that come after the outputs are known.
enum RushlightStatus rushlight_tape_new(const struct RushlightModel *model,
                                        const char *const *wrt,
                                        size_t wrt_count,
                                        const char *const *cotangents,
                                        size_t cotangent_count,
                                        struct RushlightTape **tape);

// Frees a tape, its outputs and its gradients. Null is ignored.
void rushlight_tape_free(struct RushlightTape *tape);

// Runs the model as `rushlight_session_run` does, and forgets any earlier run.
enum RushlightStatus rushlight_tape_forward(struct RushlightTape *tape,
                                            const struct RushlightInput *inputs,
                                            size_t count);

// Computes the gradients at the last forward pass, from a cotangent for each output that
// `rushlight_tape_new` named, in that order. It may be called again with others.
enum RushlightStatus rushlight_tape_backward(struct RushlightTape *tape,
                                             const DLTensor *cotangents,
                                             size_t count);

// Describes an output of the last forward pass. It lasts until the next one returns.
enum RushlightStatus rushlight_tape_output(struct RushlightTape *tape,
                                           size_t position,
                                           DLTensor *tensor);

// Describes a gradient of the last backward pass, by its position in `wrt`. It lasts until the next
// one returns.
enum RushlightStatus rushlight_tape_gradient(struct RushlightTape *tape,
                                             size_t position,
                                             DLTensor *tensor);

// Loads a file that `torch.export.save` wrote. `options` may be null. The file stays mapped, so
// while the model or a session of it lives, replace the file only by renaming another over it.
enum RushlightStatus rushlight_model_load(const char *path,
                                          const struct RushlightOptions *options,
                                          struct RushlightModel **model);

// Loads a copy of such a file's bytes. `options` may be null.
enum RushlightStatus rushlight_model_load_bytes(const void *bytes,
                                                size_t length,
                                                const struct RushlightOptions *options,
                                                struct RushlightModel **model);

// Frees a model. Its sessions go on working. Null is ignored.
void rushlight_model_free(struct RushlightModel *model);

// The number of inputs, with nested ones flattened.
enum RushlightStatus rushlight_model_input_count(const struct RushlightModel *model, size_t *count);

// The input at a position, counted from 0.
enum RushlightStatus rushlight_model_input(const struct RushlightModel *model,
                                           size_t position,
                                           const struct RushlightPort **port);

// The number of outputs, with nested ones flattened and None left out.
enum RushlightStatus rushlight_model_output_count(const struct RushlightModel *model,
                                                  size_t *count);

// The output at a position, counted from 0.
enum RushlightStatus rushlight_model_output(const struct RushlightModel *model,
                                            size_t position,
                                            const struct RushlightPort **port);

// The number of parameters.
enum RushlightStatus rushlight_model_parameter_count(const struct RushlightModel *model,
                                                     size_t *count);

// The dotted name of one of them. It belongs to the model.
enum RushlightStatus rushlight_model_parameter_name(const struct RushlightModel *model,
                                                    size_t position,
                                                    const char **name);

// The number of buffers, parameters and constants that the model writes to.
enum RushlightStatus rushlight_model_state_count(const struct RushlightModel *model, size_t *count);

// The dotted name of one of them. It belongs to the model.
enum RushlightStatus rushlight_model_state_name(const struct RushlightModel *model,
                                                size_t position,
                                                const char **name);

// Makes the default options.
enum RushlightStatus rushlight_options_new(struct RushlightOptions **options);

// Frees options, which a loaded model no longer needs. Null is ignored.
void rushlight_options_free(struct RushlightOptions *options);

// The most threads that one run uses, the caller's included. The default, 0, means one per core.
enum RushlightStatus rushlight_options_set_threads(struct RushlightOptions *options,
                                                   size_t threads);

// Whether to multiply in faster ways that have a few times the rounding error. The default is true.
enum RushlightStatus rushlight_options_set_winograd(struct RushlightOptions *options,
                                                    bool winograd);

// Whether a GPU may round float32 factors to TF32. The defaults are false and true, as in PyTorch.
enum RushlightStatus rushlight_options_set_tf32(struct RushlightOptions *options,
                                                bool matmul,
                                                bool convolution);

// Raises or lowers a limit: "nodes", "nesting", "inflated_bytes", "folded_bytes" or "arena_bytes".
enum RushlightStatus rushlight_options_set_limit(struct RushlightOptions *options,
                                                 const char *name,
                                                 size_t most);

// Stops any run that takes longer than this, at the end of the step that it is in.
enum RushlightStatus rushlight_options_set_timeout(struct RushlightOptions *options,
                                                   double seconds);

// Whether loading reads all weights to verify their checksums. The default is true.
enum RushlightStatus rushlight_options_set_verify(struct RushlightOptions *options, bool verify);

// Where to run: "cpu", the default; "cuda" or "cuda:N"; "reference", the slow and plain evaluator; or
// a plugin's backend.
enum RushlightStatus rushlight_options_set_device(struct RushlightOptions *options,
                                                  const char *name);

// Has a model load with the operators and backends of a shared library. That runs its code.
enum RushlightStatus rushlight_options_add_plugin(struct RushlightOptions *options,
                                                  const char *path);

// Adds operators and backends that are part of this program, by running the plugin's `load` now.
enum RushlightStatus rushlight_options_register(struct RushlightOptions *options,
                                                const struct RushlightPlugin *plugin);

// Which program of an archive to load. The default is "model", or the only one.
enum RushlightStatus rushlight_options_set_program(struct RushlightOptions *options,
                                                   const char *name);

// Replaces the saved weight that has this dotted name with a copy of `value`.
enum RushlightStatus rushlight_options_set_weight(struct RushlightOptions *options,
                                                  const char *name,
                                                  const DLTensor *value);

// Makes a session, whose state starts from the saved values.
enum RushlightStatus rushlight_session_new(const struct RushlightModel *model,
                                           struct RushlightSession **session);

// Makes a session that shares with `other` all state that has the same name, as the programs of
// one archive may. Sessions that share state take turns to run.
enum RushlightStatus rushlight_session_new_sharing(const struct RushlightModel *model,
                                                   const struct RushlightSession *other,
                                                   struct RushlightSession **session);

// Frees a session and its outputs. Null is ignored.
void rushlight_session_free(struct RushlightSession *session);

// Has runs stop once this request is made, at the end of the step that they are in. It takes the
// place of any earlier one.
enum RushlightStatus rushlight_session_set_cancel(struct RushlightSession *session,
                                                  const struct RushlightCancel *cancel);

// Runs the model on one input for each of its ports, in their order. Once sizes stop growing, this
// allocates nothing. The session stays usable after a failure.
enum RushlightStatus rushlight_session_run(struct RushlightSession *session,
                                           const struct RushlightInput *inputs,
                                           size_t count);

// Describes an output of the last run: row-major, with a scalar as a 0-d tensor. It belongs to the
// session, and lasts until the next run returns, so it may be an input of that run. It is on the GPU
// if any input was.
enum RushlightStatus rushlight_session_output(struct RushlightSession *session,
                                              size_t position,
                                              DLTensor *tensor);

// Starts random operators on a repeatable sequence, which is not PyTorch's.
enum RushlightStatus rushlight_session_seed(struct RushlightSession *session, uint64_t seed);

// Describes a copy of the state with this name. It belongs to the session, and lasts until the
// next call of this function.
enum RushlightStatus rushlight_session_state(struct RushlightSession *session,
                                             const char *name,
                                             DLTensor *tensor);

// Replaces the state with this name. The dtype and shape must be the same.
enum RushlightStatus rushlight_session_set_state(struct RushlightSession *session,
                                                 const char *name,
                                                 const DLTensor *value);

// Returns all state to its saved values.
enum RushlightStatus rushlight_session_reset(struct RushlightSession *session);

// Why this thread's last failed call failed, in UTF-8. It is never null, and lasts until another
// call fails on this thread.
const char *rushlight_message(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RUSHLIGHT_H */
