// Kernels in which a team of 1, 32 or all 256 threads of a block works along each row.
// `read(row, column)` and `write` are the fused formulas, and `I` is the type of positions.

constexpr int THREADS = 256, WARP = 32;

template <class I, int TEAM> I own_row() {
  return I(blockIdx.x) * (THREADS / TEAM) + I(threadIdx.x / TEAM);
}

template <class W> W from_lane_xor(W value, int bit) {
  return __shfl_xor_sync(0xffffffffu, value, bit);
}

template <class W> struct Candidate { W value; i64 position; };

template <class W> Candidate<W> from_lane_xor(Candidate<W> own, int bit) {
  return {from_lane_xor(own.value, bit), from_lane_xor(own.position, bit)};
}

// Gives every thread of a team the combination of all their values.
template <int TEAM, class W, class Combine> W across(W value, Combine combine) {
  if constexpr (TEAM > 1)
    for (int bit = WARP / 2; bit > 0; bit /= 2) value = combine(value, from_lane_xor(value, bit));
  if constexpr (TEAM > WARP) {
    __shared__ W parts[THREADS / WARP];
    __syncthreads();
    if (threadIdx.x % WARP == 0) parts[threadIdx.x / WARP] = value;
    __syncthreads();
    value = parts[0];
    for (int part = 1; part < THREADS / WARP; part++) value = combine(value, parts[part]);
  }
  return value;
}

struct Sum { template <class W> W operator()(W x, W y) const { return plus(x, y); } };
struct Product { template <class W> W operator()(W x, W y) const { return times(x, y); } };
struct Max { template <class W> W operator()(W x, W y) const { return larger(x, y); } };
struct Min { template <class W> W operator()(W x, W y) const { return smaller(x, y); } };

template <int TEAM, class I, class W, class Combine, class Element>
W fold(I length, W total, Combine combine, Element element) {
  for (I column = threadIdx.x % TEAM; column < length; column += TEAM)
    total = combine(total, element(column));
  return across<TEAM>(total, combine);
}

template <class I, class Write> void map(I count, Write write) {
  const I position = own_row<I, 1>();
  if (position < count) write(position);
}

template <int TEAM, class I, class W, class Combine, class Read, class Write>
void reduce(I rows, I length, W identity, Combine combine, Read read, Write write) {
  const I row = own_row<I, TEAM>();
  if (row >= rows) return;
  const W total = fold<TEAM>(length, identity, combine, [&](I at) { return wide(read(row, at)); });
  if (threadIdx.x % TEAM == 0) write(row, total);
}

template <int TEAM, bool LARGEST, class I, class Read, class Write>
void find_extreme(I rows, I length, Read read, Write write) {
  using W = decltype(wide(read(0, 0)));
  const I row = own_row<I, TEAM>();
  if (row >= rows) return;
  const auto beats = [](W x, W y) { return (LARGEST ? x > y : x < y) || (x != x && y == y); };
  const auto better = [&](Candidate<W> x, Candidate<W> y) {
    if (x.position < 0 || y.position < 0) return x.position < 0 ? y : x;
    return beats(y.value, x.value) || (!beats(x.value, y.value) && y.position < x.position) ? y : x;
  };
  const auto candidate = [&](I at) { return Candidate<W>{wide(read(row, at)), at}; };
  const Candidate<W> best = fold<TEAM>(length, Candidate<W>{0, -1}, better, candidate);
  if (threadIdx.x % TEAM == 0) write(row, best.position);
}

// A warp takes 32 elements at a time, and carries their total on.
template <class I, class W, class Combine, class Read, class Write>
void scan(I rows, I length, W identity, Combine combine, Read read, Write write) {
  const I row = own_row<I, WARP>();
  if (row >= rows) return;
  const int lane = threadIdx.x % WARP;
  W carried = identity;
  for (I first = 0; first < length; first += WARP) {
    W total = first + lane < length ? wide(read(row, first + lane)) : identity;
    for (int distance = 1; distance < WARP; distance *= 2) {
      const W earlier = __shfl_up_sync(0xffffffffu, total, distance);
      if (lane >= distance) total = combine(earlier, total);
    }
    total = combine(carried, total);
    if (first + lane < length) write(row, first + lane, total);
    carried = __shfl_sync(0xffffffffu, total, WARP - 1);
  }
}

template <int TEAM, bool LOG, class I, class Read, class Write>
void softmax(I rows, I length, Read read, Write write) {
  using W = decltype(wide(read(0, 0)));
  const I row = own_row<I, TEAM>();
  if (row >= rows) return;
  const auto x = [&](I at) { return wide(read(row, at)); };
  const W most = fold<TEAM>(length, -infinity<W>(), Max(), x);
  const W total = fold<TEAM>(length, W(0), Sum(), [&](I at) { return exp(x(at) - most); });
  for (I at = threadIdx.x % TEAM; at < length; at += TEAM)
    write(row, at, LOG ? x(at) - most - log(total) : exp(x(at) - most) / total);
}

// `affine(column, value)` applies any weight and bias.
template <int TEAM, bool CENTERED, class I, class Read, class Affine, class Write>
void normalize(I rows, I length, double epsilon, Read read, Affine affine, Write write) {
  using W = decltype(wide(read(0, 0)));
  const I row = own_row<I, TEAM>();
  if (row >= rows) return;
  const auto mean = [&](auto element) { return fold<TEAM>(length, W(0), Sum(), element) / W(length); };
  const W center = CENTERED ? mean([&](I at) { return wide(read(row, at)); }) : W(0);
  const auto x = [&](I at) { return wide(read(row, at)) - center; };
  const W factor = 1 / sqrt(mean([&](I at) { return x(at) * x(at); }) + W(epsilon));
  for (I at = threadIdx.x % TEAM; at < length; at += TEAM) write(row, at, affine(at, x(at) * factor));
}

enum Cell { Lstm, Gru, Tanh, Relu };

// One step of a recurrent layer, with a warp for each unit of each sample. `before(sample, unit)`
// is the last step's hidden state, and `memory(sample, unit)` refers to the cell state.
template <Cell CELL, int GATES, class I, class Input, class Weight, class Bias, class Before,
          class Memory, class Write>
void recur(I batch, I hidden, Input input, Weight weight, Bias bias, Before before, Memory memory,
           Write write) {
  using W = decltype(before(0, 0));
  const I row = own_row<I, WARP>();
  if (row >= batch * hidden) return;
  const I sample = row / hidden, unit = row % hidden;
  W from_state[GATES];
  for (int gate = 0; gate < GATES; gate++) {
    const I line = gate * hidden + unit;
    const auto term = [&](I at) { return wide(weight(line, at)) * before(sample, at); };
    from_state[gate] = fold<WARP>(hidden, W(0), Sum(), term) + wide(bias(line));
  }
  if (threadIdx.x % WARP != 0) return;
  const auto from_input = [&](int gate) { return wide(input(sample, gate * hidden + unit)); };
  const auto sum = [&](int gate) { return from_input(gate) + from_state[gate]; };
  if constexpr (CELL == Lstm) {
    W &kept = memory(sample, unit);
    kept = sigmoid(sum(1)) * kept + sigmoid(sum(0)) * tanh(sum(2));
    write(sample, unit, sigmoid(sum(3)) * tanh(kept));
  } else if constexpr (CELL == Gru) {
    const W fresh = tanh(from_input(2) + sigmoid(sum(0)) * from_state[2]);
    write(sample, unit, (before(sample, unit) - fresh) * sigmoid(sum(1)) + fresh);
  } else {
    write(sample, unit, CELL == Tanh ? tanh(sum(0)) : larger(sum(0), W(0)));
  }
}
