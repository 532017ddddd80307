/* cuDNN. It has one engine for every operation, whose workspace is assumed as docs/dry-run.md says. */
#include "driver.h"

#define MOST_DIMENSIONS 8
/* Attention's backward is the only graph with as many tensors: queries, keys, values, the output, and their gradients. */
#define TENSORS_OF_ATTENTION_BACKWARD 8
#define WIDEST_HEAD 256

/* The numbers are those of cuDNN's enums. */
enum Kind { ENGINE_HEURISTIC = 4, EXECUTION_PLAN = 5, OPERATION_GRAPH = 15, TENSOR = 17 };
enum Attribute {
    FILTER_STRIDES = 103, HEURISTIC_RESULTS = 202, ENGINE = 300, ENGINE_WORKSPACE = 303, ENGINE_SHARED_BYTES = 304, PLAN_WORKSPACE = 402,
    FORWARD_FILTER = 703, BACKWARD_DATA_FILTER = 709, FILTER_GRADIENT = 715, ENGINE_COUNT = 802,
    DATA_TYPE = 901, DIMENSIONS = 902, STRIDES = 903, IS_VIRTUAL = 907, ENGINE_INDEX = 1301
};
enum Cell { LSTM = 2, GRU = 3 };

struct Descriptor {
    enum Kind kind;
    int type, rank, is_virtual;
    int64_t sizes[MOST_DIMENSIONS], strides[MOST_DIMENSIONS], workspace_bytes;
};

/* What was described since this thread's last graph, and the workspace that follows for that graph. */
static __thread struct { int64_t bytes, head_elements, count; int is_convolution, is_strided, is_pointwise, is_channels_first, is_depthwise; } graph;
static __thread int64_t workspace_bytes;

static size_t bytes_of(int type) { return type == 1 || type == 10 ? 8 : type == 0 || type == 4 ? 4 : type == 2 || type == 9 ? 2 : 1; }

static int64_t elements_of(const struct Descriptor *tensor) {
    int64_t elements = 1;
    for (int axis = 0; axis < tensor->rank; axis++) elements *= tensor->sizes[axis];
    return elements;
}

int cudnnBackendCreateDescriptor(enum Kind kind, struct Descriptor **descriptor) {
    (*descriptor = new_handle())->kind = kind;
    return 0;
}

int cudnnBackendSetAttribute(struct Descriptor *descriptor, enum Attribute name, int type, int64_t count, const void *values) {
    const int64_t *numbers = values;
    if (name == DATA_TYPE) descriptor->type = *(const int *)values;
    if (name == IS_VIRTUAL) descriptor->is_virtual = *(const char *)values;
    if ((name == DIMENSIONS || name == STRIDES) && count <= MOST_DIMENSIONS)
        memcpy(name == STRIDES ? descriptor->strides : descriptor->sizes, values, (descriptor->rank = count) * sizeof *numbers);
    for (int axis = 0; name == FILTER_STRIDES && axis < count; axis++) graph.is_strided |= numbers[axis] > 1;
    if (name == FORWARD_FILTER || name == BACKWARD_DATA_FILTER || name == FILTER_GRADIENT) {
        const struct Descriptor *filter = *(struct Descriptor *const *)values;
        graph.is_convolution = 1;
        graph.is_pointwise = elements_of(filter) == filter->sizes[0] * filter->sizes[1];
        graph.is_depthwise = filter->sizes[1] == 1;
    }
    return 0;
}

static int64_t assumed_workspace(void) {
    if (!graph.is_convolution) return graph.count >= TENSORS_OF_ATTENTION_BACKWARD ? graph.head_elements * sizeof(float) : 0;
    int is_product = graph.is_pointwise && !graph.is_strided;
    return graph.is_channels_first && !is_product && !graph.is_depthwise ? graph.bytes : 0;
}

int cudnnBackendFinalize(struct Descriptor *descriptor) {
    if (descriptor->kind == TENSOR && !descriptor->is_virtual && descriptor->rank > 1) {
        int64_t elements = elements_of(descriptor), width = descriptor->sizes[descriptor->rank - 1];
        graph.bytes += elements * bytes_of(descriptor->type);
        graph.is_channels_first |= descriptor->sizes[1] > 1 && descriptor->strides[1] > 1;
        graph.count += width > 1;
        if (width <= WIDEST_HEAD && elements > graph.head_elements) graph.head_elements = elements;
    }
    if (descriptor->kind == OPERATION_GRAPH) {
        workspace_bytes = assumed_workspace();
        memset(&graph, 0, sizeof graph);
    }
    descriptor->workspace_bytes = workspace_bytes;
    return 0;
}

/* Every list that is not asked for by name here is empty: an engine's knobs, and its notes. */
int cudnnBackendGetAttribute(struct Descriptor *descriptor, enum Attribute name, int type, int64_t wanted, int64_t *count, int64_t *values) {
    int is_number = name == PLAN_WORKSPACE || name == ENGINE_WORKSPACE || name == ENGINE_COUNT || name == ENGINE_INDEX;
    if (count) *count = is_number || name == HEURISTIC_RESULTS || name == ENGINE;
    if (name == ENGINE_SHARED_BYTES && values) *(int32_t *)values = 0;
    if (is_number && values)
        *values = name == PLAN_WORKSPACE ? descriptor->workspace_bytes : name == ENGINE_WORKSPACE ? workspace_bytes : name == ENGINE_COUNT;
    return 0;
}

DESTROYS(cudnnBackendDestroyDescriptor) SUCCEEDS(cudnnBackendExecute)

/* Recurrent layers. PyTorch asks where each matrix lies in the one buffer of weights. */

struct Recurrent { int gates, biases, directions, type, inputs, hidden, outputs, layers; };
struct Sequences { int length, batch; };

int cudnnSetRNNDescriptor_v8(struct Recurrent *rnn, int algorithm, enum Cell cell, int biases, int is_bidirectional, int input_mode,
                             int type, int precision, int math, int inputs, int hidden, int projected, int layers) {
    int gates = cell == LSTM ? 4 : cell == GRU ? 3 : 1;
    *rnn = (struct Recurrent){gates, biases != 0, 1 + is_bidirectional, type, inputs, hidden, projected ?: hidden, layers};
    return 0;
}

int cudnnSetRNNDataDescriptor(struct Sequences *data, int type, int layout, int length, int batch) {
    *data = (struct Sequences){length, batch};
    return 0;
}

/* A layer has a matrix for each gate's input, one for each gate's state, and perhaps a projection. */
static size_t matrix_elements(const struct Recurrent *rnn, int layer, int matrix) {
    size_t inputs = layer < rnn->directions ? rnn->inputs : rnn->outputs * rnn->directions;
    if (matrix >= 2 * rnn->gates) return rnn->outputs < rnn->hidden ? (size_t)rnn->outputs * rnn->hidden : 0;
    return rnn->hidden * (matrix < rnn->gates ? inputs : (size_t)rnn->outputs);
}

static size_t matrix_offset(const struct Recurrent *rnn, int layer, int matrix) {
    size_t elements = 0, count = 2 * rnn->gates + 1;
    for (size_t index = 0; index < layer * count + matrix; index++) elements += matrix_elements(rnn, index / count, index % count);
    return elements * bytes_of(rnn->type);
}

/* The biases follow all matrices. */
static size_t bias_offset(const struct Recurrent *rnn, int layer, int matrix) {
    size_t earlier = rnn->biases * (2 * rnn->gates * layer + matrix);
    return matrix_offset(rnn, rnn->layers * rnn->directions, 0) + earlier * rnn->hidden * bytes_of(rnn->type);
}

int cudnnGetRNNWeightSpaceSize(void *handle, const struct Recurrent *rnn, size_t *size) {
    *size = bias_offset(rnn, rnn->layers * rnn->directions, 0);
    return 0;
}

int cudnnGetRNNWeightParams(void *handle, const struct Recurrent *rnn, int layer, size_t size, char *weights, int matrix,
                            struct Descriptor *of_matrix, void **matrix_at, struct Descriptor *of_bias, void **bias_at) {
    if (of_matrix) *of_matrix = (struct Descriptor){.type = rnn->type, .rank = 3, .sizes = {1, matrix_elements(rnn, layer, matrix), 1}};
    if (of_bias) *of_bias = (struct Descriptor){.type = rnn->type, .rank = 3, .sizes = {1, rnn->hidden, 1}};
    if (matrix_at) *matrix_at = weights + matrix_offset(rnn, layer, matrix);
    if (bias_at) *bias_at = weights + bias_offset(rnn, layer, matrix);
    return 0;
}

int cudnnGetTensorNdDescriptor(const struct Descriptor *tensor, int wanted, int *type, int *rank, int *sizes, int *strides) {
    *type = tensor->type;
    *rank = tensor->rank;
    for (int axis = 0; axis < tensor->rank && axis < wanted; axis++) sizes[axis] = tensor->sizes[axis], strides[axis] = 1;
    return 0;
}

int cudnnGetRNNTempSpaceSizes(void *handle, const struct Recurrent *rnn, int is_training, const struct Sequences *data,
                              size_t *workspace, size_t *reserve) {
    size_t states = (size_t)data->length * data->batch * rnn->hidden * rnn->directions * bytes_of(rnn->type);
    *workspace = states * rnn->gates * rnn->layers;
    if (reserve) *reserve = is_training ? states * ((rnn->gates + 2) * rnn->layers - 1) : 0;
    return 0;
}

int cudnnDropoutGetStatesSize(void *handle, size_t *size) { *size = 1 << 20; return 0; }

/* Batch norm needs next to nothing. */
typedef void *Any;
int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(Any a, int b, int c, Any d, Any e, Any f, Any g, Any h, size_t *size) { return *size = 0; }
int cudnnGetBatchNormalizationBackwardExWorkspaceSize(Any a, int b, int c, Any d, Any e, Any f, Any g, Any h, Any i, Any j, size_t *size) { return *size = 0; }
int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(Any a, int b, int c, Any d, Any e, size_t *size) { return *size = 0; }

#define DESCRIPTOR(name) CREATES(cudnnCreate##name##Descriptor) DESTROYS(cudnnDestroy##name##Descriptor)
DESCRIPTOR(Tensor) DESCRIPTOR(Filter) DESCRIPTOR(Convolution) DESCRIPTOR(Activation) DESCRIPTOR(Dropout) DESCRIPTOR(RNN)
DESCRIPTOR(RNNData) DESCRIPTOR(SpatialTransformer) CREATES(cudnnCreate) DESTROYS(cudnnDestroy)

int cudnnGetStream(void *handle, void **stream) { *stream = NULL; return 0; }

SUCCEEDS(cudnnSetStream) SUCCEEDS(cudnnSetTensorNdDescriptor) SUCCEEDS(cudnnSetFilterNdDescriptor)
SUCCEEDS(cudnnSetActivationDescriptor) SUCCEEDS(cudnnSetDropoutDescriptor) SUCCEEDS(cudnnRestoreDropoutDescriptor)
SUCCEEDS(cudnnBatchNormalizationForwardTrainingEx) SUCCEEDS(cudnnBatchNormalizationForwardInference)
SUCCEEDS(cudnnBatchNormalizationBackwardEx) SUCCEEDS(cudnnRNNForward) SUCCEEDS(cudnnRNNBackwardData_v8)
SUCCEEDS(cudnnRNNBackwardWeights_v8) SUCCEEDS(cudnnSetSpatialTransformerNdDescriptor)
SUCCEEDS(cudnnSpatialTfGridGeneratorForward) SUCCEEDS(cudnnSpatialTfGridGeneratorBackward)
SUCCEEDS(cudnnSpatialTfSamplerForward) SUCCEEDS(cudnnSpatialTfSamplerBackward)
