/* The management library, which PyTorch's allocator opens by name. It is built on its own. */
#include "driver.h"

#define UNSUPPORTED(name) int name(void) { return 3; }

int nvmlSystemGetCudaDriverVersion_v2(int *version) { *version = 13020; return 0; }
int nvmlDeviceGetComputeRunningProcesses(void *device, unsigned *count) { *count = 0; return 0; }
SUCCEEDS(nvmlInit_v2) SUCCEEDS(nvmlDeviceGetHandleByPciBusId_v2)
UNSUPPORTED(nvmlDeviceGetGpuFabricInfoV) UNSUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType)
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
