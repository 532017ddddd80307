/* A stand-in for the CUDA runtime, the driver, cuBLAS and cuDNN, on which PyTorch's real CUDA code runs without a GPU.
 * Device memory is only addresses, and no kernel runs. It is preloaded, so its functions hide those of the libraries.
 * One that it lacks reaches the real library, which fails for want of a GPU and names itself in PyTorch's error.
 *
 * It needs none of CUDA's headers. A function declares its arguments up to the last one that it uses. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INTERNAL __attribute__((visibility("hidden")))
#define SUCCEEDS(name) int name(void) { return 0; }
#define CREATES(name) int name(void **handle) { *handle = new_handle(); return 0; }
#define DESTROYS(name) int name(void *handle) { free(handle); return 0; }

/* A real library that is given one of these finds it zeroed, and refuses it. */
static inline void *new_handle(void) { return calloc(1, 1024); }

/* The launcher describes the GPU in VRAMSCOPE_GPU_* variables. */
static inline long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? atol(text) : otherwise;
}

INTERNAL size_t total_bytes(void);
/* What a job may take, which in a dry run is more than the device has. */
INTERNAL size_t granted_bytes(void);
INTERNAL int current_device(void);
/* A kernel may have changed what was copied to the device. */
INTERNAL void forget_uploads(void);
