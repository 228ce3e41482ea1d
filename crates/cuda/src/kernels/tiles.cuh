// Kernels that pass tiles of their operands through shared memory.

// For each of a batch, write(row, column) gets the sum over k of left(row, k) * right(column, k).
// A block has a square of 32 * SCALE results. A lane holds those that tensor cores would give it.
template <int SCALE, bool TENSOR_CORES, class I, class Left, class Right, class Write>
void multiply(I rows, I columns, I depth, Left left, Right right, Write write) {
  using W = decltype(wide(left(0, 0, 0)));
  constexpr int SIDE = 32 * SCALE, DEPTH = 32;
  // The padding puts the eight rows that a warp reads at once in different banks.
  __shared__ W lefts[SIDE][DEPTH + 4], rights[SIDE][DEPTH + 4];
  const I down = (rows + SIDE - 1) / SIDE, along = (columns + SIDE - 1) / SIDE, block = blockIdx.x;
  const I batch = block / along / down;
  const I first_row = block / along % down * SIDE, first_column = block % along * SIDE;
  const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, g = lane / 4, t = lane % 4;
  const int top = warp / 4 * 16 * SCALE, edge = warp % 4 * 8 * SCALE;

  W sums[SCALE][SCALE][4] = {};
  for (I first = 0; first < depth; first += DEPTH) {
    const I k = first + lane;
    for (int line = warp; line < SIDE; line += THREADS / WARP) {
      const I row = first_row + line, column = first_column + line;
      W a = k < depth && row < rows ? wide(left(batch, row, k)) : W(0);
      W b = k < depth && column < columns ? wide(right(batch, column, k)) : W(0);
      if constexpr (TENSOR_CORES) a = to_tf32(a), b = to_tf32(b);
      lefts[line][lane] = a;
      rights[line][lane] = b;
    }
    __syncthreads();
    for (int at = 0; at < DEPTH; at += TENSOR_CORES ? 8 : 1)
      for (int i = 0; i < SCALE; i++)
        for (int j = 0; j < SCALE; j++) {
          const W *upper = lefts[top + 16 * i + g] + at, *lower = lefts[top + 16 * i + g + 8] + at;
          if constexpr (TENSOR_CORES) {
            const W *column = rights[edge + 8 * j + g] + at;
            const W a[4] = {upper[t], lower[t], upper[t + 4], lower[t + 4]};
            const W b[2] = {column[t], column[t + 4]};
            multiply_tf32(sums[i][j], a, b);
          } else {
            for (int own = 0; own < 4; own++) {
              const W b = rights[edge + 8 * j + 2 * t + own % 2][at];
              sums[i][j][own] = multiply_add(own < 2 ? *upper : *lower, b, sums[i][j][own]);
            }
          }
        }
    __syncthreads();
  }
#pragma unroll
  for (int own = 0; own < 4 * SCALE * SCALE; own++) {
    const int i = own / 4 / SCALE, j = own / 4 % SCALE;
    const I row = first_row + top + 16 * i + g + own % 4 / 2 * 8;
    const I column = first_column + edge + 8 * j + 2 * t + own % 2;
    if (row < rows && column < columns) write(batch, row, column, sums[i][j][own % 4]);
  }
}

// Attention with a running softmax. A warp has ROWS queries of one head, and each lane one key of
// a tile. Features pass WIDTH at a time, and a block gives WIDTH features of the result.
// `score(head, query, key, product)` scales and masks, and `write_total` gets the largest score
// and the sum of the weights. `is_hidden(head, top, bottom, left, right)` says that the mask hides
// all of those queries and keys. `head` counts across the batch.
template <int ROWS, int WIDTH, bool CAUSAL, class I, class Query, class Key, class Value,
          class Score, class IsHidden, class Write, class WriteTotal>
void attend(I queries, I keys, I features, I outputs, Query query, Key key, Value value,
            Score score, IsHidden is_hidden, Write write, WriteTotal write_total) {
  using W = decltype(wide(query(0, 0, 0)));
  constexpr int HEIGHT = THREADS / WARP * ROWS, OWN = WIDTH / WARP;
  __shared__ W asked[HEIGHT][WIDTH], tile[WARP][WIDTH + 1], weights[HEIGHT][WARP];
  const I down = (queries + HEIGHT - 1) / HEIGHT, block = blockIdx.x;
  const I along = outputs > WIDTH ? (outputs + WIDTH - 1) / WIDTH : 1, head = block / along / down;
  const I first_query = block / along % down * HEIGHT, first_output = block % along * WIDTH;
  const int lane = threadIdx.x % WARP, top = threadIdx.x / WARP * ROWS;

  const auto fill = [&](auto &to, int height, auto read, I first_row, I rows, I first, I columns) {
    for (int at = threadIdx.x; at < height * WIDTH; at += THREADS) {
      const I row = first_row + at / WIDTH, column = first + at % WIDTH;
      to[at / WIDTH][at % WIDTH] = row < rows && column < columns ? wide(read(head, row, column)) : W(0);
    }
  };

  W most[ROWS], total[ROWS] = {}, sums[ROWS][OWN] = {};
  for (int i = 0; i < ROWS; i++) most[i] = -infinity<W>();
  const I seen = CAUSAL && first_query + HEIGHT < keys ? first_query + HEIGHT : keys;
  const I last_query = (first_query + HEIGHT < queries ? first_query + HEIGHT : queries) - 1;
  bool has_queries = false;
  for (I first_key = 0; first_key < seen; first_key += WARP) {
    // The whole block decides alike, so it still meets at each barrier.
    const I last_key = (first_key + WARP < seen ? first_key + WARP : seen) - 1;
    if (is_hidden(head, first_query, last_query, first_key, last_key)) continue;
    W products[ROWS] = {};
    for (I first = 0; first < features; first += WIDTH) {
      if (!has_queries) fill(asked, HEIGHT, query, first_query, queries, first, features);
      has_queries = features <= WIDTH;
      fill(tile, WARP, key, first_key, seen, first, features);
      __syncthreads();
      for (int at = 0; at < WIDTH; at++)
        for (int i = 0; i < ROWS; i++)
          products[i] = fma(asked[top + i][at], tile[lane][at], products[i]);
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
      const I row = first_query + top + i, column = first_key + lane;
      const bool counts = row < queries && column < seen && (!CAUSAL || column <= row);
      const W own = counts ? score(head, row, column, products[i]) : -infinity<W>();
      const W highest = larger(most[i], across<WARP>(own, Max()));
      const W base = highest == -infinity<W>() ? W(0) : highest;
      const W weight = exp(own - base), decay = exp(most[i] - base);
      most[i] = highest;
      total[i] = total[i] * decay + weight;
      weights[top + i][lane] = weight;
      for (int j = 0; j < OWN; j++) sums[i][j] *= decay;
    }
    fill(tile, WARP, value, first_key, seen, first_output, outputs);
    __syncthreads();
    for (int at = 0; at < WARP; at++)
      for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < OWN; j++)
          sums[i][j] = fma(weights[top + i][at], tile[at][j * WARP + lane], sums[i][j]);
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < ROWS; i++) {
    const I row = first_query + top + i;
    const W all = across<WARP>(total[i], Sum());
    if (row >= queries) continue;
    if (lane == 0 && first_output == 0) write_total(head, row, most[i], all);
#pragma unroll
    for (int j = 0; j < OWN; j++) {
      const I column = first_output + j * WARP + lane;
      if (column < outputs) write(head, row, column, all == 0 ? W(0) : sums[i][j] / all);
    }
  }
}
