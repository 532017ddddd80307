/* cuBLAS. PyTorch allocates its workspaces itself, so nothing here has a size. */
#include "driver.h"

#define OF_EACH_TYPE(name) SUCCEEDS(cublasS##name) SUCCEEDS(cublasD##name) SUCCEEDS(cublasC##name) SUCCEEDS(cublasZ##name)

CREATES(cublasCreate_v2) DESTROYS(cublasDestroy_v2) CREATES(cublasLtCreate) DESTROYS(cublasLtDestroy)

OF_EACH_TYPE(gemm_v2) OF_EACH_TYPE(gemv_v2) OF_EACH_TYPE(gemmStridedBatched) OF_EACH_TYPE(trsm_v2)
OF_EACH_TYPE(trsmBatched) OF_EACH_TYPE(gelsBatched) OF_EACH_TYPE(geqrfBatched) OF_EACH_TYPE(getrfBatched)
OF_EACH_TYPE(getrsBatched)
SUCCEEDS(cublasSdot_v2) SUCCEEDS(cublasDdot_v2) SUCCEEDS(cublasCdotc_v2) SUCCEEDS(cublasCdotu_v2)
SUCCEEDS(cublasZdotc_v2) SUCCEEDS(cublasZdotu_v2) SUCCEEDS(cublasDotEx) SUCCEEDS(cublasSgemmEx) SUCCEEDS(cublasGemmEx)
SUCCEEDS(cublasGemmStridedBatchedEx) SUCCEEDS(cublasGetMathMode) SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasGetPointerMode_v2) SUCCEEDS(cublasSetPointerMode_v2) SUCCEEDS(cublasSetSmCountTarget)
SUCCEEDS(cublasSetStream_v2) SUCCEEDS(cublasSetWorkspace_v2)

SUCCEEDS(cublasLtMatmul) SUCCEEDS(cublasLtMatmulAlgoCheck) SUCCEEDS(cublasLtMatmulAlgoInit)
SUCCEEDS(cublasLtMatmulAlgoConfigGetAttribute) SUCCEEDS(cublasLtMatmulAlgoConfigSetAttribute)
SUCCEEDS(cublasLtMatmulDescCreate) SUCCEEDS(cublasLtMatmulDescDestroy) SUCCEEDS(cublasLtMatmulDescSetAttribute)
SUCCEEDS(cublasLtMatmulPreferenceCreate) SUCCEEDS(cublasLtMatmulPreferenceDestroy)
SUCCEEDS(cublasLtMatmulPreferenceSetAttribute) SUCCEEDS(cublasLtMatrixLayoutCreate)
SUCCEEDS(cublasLtMatrixLayoutDestroy) SUCCEEDS(cublasLtMatrixLayoutSetAttribute)

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, void *preference,
                                   int wanted, void *results, int *found) {
    *found = 1;
    return 0;
}
