// Runs a grid on one thread of the host, with a stack for each thread of a block.
//
// Each warp runs as far as it can before the next starts, and every other launch goes backwards. A
// kernel that lacks a barrier, or depends on the order of its blocks, so gives a wrong answer.
#include <ucontext.h>

#include "device.h"

namespace stand_in {

Position thread_index, block_index;

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 256, STACK_BYTES = 64 * 1024 + 192;

enum State { Running, AtExchange, AtBarrier, Done };

using Jump = void *[5];

struct Thread {
  Jump resume;
  State state;
  unsigned exchanges;
};

Thread threads[MOST_THREADS];
alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
// A lane may pass its next parcel before the others have read its last.
Parcel parcels[2][WARP];
Jump scheduler;
void (*kernel)(const void *);
const void *words;

[[noreturn, gnu::noipa]] void jump(Jump to) { __builtin_longjmp(to, 1); }

// Unlike swapcontext, it makes no system call.
[[gnu::noipa]] void switch_to(Jump to, Jump from) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

void pause(State state) {
  Thread &own = threads[thread_index.x];
  own.state = state;
  switch_to(scheduler, own.resume);
}

void serve() {
  for (;;) {
    pause(Done);
    kernel(words);
  }
}

[[gnu::noipa]] void start(unsigned thread) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[thread], 0, STACK_BYTES};
  makecontext(&context, serve, 0);
  thread_index.x = thread;
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

State run_warp(unsigned warp, bool is_backwards) {
  for (Thread *lanes = threads + warp * WARP;;) {
    for (unsigned turn = 0; turn < WARP; turn++) {
      thread_index.x = warp * WARP + (is_backwards ? WARP - 1 - turn : turn);
      switch_to(threads[thread_index.x].resume, scheduler);
    }
    for (unsigned lane = 1; lane < WARP; lane++)
      if (lanes[lane].state != lanes[0].state) fail("the lanes of a warp wait in different places");
    if (lanes[0].state != AtExchange) return lanes[0].state;
  }
}

void run_block(unsigned warps, bool is_backwards) {
  for (unsigned waiting = warps; waiting > 0;) {
    waiting = 0;
    for (unsigned turn = 0; turn < warps; turn++)
      waiting += run_warp(is_backwards ? warps - 1 - turn : turn, is_backwards) == AtBarrier;
    if (waiting != 0 && waiting != warps) fail("only some warps of a block reach a barrier");
  }
}

}  // namespace

void barrier() { pause(AtBarrier); }

const Parcel *exchange(const Parcel &own) {
  Parcel *all = parcels[threads[thread_index.x].exchanges++ % 2];
  all[thread_index.x % WARP] = own;
  pause(AtExchange);
  return all;
}

void run_grid(void (*own_kernel)(const void *), const void *own_words, unsigned blocks, unsigned count) {
  static unsigned started = 0, launches = 0;
  if (count % WARP != 0 || count > MOST_THREADS) fail("a block has %u threads", count);
  while (started < count) start(started++);
  kernel = own_kernel;
  words = own_words;
  const bool is_backwards = launches++ % 2 == 1;
  for (unsigned turn = 0; turn < blocks; turn++) {
    block_index.x = is_backwards ? blocks - 1 - turn : turn;
    run_block(count / WARP, is_backwards);
  }
}

}  // namespace stand_in
