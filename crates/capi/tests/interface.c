// Tests every function from C, and from C++. Run it in crates/cli/tests/command/fixtures.

#include <rushlight.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                                      \
  do {                                                                                          \
    if (!(condition)) {                                                                         \
      fprintf(stderr, "line %d: %s\nlast message: %s\n", __LINE__, #condition, rushlight_message()); \
      exit(1);                                                                                  \
    }                                                                                           \
  } while (0)
#define SUCCEEDS(call) REQUIRE((call) == RUSHLIGHT_STATUS_OK)
#define FAILS(call, kind, words) \
  REQUIRE((call) == RUSHLIGHT_STATUS_##kind && strstr(rushlight_message(), words))

static DLTensor tensor_of(void *data, uint8_t code, uint8_t bits, int32_t ndim, int64_t *shape) {
  DLTensor tensor = {data, {kDLCPU, 0}, ndim, {code, bits, 1}, shape, NULL, 0};
  return tensor;
}

static RushlightSession *session_of(const char *path, const RushlightOptions *options) {
  RushlightModel *model;
  RushlightSession *session;
  SUCCEEDS(rushlight_model_load(path, options, &model));
  SUCCEEDS(rushlight_session_new(model, &session));
  rushlight_model_free(model);
  return session;
}

static RushlightStatus run_on(RushlightSession *session, DLTensor tensor, uint32_t flags) {
  RushlightInput input = {&tensor, flags};
  return rushlight_session_run(session, &input, 1);
}

static float element(RushlightSession *session, size_t index) {
  DLTensor output;
  SUCCEEDS(rushlight_session_output(session, 0, &output));
  return ((float *)output.data)[index];
}

static void ports_are_described(void) {
  static char bytes[1 << 16];
  FILE *file = fopen("affine.pt2", "rb");
  size_t count, length = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  RushlightModel *model;
  const RushlightPort *port;
  SUCCEEDS(rushlight_model_load_bytes(bytes, length, NULL, &model));
  SUCCEEDS(rushlight_model_input_count(model, &count));
  SUCCEEDS(rushlight_model_input(model, 0, &port));
  REQUIRE(count == 1 && !strcmp(port->name, "x") && strstr(port->description, "float32["));
  REQUIRE(port->ndim == 2 && port->shape[0] == -1 && port->shape[1] == 3);
  REQUIRE(port->dtype.code == kDLFloat && port->dtype.bits == 32 && !port->is_written);
  SUCCEEDS(rushlight_model_output_count(model, &count));
  SUCCEEDS(rushlight_model_output(model, 1, &port));
  REQUIRE(count == 2 && port->ndim == 0 && port->dtype.code == kDLInt);
  FAILS(rushlight_model_output(model, 2, &port), INPUT, "no output 2");
  FAILS(rushlight_model_input(model, 0, NULL), INPUT, "`port` is null");
  rushlight_model_free(model);
}

static void inputs_have_any_strides(void) {
  RushlightSession *session = session_of("affine.pt2", NULL);
  float values[] = {1, 2, 3, 4, 5, 6};
  int64_t shape[] = {2, 3}, columns[] = {1, 2}, backwards[] = {-3, -1};
  DLTensor output, x = tensor_of(values, kDLFloat, 32, 2, shape);
  FAILS(rushlight_session_output(session, 0, &output), INPUT, "no outputs");
  SUCCEEDS(run_on(session, x, 0));
  SUCCEEDS(rushlight_session_output(session, 0, &output));
  REQUIRE(output.ndim == 2 && output.shape[1] == 2 && output.strides[0] == 2);
  REQUIRE(output.device.device_type == kDLCPU && element(session, 2) == 654.5f);
  x.strides = columns;
  SUCCEEDS(run_on(session, x, 0));
  REQUIRE(element(session, 0) == 531.5f);
  x.strides = backwards;
  x.byte_offset = 5 * sizeof(float);
  SUCCEEDS(run_on(session, x, 0));
  REQUIRE(element(session, 0) == 456.5f);
  rushlight_session_free(session);
}

static void outputs_may_be_passed_back(void) {
  RushlightSession *session = session_of("affine.pt2", NULL);
  float values[24];
  for (int at = 0; at < 24; at++) values[at] = 1;
  int64_t shape[] = {8, 3}, repeated[] = {0, 1};
  SUCCEEDS(run_on(session, tensor_of(values, kDLFloat, 32, 2, shape), 0));
  DLTensor last;
  SUCCEEDS(rushlight_session_output(session, 0, &last));
  last.shape = shape;
  last.strides = repeated;
  SUCCEEDS(run_on(session, last, 0));
  REQUIRE(((float *)last.data)[0] == 111.5f && element(session, 14) == 111.5f + 10 + 11150.5f);
  rushlight_session_free(session);
}

static void bad_tensors_are_refused(void) {
  RushlightSession *session = session_of("affine.pt2", NULL);
  float values[27] = {0};
  int64_t shape[] = {1, 3}, negative[] = {-1, 3}, nine[] = {9, 3}, huge[] = {1, INT64_MAX};
  DLTensor bad, good = tensor_of(values, kDLFloat, 32, 2, shape);
#define REFUSES(change, words) \
  bad = good, bad.change;      \
  FAILS(run_on(session, bad, 0), INPUT, words)
  REFUSES(data = NULL, "`x` has null data");
  REFUSES(shape = NULL, "`x` has a null shape");
  REFUSES(shape = negative, "`x` has the size -1");
  REFUSES(shape = nine, "`x` is 9");
  REFUSES(shape = huge, "too large");
  REFUSES(strides = huge, "too large");
  REFUSES(ndim = -1, "`x` has -1 axes");
  REFUSES(ndim = 17, "`x` has 17 axes");
  REFUSES(ndim = 1, "must have 2 axes");
  REFUSES(dtype.code = kDLInt, "`x` is int32");
  REFUSES(dtype.lanes = 4, "unknown type");
  REFUSES(device.device_type = (DLDeviceType)0, "must be on the CPU");
  FAILS(run_on(session, good, 2), INPUT, "unknown flags");
  RushlightInput inputs[] = {{NULL, 0}, {&good, 0}};
  FAILS(rushlight_session_run(session, inputs, 1), INPUT, "`x` is missing");
  FAILS(rushlight_session_run(session, inputs, 2), INPUT, "number of inputs is 2");
  FAILS(rushlight_session_run(session, NULL, 0), INPUT, "number of inputs is 0");
  FAILS(rushlight_session_run(session, NULL, 1), INPUT, "`inputs` is null");
  SUCCEEDS(run_on(session, good, 0));
  rushlight_session_free(session);
}

static void bad_files_and_null_handles_are_refused(void) {
  RushlightModel *model;
  RushlightSession *session;
  DLTensor tensor;
  size_t count;
  FAILS(rushlight_model_load("absent.pt2", NULL, &model), FILE, "absent.pt2");
  FAILS(rushlight_model_load("custom.pt2", NULL, &model), UNSUPPORTED, "studio::blur");
  FAILS(rushlight_model_load("\xff", NULL, &model), INPUT, "UTF-8");
  FAILS(rushlight_model_load(NULL, NULL, &model), INPUT, "`path` is null");
  FAILS(rushlight_model_load("affine.pt2", NULL, NULL), INPUT, "`model` is null");
  FAILS(rushlight_model_load_bytes(NULL, 9, NULL, &model), INPUT, "`bytes` is null");
  FAILS(rushlight_model_input_count(model, &count), INPUT, "`model` is null");
  FAILS(rushlight_session_new(model, &session), INPUT, "`model` is null");
  FAILS(rushlight_session_run(session, NULL, 0), INPUT, "`session` is null");
  FAILS(rushlight_session_output(session, 0, &tensor), INPUT, "`session` is null");
  FAILS(rushlight_session_reset(session), INPUT, "`session` is null");
  FAILS(rushlight_options_set_threads(NULL, 1), INPUT, "`options` is null");
  rushlight_options_free(NULL);
  rushlight_model_free(model);
  rushlight_session_free(session);
}

static void options_reach_the_model(void) {
  RushlightOptions *options;
  float bias[] = {7, 8}, zeros[3] = {0};
  int64_t two = 2, shape[] = {1, 3};
  DLTensor weight = tensor_of(bias, kDLFloat, 32, 1, &two);
  SUCCEEDS(rushlight_options_new(&options));
  SUCCEEDS(rushlight_options_set_threads(options, 1));
  SUCCEEDS(rushlight_options_set_winograd(options, false));
  SUCCEEDS(rushlight_options_set_tf32(options, false, false));
  SUCCEEDS(rushlight_options_set_device(options, "reference"));
  SUCCEEDS(rushlight_options_set_weight(options, "layer.bias", &weight));
  RushlightSession *session = session_of("affine.pt2", options);
  rushlight_options_free(options);
  SUCCEEDS(run_on(session, tensor_of(zeros, kDLFloat, 32, 2, shape), 0));
  REQUIRE(element(session, 1) == 8);
  rushlight_session_free(session);

  SUCCEEDS(rushlight_options_new(&options));
  SUCCEEDS(rushlight_options_set_program(options, "noise"));
  session = session_of("several.pt2", options);
  rushlight_options_free(options);
  float draws[3];
  for (int run = 0; run < 3; run++) {
    SUCCEEDS(rushlight_session_seed(session, (uint64_t)run / 2));
    SUCCEEDS(rushlight_session_run(session, NULL, 0));
    draws[run] = element(session, 0);
  }
  REQUIRE(draws[0] == draws[1] && draws[1] != draws[2]);
  rushlight_session_free(session);
}

static void runs_are_limited_and_stopped(void) {
  RushlightOptions *options;
  RushlightModel *model;
  RushlightCancel *cancel;
  float zeros[3] = {0};
  int64_t shape[] = {1, 3};
  SUCCEEDS(rushlight_options_new(&options));
  FAILS(rushlight_options_set_limit(options, "size", 1), INPUT, "arena_bytes");
  FAILS(rushlight_options_set_timeout(options, -1), INPUT, "-1 seconds");
  SUCCEEDS(rushlight_options_set_timeout(options, 3600));
  SUCCEEDS(rushlight_options_set_verify(options, false));
  RushlightSession *session = session_of("affine.pt2", options);
  SUCCEEDS(rushlight_options_set_limit(options, "nodes", 0));
  FAILS(rushlight_model_load("affine.pt2", options, &model), UNSUPPORTED, "`nodes` is 0");
  rushlight_options_free(options);

  SUCCEEDS(rushlight_cancel_new(&cancel));
  SUCCEEDS(rushlight_session_set_cancel(session, cancel));
  SUCCEEDS(run_on(session, tensor_of(zeros, kDLFloat, 32, 2, shape), 0));
  SUCCEEDS(rushlight_cancel(cancel));
  rushlight_cancel_free(cancel);
  FAILS(run_on(session, tensor_of(zeros, kDLFloat, 32, 2, shape), 0), STOPPED, "cancelled");
  rushlight_session_free(session);
}

static int64_t calls_of(RushlightSession *session) {
  DLTensor state;
  SUCCEEDS(rushlight_session_state(session, "calls", &state));
  return *(int64_t *)state.data;
}

static void state_is_read_set_and_shared(void) {
  RushlightModel *model;
  RushlightSession *session, *sharing;
  const char *name;
  size_t count;
  SUCCEEDS(rushlight_model_load("lookup.pt2", NULL, &model));
  SUCCEEDS(rushlight_model_state_count(model, &count));
  SUCCEEDS(rushlight_model_state_name(model, 0, &name));
  REQUIRE(count == 1 && !strcmp(name, "calls"));
  SUCCEEDS(rushlight_session_new(model, &session));
  SUCCEEDS(rushlight_session_new_sharing(model, session, &sharing));

  int64_t index = 2;
  float scale = 2;
  DLTensor first = tensor_of(&index, kDLInt, 64, 0, NULL);
  DLTensor second = tensor_of(&scale, kDLFloat, 32, 0, NULL);
  RushlightInput inputs[] = {{&first, 0}, {&second, RUSHLIGHT_WRITABLE}, {NULL, 0}};
  SUCCEEDS(rushlight_session_set_state(session, "calls", &first));
  SUCCEEDS(rushlight_session_run(sharing, inputs, 3));
  REQUIRE(element(sharing, 0) == 67 && calls_of(session) == 3);
  SUCCEEDS(rushlight_session_reset(session));
  REQUIRE(calls_of(sharing) == 0);
  FAILS(rushlight_session_set_state(session, "calls", &second), INPUT, "int64");
  index = 3;
  FAILS(rushlight_session_run(session, inputs, 3), RUN, "index_select");
  rushlight_session_free(sharing);
  rushlight_session_free(session);
  rushlight_model_free(model);
}

// The model is `x` times [[1, -1], [10, 0], [100, 2]], plus a bias.
static void gradients_come_in_one_call_or_two(void) {
  RushlightModel *model, *derived;
  RushlightSession *session;
  RushlightTape *tape;
  const char *wrt[] = {"x", NULL}, *outputs[] = {"0"};
  size_t count;
  SUCCEEDS(rushlight_model_load("affine.pt2", NULL, &model));
  SUCCEEDS(rushlight_model_parameter_count(model, &count));
  SUCCEEDS(rushlight_model_parameter_name(model, 0, &wrt[1]));
  REQUIRE(count == 2 && !strcmp(wrt[1], "layer.weight"));
  FAILS(rushlight_model_differentiate(model, outputs, 1, NULL, 0, &derived), INPUT, "layer.bias");
  SUCCEEDS(rushlight_model_differentiate(model, wrt, 2, NULL, 0, &derived));
  SUCCEEDS(rushlight_tape_new(model, wrt, 2, outputs, 1, &tape));
  SUCCEEDS(rushlight_session_new(derived, &session));
  rushlight_model_free(derived);
  rushlight_model_free(model);

  float values[] = {1, 2, 3};
  int64_t shape[] = {1, 3};
  DLTensor x = tensor_of(values, kDLFloat, 32, 2, shape), output, gradient;
  SUCCEEDS(run_on(session, x, 0));
  SUCCEEDS(rushlight_session_output(session, 2, &gradient));
  REQUIRE(element(session, 0) == 321.5 && ((float *)gradient.data)[2] == 102);

  RushlightInput input = {&x, 0};
  FAILS(rushlight_tape_output(tape, 0, &output), INPUT, "until");
  SUCCEEDS(rushlight_tape_forward(tape, &input, 1));
  SUCCEEDS(rushlight_tape_output(tape, 0, &output));
  FAILS(rushlight_tape_backward(tape, &x, 1), INPUT, "cotangent.0");
  FAILS(rushlight_tape_backward(tape, NULL, 0), INPUT, "takes 1");
  SUCCEEDS(rushlight_tape_backward(tape, &output, 1));
  SUCCEEDS(rushlight_tape_gradient(tape, 1, &gradient));
  REQUIRE(gradient.ndim == 2 && ((float *)gradient.data)[5] == 5 * 3);
  rushlight_tape_free(tape);
  rushlight_session_free(session);
}

static bool triple(const RushlightHost *host, RushlightCall *call, void *calls) {
  RushlightValue x;
  DLTensor out;
  if (!host->argument(call, 0, &x) || !host->output(call, 0, &out)) return false;
  for (int at = 0; at < out.shape[0]; at++) ((float *)out.data)[at] = 3 * ((float *)x.tensor.data)[at];
  ++*(int *)calls;
  return true;
}

static int calls;

static bool load(const RushlightHost *host, RushlightRegistry *registry) {
  RushlightFunction kernel = {triple, &calls, __FILE__, __LINE__};
  host->define(registry, "studio::blur(Tensor x) -> Tensor", RUSHLIGHT_ORDER_ROW_MAJOR, NULL, 0);
  host->define(registry, "studio::sharpen(Tensor x) -> Tensor", RUSHLIGHT_ORDER_TRACED, NULL, 0);
  return host->kernel(registry, "studio::blur", "cpu", kernel) &&
         host->kernel(registry, "studio::sharpen", "cpu", kernel);
}

RUSHLIGHT_PLUGIN(load)

static void a_program_registers_operators_of_its_own(void) {
  RushlightOptions *options;
  RushlightModel *model;
  SUCCEEDS(rushlight_options_new(&options));
  FAILS(rushlight_options_register(options, NULL), INPUT, "null");
  SUCCEEDS(rushlight_options_register(options, rushlight_plugin()));
  FAILS(rushlight_options_register(options, rushlight_plugin()), INPUT, "studio::blur is defined");
  RushlightSession *session = session_of("custom.pt2", options);
  SUCCEEDS(rushlight_options_add_plugin(options, "absent.so"));
  FAILS(rushlight_model_load("custom.pt2", options, &model), FILE, "absent.so");
  rushlight_options_free(options);

  float values[] = {-1, 2};
  int64_t shape[] = {2};
  SUCCEEDS(run_on(session, tensor_of(values, kDLFloat, 32, 1, shape), 0));
  REQUIRE(element(session, 0) == 0 && element(session, 1) == 54 && calls == 3);
  rushlight_session_free(session);
}

int main(void) {
  ports_are_described();
  inputs_have_any_strides();
  outputs_may_be_passed_back();
  bad_tensors_are_refused();
  bad_files_and_null_handles_are_refused();
  options_reach_the_model();
  runs_are_limited_and_stopped();
  state_is_read_set_and_shared();
  gradients_come_in_one_call_or_two();
  a_program_registers_operators_of_its_own();
  printf("rushlight %s passed\n", rushlight_version());
  return 0;
}
