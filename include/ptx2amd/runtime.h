/* The launch runtime: loads AMDGPU code objects and runs their kernels, on an AMD GPU or on the simulator.
 *
 * Every function may be called from any thread. One that fails returns a status and leaves a message, with the cause,
 * for ptx2amd_last_error(). Addresses are unified: a pointer says by its value which memory it is in. */
#ifndef PTX2AMD_RUNTIME_H
#define PTX2AMD_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PTX2AMD_API extern "C" __attribute__((visibility("default")))
#else
#define PTX2AMD_API __attribute__((visibility("default")))
#endif

typedef struct ptx2amd_module_s *ptx2amd_module;
typedef struct ptx2amd_kernel_s *ptx2amd_kernel;
typedef struct ptx2amd_stream_s *ptx2amd_stream;
typedef struct ptx2amd_event_s *ptx2amd_event;

/* Statuses */

typedef enum ptx2amd_status {
  PTX2AMD_OK = 0,
  PTX2AMD_NOT_READY = 1, /* A query found work still running. */
  PTX2AMD_INVALID_VALUE = 2,
  PTX2AMD_NO_DEVICE = 3,      /* PTX2AMD_DEVICE names a device that cannot be opened. */
  PTX2AMD_INVALID_DEVICE = 4, /* The ordinal is out of range. */
  PTX2AMD_OUT_OF_MEMORY = 5,
  PTX2AMD_INVALID_IMAGE = 6,
  PTX2AMD_WRONG_TARGET = 7, /* The image has no code for this device. */
  PTX2AMD_NOT_FOUND = 8,
  PTX2AMD_NO_CODE = 9,         /* The module lists the kernel, but it was refused or left out. */
  PTX2AMD_INVALID_LAUNCH = 10, /* The grid or the block is out of range. */
  PTX2AMD_TOO_MANY_THREADS = 11,
  PTX2AMD_TOO_MUCH_SHARED = 12,
  PTX2AMD_TOO_MUCH_STACK = 13,
  PTX2AMD_TOO_MANY_BLOCKS = 14, /* A cooperative grid cannot be resident all at once. */
  PTX2AMD_NOT_SUPPORTED = 15,
  PTX2AMD_DEVICE_ERROR = 16,    /* Any other failure of HIP. */
  PTX2AMD_EXITING = 17,         /* HIP's exit handlers have run. Waiting, freeing and destroying still succeed. */
  PTX2AMD_INVALID_CLUSTER = 18, /* The cluster does not suit the kernel, the grid or the device. */

  /* Faults in device code. They are sticky: the device returns the first one from then on, until it is reset. */
  PTX2AMD_FAULT = 100, /* Any fault not listed below. */
  PTX2AMD_FAULT_TRAP = 101,
  PTX2AMD_FAULT_ASSERT = 102,
  PTX2AMD_FAULT_ADDRESS = 103,
  PTX2AMD_FAULT_MISALIGNED = 104,
  PTX2AMD_FAULT_INSTRUCTION = 105,
  PTX2AMD_FAULT_DEADLOCK = 106
} ptx2amd_status;

/* The message of this thread's latest failure. It is valid until the next one. */
PTX2AMD_API const char *ptx2amd_last_error(void);

/* Devices. PTX2AMD_DEVICE lists them, and is read by the first call. */

/* The target that is simulated where there is no GPU and no choice. */
#define PTX2AMD_DEFAULT_SIMULATOR "gfx1200"

typedef struct ptx2amd_device_info {
  char name[256];
  char selector[64]; /* What PTX2AMD_DEVICE calls it: "hip:0" or "sim:gfx1200". */
  char target[64];   /* The target ID, such as "gfx942:sramecc+:xnack-". */
  uint8_t uuid[16];
  uint64_t memory_bytes;
  uint32_t simulated;
  uint32_t wave_size;
  uint32_t compute_units;
  uint32_t max_threads_per_unit;
  uint32_t shared_bytes_per_unit;
  uint32_t shared_bytes_per_block;
  uint32_t l2_bytes;
  uint32_t clock_khz;
  uint32_t memory_clock_khz;
  uint32_t memory_bus_bits;
  uint32_t integrated;
  uint32_t cooperative;
  uint32_t pci_domain, pci_bus, pci_device;
  char hip_version[32]; /* Empty on the simulator. */
  uint32_t self_tested; /* This kind of GPU had passed 'ptx2amd selftest' here, with this HIP, when it was opened. */
  uint32_t lacks_link_atomics; /* Its PCIe link has none, so no atomic is indivisible for the host or a peer. */
} ptx2amd_device_info;

typedef enum ptx2amd_limit {
  PTX2AMD_LIMIT_STACK,  /* Bytes for each thread, in kernels whose stack the compiler could not bound. */
  PTX2AMD_LIMIT_HEAP,   /* Bytes for device malloc. */
  PTX2AMD_LIMIT_PRINTF, /* Bytes of device printf between launches or waits. */
} ptx2amd_limit;

PTX2AMD_API ptx2amd_status ptx2amd_device_count(int *count);
/* The information lives as long as the process. */
PTX2AMD_API ptx2amd_status ptx2amd_device_get_info(int device, const ptx2amd_device_info **info);
PTX2AMD_API ptx2amd_status ptx2amd_device_free_memory(int device, uint64_t *bytes);
PTX2AMD_API ptx2amd_status ptx2amd_device_get_limit(int device, ptx2amd_limit limit, uint64_t *value);
PTX2AMD_API ptx2amd_status ptx2amd_device_set_limit(int device, ptx2amd_limit limit, uint64_t value);
/* Waits for every stream. Like each wait, it prints what device printf has written, and reports a fault. */
PTX2AMD_API ptx2amd_status ptx2amd_device_synchronize(int device);
/* The fault that has been seen so far, or PTX2AMD_OK. It does not wait. */
PTX2AMD_API ptx2amd_status ptx2amd_device_fault(int device);
/* Waits, clears the fault and restores the limits. Memory, modules, streams and events remain the caller's to free. */
PTX2AMD_API ptx2amd_status ptx2amd_device_reset(int device);
/* Remembers, for this user, whether the GPU passed the self-test. Using one that has not gives a warning. */
PTX2AMD_API ptx2amd_status ptx2amd_device_record_self_test(int device, int passed);
/* Why no AMD GPU is usable on this machine, with the remedy, or null if one is. */
PTX2AMD_API const char *ptx2amd_diagnose_gpu(void);

/* Memory. Kernels must get their pinned and managed memory from here: on some GPUs, atomics depend on knowing it. */

typedef enum ptx2amd_memory_kind {
  PTX2AMD_MEMORY_DEVICE,
  PTX2AMD_MEMORY_PINNED,  /* Host memory that every device can reach, at the same address. */
  PTX2AMD_MEMORY_MANAGED, /* The host and every device can reach it, at the same address. */
} ptx2amd_memory_kind;

/* The memory is aligned to 256 bytes or more. `bytes` is not 0. */
PTX2AMD_API ptx2amd_status ptx2amd_allocate(int device, ptx2amd_memory_kind kind, size_t bytes, void **address);
/* Waits for the device first. It frees the memory even after a fault. */
PTX2AMD_API ptx2amd_status ptx2amd_free(int device, void *address);
/* Pins the caller's own memory, and gives the address at which kernels reach it. */
PTX2AMD_API ptx2amd_status ptx2amd_host_register(int device, void *host, size_t bytes, void **device_address);
PTX2AMD_API ptx2amd_status ptx2amd_host_unregister(int device, void *host);
/* Whether these bytes are in device, pinned or managed memory, as opposed to ordinary host memory or none. */
PTX2AMD_API ptx2amd_status ptx2amd_can_reach(int device, const void *address, size_t bytes, int *can);
/* Lets kernels on `device` reach the memory of `peer`. */
PTX2AMD_API ptx2amd_status ptx2amd_can_access_peer(int device, int peer, int *can);
PTX2AMD_API ptx2amd_status ptx2amd_set_peer_access(int device, int peer, int enabled);

/* Virtual memory: addresses and pages are obtained apart, and then joined. Each size and address is a multiple of the
 * page size. */

typedef struct ptx2amd_pages_s *ptx2amd_pages;

typedef enum ptx2amd_access {
  PTX2AMD_ACCESS_NONE = 0,
  PTX2AMD_ACCESS_READ = 1,
  PTX2AMD_ACCESS_READ_WRITE = 3,
} ptx2amd_access;

/* 0 if the device has no virtual memory. */
PTX2AMD_API ptx2amd_status ptx2amd_page_size(int device, size_t *bytes);
/* The addresses serve every device. They are aligned only as the host's pages are. `hint` may be null. */
PTX2AMD_API ptx2amd_status ptx2amd_addresses_reserve(int device, size_t bytes, void *hint, void **address);
PTX2AMD_API ptx2amd_status ptx2amd_addresses_free(int device, void *address, size_t bytes);
/* Only pages that are `shareable` can be exported. */
PTX2AMD_API ptx2amd_status ptx2amd_pages_create(int device, size_t bytes, int shareable, ptx2amd_pages *pages);
/* They must not be mapped. */
PTX2AMD_API ptx2amd_status ptx2amd_pages_destroy(ptx2amd_pages pages);
/* For another process. The file descriptor is the caller's to close, on either side. */
PTX2AMD_API ptx2amd_status ptx2amd_pages_export(ptx2amd_pages pages, int *file);
PTX2AMD_API ptx2amd_status ptx2amd_pages_import(int device, int file, ptx2amd_pages *pages);
/* Maps the first `bytes` at reserved addresses. At first no device may reach them. */
PTX2AMD_API ptx2amd_status ptx2amd_pages_map(ptx2amd_pages pages, void *address, size_t bytes);
/* These take one whole mapping. The first waits for the pages' device. */
PTX2AMD_API ptx2amd_status ptx2amd_pages_unmap(ptx2amd_pages pages, void *address, size_t bytes);
PTX2AMD_API ptx2amd_status ptx2amd_set_access(int device, void *address, size_t bytes, ptx2amd_access access);

/* Sharing an allocation of device memory with another process of the same user, until it is freed. */

typedef struct ptx2amd_memory_key {
  char bytes[64];
} ptx2amd_memory_key;

PTX2AMD_API ptx2amd_status ptx2amd_memory_export(int device, void *address, ptx2amd_memory_key *key);
PTX2AMD_API ptx2amd_status ptx2amd_memory_import(int device, const ptx2amd_memory_key *key, void **address,
                                                 size_t *bytes);
/* Ends an import. It waits for the device first. */
PTX2AMD_API ptx2amd_status ptx2amd_memory_close(int device, void *address);

/* Hints on where managed memory should lie. They change no result. A place is a device, or the host. */
#define PTX2AMD_HOST (-1)
typedef enum ptx2amd_advice {
  PTX2AMD_SET_READ_MOSTLY = 1,
  PTX2AMD_UNSET_READ_MOSTLY,
  PTX2AMD_SET_PREFERRED_PLACE,
  PTX2AMD_UNSET_PREFERRED_PLACE,
  PTX2AMD_SET_ACCESSED_BY,
  PTX2AMD_UNSET_ACCESSED_BY,
} ptx2amd_advice;
PTX2AMD_API ptx2amd_status ptx2amd_advise(int device, const void *address, size_t bytes, ptx2amd_advice advice,
                                          int place);
/* The pages move after the stream's earlier work. */
PTX2AMD_API ptx2amd_status ptx2amd_prefetch(ptx2amd_stream stream, const void *address, size_t bytes, int to);

/* Streams. Work in one stream runs in order, and no stream waits for another unless it is told to. */

/* A lower `priority` runs sooner: -1, 0 or 1. */
PTX2AMD_API ptx2amd_status ptx2amd_stream_create(int device, int priority, ptx2amd_stream *stream);
/* Work already in the stream still runs. */
PTX2AMD_API ptx2amd_status ptx2amd_stream_destroy(ptx2amd_stream stream);
PTX2AMD_API ptx2amd_status ptx2amd_stream_query(ptx2amd_stream stream);
PTX2AMD_API ptx2amd_status ptx2amd_stream_synchronize(ptx2amd_stream stream);
/* Later work waits for the event's latest record, if it has one. */
PTX2AMD_API ptx2amd_status ptx2amd_stream_wait(ptx2amd_stream stream, ptx2amd_event event);
/* Calls `function` on another thread, in stream order, with the device's fault if there is one. It must not wait for
 * the device. */
PTX2AMD_API ptx2amd_status ptx2amd_stream_call(ptx2amd_stream stream, void (*function)(void *user, ptx2amd_status),
                                               void *user);
/* For HIP's libraries: makes the stream's GPU current, and calls `function` at once with its hipStream_t. The simulator
 * returns PTX2AMD_NOT_SUPPORTED. */
PTX2AMD_API ptx2amd_status ptx2amd_stream_run_native(ptx2amd_stream stream,
                                                     void (*function)(void *hip_stream, void *user), void *user);

/* Copies go in any direction. Ordinary host memory has been read or written when the call returns. */
PTX2AMD_API ptx2amd_status ptx2amd_copy(ptx2amd_stream stream, void *to, const void *from, size_t bytes);
PTX2AMD_API ptx2amd_status ptx2amd_copy_rows(ptx2amd_stream stream, void *to, size_t to_pitch, const void *from,
                                             size_t from_pitch, size_t row_bytes, size_t rows);
/* Sets `count` elements of 1, 2 or 4 bytes, in each row. */
PTX2AMD_API ptx2amd_status ptx2amd_fill(ptx2amd_stream stream, void *to, uint32_t value, uint32_t element_bytes,
                                        size_t count);
PTX2AMD_API ptx2amd_status ptx2amd_fill_rows(ptx2amd_stream stream, void *to, size_t pitch, uint32_t value,
                                             uint32_t element_bytes, size_t count, size_t rows);

/* Events. One that was never recorded counts as complete. */

PTX2AMD_API ptx2amd_status ptx2amd_event_create(int device, ptx2amd_event *event);
PTX2AMD_API ptx2amd_status ptx2amd_event_destroy(ptx2amd_event event);
PTX2AMD_API ptx2amd_status ptx2amd_event_record(ptx2amd_event event, ptx2amd_stream stream);
PTX2AMD_API ptx2amd_status ptx2amd_event_query(ptx2amd_event event);
PTX2AMD_API ptx2amd_status ptx2amd_event_synchronize(ptx2amd_event event);
PTX2AMD_API ptx2amd_status ptx2amd_event_elapsed(ptx2amd_event start, ptx2amd_event end, float *milliseconds);

/* Modules. Everything that a module describes lives until it is unloaded. */

/* As the size of an image: trust its headers. */
#define PTX2AMD_SIZE_UNKNOWN SIZE_MAX

typedef struct ptx2amd_variable {
  const char *name;
  void *address;
  uint64_t bytes;
  uint32_t constant;
  uint32_t managed;
} ptx2amd_variable;

typedef struct ptx2amd_param {
  uint32_t offset;
  uint32_t bytes;
} ptx2amd_param;

typedef struct ptx2amd_kernel_info {
  const char *name;
  const char *refusal; /* Why the compiler refused it, or null. */
  const ptx2amd_param *params;
  uint32_t param_count;
  uint32_t param_bytes;
  uint32_t has_code; /* Without code, the three resources below are 0. */
  uint32_t registers;
  uint32_t local_bytes;
  uint32_t max_dynamic_shared_bytes;
  uint32_t static_shared_bytes;
  uint32_t max_threads;
  uint32_t required_block[3]; /* Zeros if any shape will do. */
  uint32_t ptx_version;       /* 85 for PTX 8.5. This and `sm` are 0 in a native code object. */
  uint32_t sm;
  uint32_t width_unit;     /* The block's width must be a multiple of this: 1, or 32 after --whole-warps. */
  uint32_t device_runtime; /* Not 0 if it calls CUDA's device runtime, and so needs ptx2amd's libcuda to launch it. */
  uint32_t required_cluster[3]; /* Zeros if the launch chooses. */
  uint32_t max_cluster_blocks;
  uint32_t needs_cluster;   /* A launch must have clusters. */
  uint32_t lock_step_width; /* A block whose width is no multiple of this runs the slower, dispatched copy. */
} ptx2amd_kernel_info;

/* Gives the address of a variable that lives outside the module being loaded, or null. It is asked for each variable
 * that the module imports. It is also asked for each managed variable, which the module allocates on null. */
typedef void *(*ptx2amd_resolver)(void *user, const char *name);

/* Whether these bytes begin an AMDGPU code object or an offload bundle. */
PTX2AMD_API int ptx2amd_is_image(const void *image, size_t bytes);
/* Loads a code object, or the best one in a bundle. The image is copied. `resolve` may be null. */
PTX2AMD_API ptx2amd_status ptx2amd_module_load(int device, const void *image, size_t bytes, ptx2amd_resolver resolve,
                                               void *user, ptx2amd_module *module);
/* Waits for the device first. */
PTX2AMD_API ptx2amd_status ptx2amd_module_unload(ptx2amd_module module);
PTX2AMD_API ptx2amd_status ptx2amd_module_kernels(ptx2amd_module module, const ptx2amd_kernel **kernels, size_t *count);
PTX2AMD_API ptx2amd_status ptx2amd_module_variables(ptx2amd_module module, const ptx2amd_variable **variables,
                                                    size_t *count);
PTX2AMD_API ptx2amd_status ptx2amd_module_find_kernel(ptx2amd_module module, const char *name, ptx2amd_kernel *kernel);
PTX2AMD_API ptx2amd_status ptx2amd_module_find_variable(ptx2amd_module module, const char *name,
                                                        const ptx2amd_variable **variable);
/* For the device runtime: the name of the kernel that the index-th function pointer stands for. It is empty for a
 * device function, and null past the last. `kernel` is any of the module's that calls the device runtime. */
PTX2AMD_API const char *ptx2amd_kernel_addressed(ptx2amd_kernel kernel, size_t index);

/* Kernels */

typedef struct ptx2amd_launch_config {
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_bytes; /* Dynamic shared memory. */
  uint32_t cooperative;  /* All blocks are resident together, and may synchronise. */
} ptx2amd_launch_config;

PTX2AMD_API const ptx2amd_kernel_info *ptx2amd_kernel_get_info(ptx2amd_kernel kernel);
/* How many such blocks one compute unit holds: 0 if the block cannot run. */
PTX2AMD_API ptx2amd_status ptx2amd_kernel_occupancy(ptx2amd_kernel kernel, uint32_t threads, uint32_t shared_bytes,
                                                    uint32_t *blocks);
/* `params` is the block that ptx2amd_kernel_info lays out. It is copied. */
PTX2AMD_API ptx2amd_status ptx2amd_launch(ptx2amd_stream stream, ptx2amd_kernel kernel,
                                          const ptx2amd_launch_config *config, const void *params, size_t bytes);
/* The same, from a pointer to each parameter. */
PTX2AMD_API ptx2amd_status ptx2amd_launch_args(ptx2amd_stream stream, ptx2amd_kernel kernel,
                                               const ptx2amd_launch_config *config, void *const *args);

/* Clusters. `cluster` is their size in blocks, or zeros for the size that the kernel requires. */

/* As ptx2amd_launch, which gives zeros. The grid is in blocks, and a multiple of the cluster. */
PTX2AMD_API ptx2amd_status ptx2amd_launch_clusters(ptx2amd_stream stream, ptx2amd_kernel kernel,
                                                   const ptx2amd_launch_config *config, const uint32_t cluster[3],
                                                   const void *params, size_t bytes);
/* How many such clusters the whole device holds. */
PTX2AMD_API ptx2amd_status ptx2amd_kernel_cluster_occupancy(ptx2amd_kernel kernel, uint32_t threads,
                                                            uint32_t shared_bytes, const uint32_t cluster[3],
                                                            uint32_t *clusters);

#endif
