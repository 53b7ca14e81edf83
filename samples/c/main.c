/* Starts the image of handler.cu, whose path is the argument, and calls it from C. */

#include <stdio.h>
#include <stdlib.h>
#include <vigil/vigil.h>

/* These have the members of their namesakes in handler.cu. */
typedef struct {
  float x[8];
} Dot;
typedef struct {
  vigil_view weights;
} Weigher;

static void check(vigil_status status) {
  if (status == VIGIL_OK) return;
  fprintf(stderr, "%s\n", vigil_last_error());
  exit(1);
}

int main(int count, char** arguments) {
  const int device = vigil_gpu_count() > 0 ? 0 : VIGIL_HOST;
  const float numbers[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  vigil_buffer* weights;
  check(vigil_buffer_on_device(device, 8, sizeof(float), &weights));
  check(vigil_upload(weights, numbers, sizeof numbers, VIGIL_DEFAULT_TIMEOUT));

  vigil_image* image;
  vigil_runtime* runtime;
  const Weigher handler = {vigil_buffer_view(weights)};
  check(vigil_image_open(count > 1 ? arguments[1] : "weigher.vigil", &image));
  check(vigil_start(image, device, &handler, sizeof handler, NULL, &runtime));
  vigil_image_destroy(image);

  uint32_t kind;
  const Dot dot = {{1, 1, 1, 1, 1, 1, 1, 1}};
  float sum;
  check(vigil_find_request(runtime, "Dot", &kind, NULL, NULL));
  check(vigil_call(runtime, kind, &dot, sizeof dot, &sum, sizeof sum, VIGIL_DEFAULT_TIMEOUT));
  printf("%s: the sum is %g\n", device == VIGIL_HOST ? "host back end" : "GPU", sum);

  vigil_runtime_destroy(runtime);
  vigil_buffer_destroy(weights);
  return sum == 36 ? 0 : 1;
}
