/* Vigil for C99, and for any language that can call C. See docs/3-reference/c.md. */
#ifndef VIGIL_VIGIL_H
#define VIGIL_VIGIL_H

/* NOLINTBEGIN(modernize-*,performance-enum-size) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum vigil_status {
  VIGIL_OK,
  VIGIL_FULL,      /* Not sent: no free slot or channel. */
  VIGIL_TIMED_OUT, /* Sent and not yet answered. It may still run. */
  VIGIL_STOPPED,   /* Did not run and never will: the runtime has stopped. */
  VIGIL_FAULTED,   /* May or may not have run. */
  VIGIL_FAILED,    /* Ran, and the handler called `fail`. */
  VIGIL_EMPTY,     /* No completion is ready. */
  VIGIL_INVALID,   /* An argument is wrong, and nothing was done. */
  VIGIL_ERROR,     /* Set-up went wrong. */
  VIGIL_SKIPPED    /* Did not run, because a later `latest_only` request has replaced it. */
} vigil_status;

const char* vigil_status_name(vigil_status status);
/* Why this thread's last call that did not return VIGIL_OK did not. Valid until the next such. */
const char* vigil_last_error(void);
/* What the handler passed to `fail`, after this thread's last VIGIL_FAILED. */
int vigil_last_error_code(void);
/* The error code of a request whose stream is not below the option `streams`. */
#define VIGIL_NO_SUCH_STREAM (-0x7fffffff)

/* Timeouts are in nanoseconds. */
#define VIGIL_DEFAULT_TIMEOUT ((int64_t)-1)
#define VIGIL_NO_TIMEOUT INT64_MAX

/* A device is a CUDA device's number, or this. */
#define VIGIL_HOST (-1)
/* 0 without a usable driver. */
int vigil_gpu_count(void);

/* Images */

typedef struct vigil_image vigil_image;

vigil_status vigil_image_open(const char* path, vigil_image** image);
/* It copies the bytes. */
vigil_status vigil_image_from_memory(const void* bytes, size_t size, vigil_image** image);
/* Runtimes do not need their image. Like every `destroy`, this accepts NULL. */
void vigil_image_destroy(vigil_image* image);

/* Runtimes */

typedef struct vigil_runtime vigil_runtime;

enum { VIGIL_AUTO, VIGIL_ON, VIGIL_OFF };

/* As vigil::options. Zero stands for the default, so write {.size = sizeof(vigil_options), ...}. */
typedef struct vigil_options {
  size_t size;
  uint32_t channels;
  uint32_t depth;
  uint32_t grid_blocks;
  uint32_t core_count;
  const uint32_t* cores;
  int64_t lease_ns;
  int64_t timeout_ns;
  int64_t setup_timeout_ns;
  int64_t park_after_ns;
  /* Each is VIGIL_AUTO, VIGIL_ON or VIGIL_OFF. */
  uint32_t yield;
  uint32_t overtime;
  uint32_t own_sms;
  uint32_t overlap;
  uint32_t await_successor;
  uint32_t streams;
  uint32_t replicas;
  uint32_t await_server; /* VIGIL_AUTO, VIGIL_ON or VIGIL_OFF. */
  /* As vigil::listen_options. */
  const char* listen_path;
  const char* listen_group;
  uint32_t listen_channels;
  uint32_t listen_streams;
} vigil_options;

/* `handler` has the handler's members; with NULL and 0 it is value-initialised. `options` may be
 * NULL. */
vigil_status vigil_start(const vigil_image* image, int device, const void* handler,
                         size_t handler_size, const vigil_options* options,
                         vigil_runtime** runtime);
/* Reaches a runtime that listens in another process, as vigil::connect does. It has that runtime's
 * kinds. `options` may be NULL. */
vigil_status vigil_connect(const char* path, const vigil_options* options, vigil_runtime** runtime);
/* Requests that have not begun complete as VIGIL_STOPPED. A connection waits for them instead. */
vigil_status vigil_stop(vigil_runtime* runtime, int64_t timeout_ns);
/* Runs the accepted requests first. No other thread may be using the handle. */
void vigil_runtime_destroy(vigil_runtime* runtime);

/* A request's kind is the position of its type among the runtime's. Any result may be NULL. */
vigil_status vigil_find_request(const vigil_runtime* runtime, const char* name, uint32_t* kind,
                                size_t* request_size, size_t* response_size);

/* For any thread. The response is undefined unless this returns VIGIL_OK. */
vigil_status vigil_call(vigil_runtime* runtime, uint32_t kind, const void* request,
                        size_t request_size, void* response, size_t response_size,
                        int64_t timeout_ns);
/* Pipelines an array of `count` requests. The sizes are those of one item. `statuses` is NULL, or
 * gets one for each. It returns VIGIL_SKIPPED if some were skipped and all the others answered. */
vigil_status vigil_call_all(vigil_runtime* runtime, uint32_t kind, size_t count,
                            const void* requests, size_t request_size, void* responses,
                            size_t response_size, vigil_status* statuses, int64_t timeout_ns);

/* As vigil::stats. Set `size` first. */
typedef struct vigil_stats {
  size_t size;
  uint64_t requests;
  uint64_t timeouts;
  uint64_t handovers;
  uint64_t gaps;
  uint64_t gaps_in_driver;
  uint64_t gaps_without_keeper;
  uint64_t gaps_without_room;
  int64_t longest_gap_ns;
  double sm_clock_mhz;
  uint64_t replicas;
  uint64_t failed;
  uint64_t full;
  uint64_t waiting;
  double mean_batch;
  int64_t heartbeat_age_ns;
} vigil_stats;

vigil_status vigil_get_stats(const vigil_runtime* runtime, vigil_stats* stats);
/* VIGIL_OK, or VIGIL_FAULTED with the cause and the requests in flight in vigil_last_error. */
vigil_status vigil_get_fault(const vigil_runtime* runtime);

typedef struct vigil_hold vigil_hold;

vigil_status vigil_hold_lease(vigil_runtime* runtime, vigil_hold** hold);
void vigil_hold_destroy(vigil_hold* hold);

/* Channels, each for one thread at a time. One may outlive its runtime. */

typedef struct vigil_channel vigil_channel;

typedef struct vigil_completion {
  uint64_t tag;
  uint32_t kind;
  vigil_status status;
  int error_code;
} vigil_completion;

vigil_status vigil_channel_open(vigil_runtime* runtime, vigil_channel** channel);
void vigil_channel_destroy(vigil_channel* channel);

vigil_status vigil_channel_call(vigil_channel* channel, uint32_t kind, const void* request,
                                size_t request_size, void* response, size_t response_size,
                                int64_t timeout_ns);
/* Never waits. After VIGIL_OK, exactly one completion follows. */
vigil_status vigil_submit(vigil_channel* channel, uint32_t kind, const void* request,
                          size_t request_size, uint64_t tag);
/* Takes the oldest completion, or returns VIGIL_EMPTY. `response_room` is at least its size. */
vigil_status vigil_poll(vigil_channel* channel, vigil_completion* completion, void* response,
                        size_t response_room);
/* The same, but waits for one that is owed. After VIGIL_TIMED_OUT it is still owed. */
vigil_status vigil_wait(vigil_channel* channel, vigil_completion* completion, void* response,
                        size_t response_room, int64_t timeout_ns);
size_t vigil_in_flight(const vigil_channel* channel);

/* Compiled models, as vigil::model. Any thread may run one. */

typedef struct vigil_model vigil_model;

/* It is valid for as long as its model. */
typedef struct vigil_tensor_info {
  const char* name;
  const char* dtype; /* As NumPy names it, such as "float32". */
  size_t rank;
  const size_t* shape;
  size_t size; /* In bytes. The items lie in row-major order. */
} vigil_tensor_info;

/* The caller's memory for a tensor, with its size in bytes. */
typedef struct vigil_input {
  const void* data;
  size_t size;
} vigil_input;
typedef struct vigil_output {
  void* data;
  size_t size;
} vigil_output;

/* `options` may be NULL. */
vigil_status vigil_model_open(const char* path, int device, const vigil_options* options,
                              vigil_model** model);
/* Reaches one that another process serves, as vigil_connect does. */
vigil_status vigil_model_connect(const char* socket, const vigil_options* options,
                                 vigil_model** model);
/* No other thread may be using it. */
void vigil_model_destroy(vigil_model* model);

/* Each returns an array of `*count` items. */
const vigil_tensor_info* vigil_model_inputs(const vigil_model* model, size_t* count);
const vigil_tensor_info* vigil_model_outputs(const vigil_model* model, size_t* count);
/* How many this caller may use. A model without streams has 0, and takes the stream 0. */
uint32_t vigil_model_streams(const vigil_model* model);

/* Takes each input and each output in order. The outputs are undefined unless it returns VIGIL_OK.
 */
vigil_status vigil_model_run(vigil_model* model, const vigil_input* inputs, size_t input_count,
                             const vigil_output* outputs, size_t output_count, uint32_t stream,
                             int64_t timeout_ns);
/* The same for `count` requests, whose items follow each other in each tensor. `streams` and
 * `statuses` are NULL, or have an item for each request. */
vigil_status vigil_model_run_all(vigil_model* model, size_t count, const vigil_input* inputs,
                                 size_t input_count, const vigil_output* outputs,
                                 size_t output_count, const uint32_t* streams,
                                 vigil_status* statuses, int64_t timeout_ns);
/* Sets the state to zeros. */
vigil_status vigil_model_reset(vigil_model* model, uint32_t stream, int64_t timeout_ns);
/* Between two requests, takes the weights of another file of the same graph. */
vigil_status vigil_model_update(vigil_model* model, const char* path);
/* For its stats, its fault and holds. The model owns it. */
vigil_runtime* vigil_model_runtime(vigil_model* model);

/* Memory */

/* Stands for a vigil::view in a request or a handler. */
typedef struct vigil_view {
  uintptr_t address;
  size_t size; /* In items. */
} vigil_view;

typedef struct vigil_buffer vigil_buffer;

/* Both are zeroed. */
vigil_status vigil_buffer_mapped(int device, size_t count, size_t item_size, vigil_buffer** buffer);
vigil_status vigil_buffer_on_device(int device, size_t count, size_t item_size,
                                    vigil_buffer** buffer);
void vigil_buffer_destroy(vigil_buffer* buffer);

vigil_view vigil_buffer_view(const vigil_buffer* buffer);
/* NULL unless it is mapped. */
void* vigil_buffer_data(vigil_buffer* buffer);
/* To and from its start. */
vigil_status vigil_upload(vigil_buffer* buffer, const void* bytes, size_t size, int64_t timeout_ns);
vigil_status vigil_download(const vigil_buffer* buffer, void* bytes, size_t size,
                            int64_t timeout_ns);

/* Checks that handlers on the device can reach the application's own memory. */
vigil_status vigil_make_view(int device, const void* items, size_t count, size_t item_size,
                             size_t alignment, int writable, vigil_view* view);
vigil_status vigil_wait_until_freed(int64_t timeout_ns);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
