// What the stand-in driver shares with kernels and with the other stand-ins. It includes nothing,
// which keeps kernels quick to compile.
#pragma once

namespace stand_in {

// Bytes on the host, and where a device address lies in them.
struct Span {
  char *start;
  long long length, offset;
};

// A device address is no address of the host's, so following it by accident is a crash.
Span locate(unsigned long long address);

[[noreturn]] void fail(const char *format, ...);

struct Position { unsigned x; };
extern Position thread_index, block_index;

// Waits for all threads of the block.
void barrier();

struct Parcel { unsigned long long words[3]; };

// Waits for all lanes of the warp, and gives what each has passed.
const Parcel *exchange(const Parcel &own);

void run_grid(void (*kernel)(const void *), const void *words, unsigned blocks, unsigned threads);

// Puts work on a stream, and says whether that and a context exist. `done` frees the data.
bool enqueue(void *stream, void (*work)(void *), void (*done)(void *), void *data);

// Adds a line to the file that STAND_IN_LOG names.
void note(const char *event, unsigned long long amount = 0);

}  // namespace stand_in
