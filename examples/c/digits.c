// Classifies handwritten digits.
//
//   cc digits.c $(pkg-config --cflags --libs rushlight) -o digits
//   ./digits crates/rushlight/examples/digits/{model.pt2,held_out.csv}

#include <rushlight.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 8, CLASSES = 10, MOST_DIGITS = 1000 };

static float pixels[MOST_DIGITS][SIDE * SIDE];
static int labels[MOST_DIGITS], pytorch_answers[MOST_DIGITS];

static void check(RushlightStatus status) {
  if (status != RUSHLIGHT_STATUS_OK) {
    fprintf(stderr, "error: %s\n", rushlight_message());
    exit(1);
  }
}

// Each line holds a label, PyTorch's answer and the pixels.
static int read_digits(FILE *file) {
  int count = 0;
  while (count < MOST_DIGITS && fscanf(file, "%d,%d", &labels[count], &pytorch_answers[count]) == 2) {
    for (int pixel = 0; pixel < SIDE * SIDE; pixel++) {
      if (fscanf(file, ",%f", &pixels[count][pixel]) != 1) return count;
    }
    count++;
  }
  return count;
}

int main(int argc, char **argv) {
  FILE *file = argc == 3 ? fopen(argv[2], "r") : NULL;
  if (!file) {
    fprintf(stderr, "usage: digits MODEL.pt2 DIGITS.csv\n");
    return 2;
  }
  int count = read_digits(file);
  fclose(file);

  RushlightModel *model;
  RushlightSession *session;
  check(rushlight_model_load(argv[1], NULL, &model));
  check(rushlight_session_new(model, &session));

  DLTensor output, images = {
    .data = pixels,
    .device = {kDLCPU, 0},
    .ndim = 3,
    .dtype = {kDLFloat, 32, 1},
    .shape = (int64_t[]){count, SIDE, SIDE},
  };
  check(rushlight_session_run(session, &(RushlightInput){.tensor = &images}, 1));
  check(rushlight_session_output(session, 0, &output));

  float (*scores)[CLASSES] = output.data;
  int right = 0, as_pytorch = 0;
  for (int digit = 0; digit < count; digit++) {
    int best = 0;
    for (int answer = 1; answer < CLASSES; answer++) {
      if (scores[digit][answer] > scores[digit][best]) best = answer;
    }
    right += best == labels[digit];
    as_pytorch += best == pytorch_answers[digit];
  }
  printf("Of %d digits, %d are right, and %d are as PyTorch reads them.\n", count, right, as_pytorch);

  rushlight_session_free(session);
  rushlight_model_free(model);
  return 0;
}
