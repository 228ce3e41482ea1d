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

// Tensors are DLPack's. To use dlpack.h as well, include it first.
#ifndef DLPACK_DLPACK_H_
typedef enum { kDLCPU = 1 } DLDeviceType;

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
} RushlightStatus;

// A compiled model. It never changes, and any number of threads can use it at once.
typedef struct RushlightModel RushlightModel;

// Choices for loading a model.
typedef struct RushlightOptions RushlightOptions;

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

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *rushlight_version(void);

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

// Where to run: "cpu", the default, or "reference", the slow and plain evaluator.
enum RushlightStatus rushlight_options_set_device(struct RushlightOptions *options,
                                                  const char *name);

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

// Runs the model on one input for each of its ports, in their order. Once sizes stop growing, this
// allocates nothing. The session stays usable after a failure.
enum RushlightStatus rushlight_session_run(struct RushlightSession *session,
                                           const struct RushlightInput *inputs,
                                           size_t count);

// Describes an output of the last run: row-major, with a scalar as a 0-d tensor. It belongs to the
// session, and lasts until the next run returns, so it may be an input of that run.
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
