/* Memory, and the few values that can be read back from it. Everything else reads as zero. */
#include "driver.h"
#include <pthread.h>
#include <search.h>
#include <sys/mman.h>

#define GRANULE ((size_t)2 << 20)
#define PAGE ((size_t)4096)
#define MOST_DEVICES 64
/* Far from the host's own addresses, and with room for a job that does not fit. */
#define FIRST_ADDRESS 0x100000000000
#define UPLOADS_KEPT 16
#define LARGEST_UPLOAD_KEPT (64 << 10)
#define OUT_OF_MEMORY 2
#define LOCKED for (int once = !pthread_mutex_lock(&lock); once; once = pthread_mutex_unlock(&lock))

enum Direction { HOST_TO_HOST, TO_DEVICE, TO_HOST };

struct Range { size_t address, size; int device; const char *values; };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t used[MOST_DEVICES], next_address = FIRST_ADDRESS;
/* Search trees of ranges: device memory, pinned memory, and the values that Python has worked out. */
static void *segments, *pinned, *known;
/* DDP sends its buckets' indices through the device and reads them back, with no kernel in between. */
static struct Range uploads[UPLOADS_KEPT];
static int upload_count;
/* How often anything was read back. Python looks at it around each operator. */
long vramscope_reads;

/* Ranges that overlap count as equal. */
static int compare(const void *one, const void *other) {
    const struct Range *a = one, *b = other;
    return a->address + a->size <= b->address ? -1 : b->address + b->size <= a->address;
}

static struct Range *find(void **tree, size_t address) {
    struct Range **node = tfind(&(struct Range){address, 1}, tree, compare);
    return node ? *node : NULL;
}

static struct Range take(void **tree, size_t address) {
    struct Range *found = find(tree, address), range = found ? *found : (struct Range){0};
    if (found) tdelete(found, tree, compare), free(found);
    return range;
}

static void put(void **tree, struct Range range) {
    struct Range **overlapping;
    while ((overlapping = tfind(&range, tree, compare))) take(tree, (*overlapping)->address);
    tsearch(memcpy(malloc(sizeof range), &range, sizeof range), tree, compare);
}

static size_t reserve(size_t size) {
    return __atomic_fetch_add(&next_address, (size + GRANULE - 1) / GRANULE * GRANULE, __ATOMIC_RELAXED);
}

int cudaMalloc(size_t *address, size_t size) {
    int device = current_device() % MOST_DEVICES, is_granted = 0;
    LOCKED if ((is_granted = used[device] + size <= granted_bytes())) {
        used[device] += size;
        put(&segments, (struct Range){*address = reserve(size ?: 1), size ?: 1, device});
    }
    return is_granted ? 0 : OUT_OF_MEMORY;
}

int cudaFree(size_t address) {
    LOCKED {
        struct Range segment = take(&segments, address);
        used[segment.device] -= segment.size;
    }
    return 0;
}

int cudaMemGetInfo(size_t *free, size_t *total) {
    size_t taken = used[current_device() % MOST_DEVICES] + setting("VRAMSCOPE_GPU_CONTEXT_BYTES", 0);
    *total = total_bytes();
    *free = taken < *total ? *total - taken : 0;
    return 0;
}

/* Expandable segments. A handle is an address of its own. */
int cuMemCreate(size_t *handle, size_t size) { return cudaMalloc(handle, size); }
int cuMemRelease(size_t handle) { return cudaFree(handle); }
int cuMemAddressReserve(size_t *address, size_t size) { *address = reserve(size); return 0; }
int cuMemGetAllocationGranularity(size_t *size) { *size = GRANULE; return 0; }
SUCCEEDS(cuMemMap) SUCCEEDS(cuMemUnmap) SUCCEEDS(cuMemSetAccess) SUCCEEDS(cuMemAddressFree)

/* Pinned memory is ordinary memory, which takes no room until it is written. */
int cudaHostRegister(void *address, size_t size) { LOCKED put(&pinned, (struct Range){(size_t)address, size ?: 1}); return 0; }
int cudaHostUnregister(void *address) { LOCKED take(&pinned, (size_t)address); return 0; }
int cudaHostAlloc(void **address, size_t size) { return posix_memalign(address, PAGE, size ?: 1) ? OUT_OF_MEMORY : cudaHostRegister(*address, size); }
int cudaMallocHost(void **address, size_t size) { return cudaHostAlloc(address, size); }
int cudaFreeHost(void *address) { cudaHostUnregister(address); free(address); return 0; }
int cudaHostGetDevicePointer(void **on_device, void *on_host) { *on_device = on_host; return 0; }
int cuPointerGetAttribute(size_t *value, int attribute, size_t address) { *value = address; return 0; }

int cudaPointerGetAttributes(struct { int kind, device; } *attributes, size_t address) {
    LOCKED {
        struct Range *segment = find(&segments, address);
        attributes->kind = segment ? 2 : find(&pinned, address) != NULL;
        attributes->device = segment ? segment->device : 0;
    }
    return 0;
}

/* Python keeps `values` alive and up to date until it calls this again without any. */
void vramscope_know(size_t address, size_t size, const char *values) {
    LOCKED if (values) put(&known, (struct Range){address, size, 0, values}); else take(&known, address);
}

void forget_uploads(void) {
    if (upload_count) LOCKED while (upload_count) free((void *)uploads[--upload_count].values);
}

/* Whole pages are given back, so that a checkpoint or an offloaded state of zeros takes no memory. */
static void zero(char *start, size_t size) {
    size_t head = -(size_t)start % PAGE, pages = size > GRANULE ? (size - head) / PAGE * PAGE : 0;
    if (!pages || madvise(start + head, pages, MADV_DONTNEED)) head = pages = 0;
    memset(start, 0, head);
    memset(start + head + pages, 0, size - head - pages);
}

static const char *values_at(size_t address, size_t size) {
    struct Range wanted = {address, size}, *range = find(&known, address);
    for (int index = upload_count; !range && index--;)
        if (!compare(&wanted, &uploads[index])) range = &uploads[index];
    int is_inside = range && range->address <= address && address + size <= range->address + range->size;
    return is_inside ? range->values + (address - range->address) : NULL;
}

int cudaMemcpy(char *to, const char *from, size_t size, enum Direction direction) {
    if (direction == HOST_TO_HOST) memmove(to, from, size);
    if (upload_count == UPLOADS_KEPT) forget_uploads();
    if (direction != HOST_TO_HOST && size) LOCKED {
        const char *values = direction == TO_DEVICE ? from : values_at((size_t)from, size);
        if (direction == TO_HOST) {
            vramscope_reads++;
            if (values) memcpy(to, values, size); else zero(to, size);
        } else if (values && size <= LARGEST_UPLOAD_KEPT && upload_count < UPLOADS_KEPT) {
            uploads[upload_count++] = (struct Range){(size_t)to, size, 0, memcpy(malloc(size), values, size)};
        }
    }
    return 0;
}

int cudaMemcpyAsync(char *to, const char *from, size_t size, enum Direction direction) { return cudaMemcpy(to, from, size, direction); }
int cudaMemset(void) { forget_uploads(); return 0; }
int cudaMemsetAsync(void) { return cudaMemset(); }
SUCCEEDS(cudaMemcpyPeerAsync) SUCCEEDS(cudaMemcpyToSymbol) SUCCEEDS(cudaMemcpy2DAsync)
