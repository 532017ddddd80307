//! What is known about frameworks: names of files and functions. The reasoning is elsewhere.

use Cue::*;

use self::Purpose::*;
use crate::model::Phase::{self, *};
use crate::model::{Category, FrameText};

/// The folders under which packages are installed.
pub const INSTALLED: &[&str] = &["/site-packages/", "/dist-packages/"];
pub const INTERPRETER: &[&str] = &["/lib/python3", "/lib64/python3", "/Lib/", "/<frozen ", "/<string>"];
pub const GENERATED: &[&str] =
    &["/torchinductor_", "/torch_compile_cache/", "/<eval_with_key>", "/fx_generated_"];
pub const TENSOR_LIBRARIES: &[&str] = &[
    "-packages/torch/",
    "/pytorch/torch/",
    "-packages/torch_npu/",
    "-packages/triton/",
    "-packages/einops/",
];
/// The profiler cuts the folder on `sys.path` off every path. These names then show what was installed.
pub const PACKAGES: &str = "accelerate aiter apex bitsandbytes deepspeed diffusers einops fairscale \
    flash_attn flashinfer functorch huggingface_hub IPython ipykernel kornia liger_kernel lightning \
    lightning_fabric lightning_utilities megatron mmcv mmengine monai numpy pandas peft PIL pytorch_lightning \
    ray safetensors scipy sentence_transformers sgl_kernel sglang sklearn tensordict timm tokenizers torch \
    torch_geometric torch_npu torchao torchaudio torchmetrics torchrec torchtune torchvision tornado tqdm \
    traitlets transformer_engine transformers triton trl unsloth vllm wandb xformers";
/// And these what is Python's own.
pub const STANDARD_MODULES: &str = "_collections_abc.py _weakrefset.py abc.py asyncio collections concurrent \
    contextlib.py copy.py copyreg.py ctypes dataclasses.py enum.py functools.py genericpath.py importlib \
    inspect.py json logging multiprocessing os.py pathlib pathlib.py pickle.py posixpath.py queue.py random.py \
    re re.py runpy.py selectors.py threading.py traceback.py types.py typing.py unittest warnings.py weakref.py";
/// Code that starts a program or passes a call on, and says nothing about what it allocates.
pub const PLUMBING: &[&str] = &[
    "/debugpy/",
    "/pydev/",
    "/IPython/",
    "/ipykernel/",
    "/ipykernel_launcher.py",
    "/traitlets/",
    "/tornado/",
    "/_pytest/",
    "/pluggy/",
    "/torch/utils/_contextlib.py",
    "/torch/utils/_device.py",
    "/torch/_dynamo/eval_frame.py",
    "/torch/_ops.py",
];

/// What some code is known to allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Purpose {
    Weights,
    OptimizerSetup,
    LibraryWorkspace,
    Buckets,
    Collective,
    CacheCode,
    GradientBuffer,
    FlatBuffers,
    PartitionedGradients,
    FusedLossGradient,
    DataLoading,
    Recomputed,
    InGeneration,
}

impl Purpose {
    pub fn category(self) -> Category {
        self.meaning().0
    }

    /// Why a block has that category, in plain words.
    pub fn text(self) -> &'static str {
        self.meaning().1
    }

    fn meaning(self) -> (Category, &'static str) {
        match self {
            Self::Weights => {
                (Category::Parameters, "allocated by code that creates, loads, moves or shards weights")
            }
            Self::OptimizerSetup => {
                (Category::OptimizerState, "allocated while the optimizer was built or loaded, and kept")
            }
            Self::LibraryWorkspace => (Category::Workspace, "allocated inside cuBLAS, cuBLASLt or cuDNN"),
            Self::Buckets => {
                (Category::Communication, "allocated by a data-parallel wrapper for its buckets or replicas")
            }
            Self::Collective => {
                (Category::Communication, "allocated to gather parameters or reduce gradients across ranks")
            }
            Self::CacheCode => (Category::KvCache, "allocated by an attention cache"),
            Self::GradientBuffer | Self::PartitionedGradients => {
                (Category::Gradients, "allocated by a framework as a buffer for gradients")
            }
            Self::FlatBuffers => {
                (Category::Gradients, "allocated by Megatron as its flat buffer of gradients")
            }
            Self::FusedLossGradient => (
                Category::Gradients,
                "allocated by a fused loss, which computes gradients during forward, and kept",
            ),
            Self::DataLoading => (Category::Inputs, "allocated by code that loads or moves a batch"),
            Self::Recomputed => {
                (Category::Activations, "allocated by a forward that checkpointing ran again during backward")
            }
            Self::InGeneration => (Category::Activations, "allocated by the generation loop"),
        }
    }
}

/// What a frame says about the stack that it is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue {
    /// The program is in this phase. The innermost such frame wins.
    In(Phase),
    /// As `In`, if no other frame of the stack names a phase.
    Perhaps(Phase),
    /// What is allocated here has this purpose, unless a frame further in names a phase.
    Holds(Purpose),
    /// A forward further in is run again for backward.
    Recomputes,
    /// Says nothing, and keeps the more general rows below it from matching.
    Silent,
}

/// `(part of the path, functions, cue)`. The first row that matches a frame counts.
/// Functions are separated by spaces, and `*` stands for any text at either end. Paths are in lower case;
/// a part without a slash counts only in the names of the file and its folder, as a project may be named anything.
pub const PYTHON: &[(&str, &str, Cue)] = &[
    // PyTorch: data parallelism
    ("/torch/nn/parallel/distributed.py", "forward _run_ddp_forward", In(Forward)),
    ("/torch/nn/parallel/distributed.py", "__init__ _ddp_init_helper _pre_forward _sync_*", Holds(Buckets)),
    ("/torch/nn/parallel/_functions.py", "forward", Silent),
    ("/torch/nn/parallel/replicate.py", "*", Holds(Buckets)),
    ("/torch/nn/parallel/scatter_gather.py", "scatter*", Holds(DataLoading)),
    ("/torch/distributed/algorithms/ddp_comm_hooks/", "*", Holds(Collective)),
    // PyTorch: FSDP 2
    ("/_fsdp_collectives.py", "*", Holds(Collective)),
    ("/_fsdp_param.py", "*all_gather* *unsharded_param alloc_storage", Holds(Collective)),
    ("/_fsdp_param.py", "_init_sharded_param reset_sharded_param", Holds(Weights)),
    ("/_fsdp_init.py", "*", Holds(Weights)),
    ("/_fsdp_", "*backward*", In(Backward)),
    // PyTorch: FSDP 1
    ("flat_param.py", "shard _get_shard flatten_tensors*", Holds(Weights)),
    (
        "flat_param.py",
        "*unshard* *all_gather* *low_precision_shard init_flat_param_attributes",
        Holds(Collective),
    ),
    ("/fsdp/_runtime_utils.py", "_reduce_grad* _get_reduce_scatter_tensors", Holds(Collective)),
    ("/fsdp/_runtime_utils.py", "*_backward_hook *_final_callback", In(Backward)),
    ("/fsdp/_init_utils.py", "*", Holds(Weights)),
    ("/torch/distributed/_functional_collectives.py", "*", Holds(Collective)),
    // PyTorch: autograd, modules, optimizers, data
    ("/torch/utils/checkpoint.py", "recompute_fn unpack_hook", Recomputes),
    ("/torch/autograd/", "grad _engine_run_backward", In(Backward)),
    ("/torch/nn/modules/module.py", "_apply", Holds(Weights)),
    ("/torch/nn/modules/module.py", "_call_impl", In(Forward)),
    ("/torch/nn/modules/", "__init__ reset_parameters", Holds(Weights)),
    ("/torch/nn/parameter.py", "__deepcopy__ materialize", Holds(Weights)),
    ("/torch/nn/functional.py", "*_loss *cross_entropy* kl_div", In(Forward)),
    ("/torch/nn/utils/clip_grad.py", "*", In(Optimizer)),
    ("/torch/amp/grad_scaler.py", "step unscale_ update", In(Optimizer)),
    ("/torch/cuda/amp/grad_scaler.py", "step unscale_ update", In(Optimizer)),
    ("/torch/optim/lr_scheduler.py", "*", Silent),
    ("/torch/optim/swa_utils.py", "__init__", Holds(Weights)),
    ("/torch/optim/optimizer.py", "wrapper", In(Optimizer)),
    ("/torch/utils/data/", "*", Holds(DataLoading)),
    ("/torch/serialization.py", "load", Perhaps(Setup)),
    ("/torch/_functorch/_aot_autograd/runtime_wrappers.py", "runtime_wrapper", Perhaps(Forward)),
    ("/torch/_inductor/", "*", Perhaps(Forward)),
    // Hugging Face
    ("/transformers/trainer.py", "_prepare_input*", Holds(DataLoading)),
    ("/transformers/trainer.py", "prediction_step", In(Forward)),
    ("/transformers/trainer.py", "training_step", Silent),
    ("/transformers/generation/continuous_batching/cache", "*", Holds(CacheCode)),
    ("/transformers/generation/", "*", Holds(InGeneration)),
    ("/transformers/tokenization_utils_base.py", "to", Holds(DataLoading)),
    ("/transformers/core_model_loading.py", "*", Holds(Weights)),
    ("/accelerate/data_loader.py", "*", Holds(DataLoading)),
    ("/accelerate/utils/modeling.py", "set_module_tensor_to_device", Holds(Weights)),
    ("/peft/", "inject_adapter update_layer prepare_model_for_kbit_training", Holds(Weights)),
    ("/bitsandbytes/nn/modules.py", "_quantize cuda to", Holds(Weights)),
    ("/liger_kernel/ops/fused_linear_", "*_forward", Holds(FusedLossGradient)),
    ("/liger_kernel/chunked_loss/fused_linear_", "forward", Holds(FusedLossGradient)),
    ("/copy.py", "deepcopy", Holds(Weights)),
    ("", "from_pretrained", Holds(Weights)),
    // Lightning, which runs a whole step inside the optimizer's closure
    ("/lightning", "*batch_to_device move_data_to_device", Holds(DataLoading)),
    ("/pytorch_lightning/", "*batch_to_device move_data_to_device", Holds(DataLoading)),
    ("", "closure *_closure", In(User)),
    ("", "training_step validation_step test_step predict_step", Perhaps(Forward)),
    // DeepSpeed
    ("/deepspeed/runtime/zero/partition_parameters.py", "_partition_param", Holds(Weights)),
    ("/deepspeed/runtime/zero/partition_parameters.py", "wait", Holds(Collective)),
    ("/deepspeed/runtime/zero/", "*all_gather* *allgather* *reduce_scatter* *allreduce*", Holds(Collective)),
    ("/deepspeed/runtime/zero/", "*ipg_* *avg_scatter* setup_buckets reduce_gradients", Holds(Collective)),
    ("/deepspeed/runtime/zero/", "copy_grads_in_partition *get_flat_partition*", Holds(GradientBuffer)),
    (
        "/deepspeed/runtime/zero/",
        "flatten_dense_tensors_aligned _create_fp16_partitions* defragment",
        Holds(Weights),
    ),
    (
        "/deepspeed/runtime/zero/",
        "_create_fp32_partitions initialize_optimizer_states",
        Holds(OptimizerSetup),
    ),
    ("/deepspeed/runtime/zero/stage_1_and_2.py", "__init__", Holds(OptimizerSetup)),
    ("/deepspeed/runtime/zero/stage3.py", "_setup_for_real_optimizer", Holds(PartitionedGradients)),
    ("/deepspeed/runtime/bf16_optimizer.py", "_flatten_dense_tensors_aligned", Holds(Weights)),
    ("/deepspeed/runtime/engine.py", "*allreduce*", Holds(Collective)),
    ("/deepspeed/runtime/", "step _take_model_step", In(Optimizer)),
    // Megatron
    ("/param_and_grad_buffer.py", "__init__", Holds(FlatBuffers)),
    ("/megatron/core/tensor_parallel/mappings.py", "_gather_* _reduce_scatter_*", Holds(Collective)),
    ("/megatron/core/pipeline_parallel/p2p_communication.py", "*", Holds(Collective)),
    ("/megatron/core/utils.py", "get_tensor", Holds(Collective)),
    ("/megatron/core/optimizer/clip_grads.py", "*", In(Optimizer)),
    ("/megatron/", "forward_step", In(Forward)),
    ("/megatron/", "backward_step", In(Backward)),
    ("/megatron/", "zero_grad_buffer", In(ZeroGrad)),
    // Attention caches: transformers, vLLM, SGLang, Megatron and hand-written ones
    ("/cache_utils", "*", Holds(CacheCode)),
    ("/kv_cache", "*", Holds(CacheCode)),
    ("/kvcache", "*", Holds(CacheCode)),
    ("/mem_cache/memory_pool.py", "_create_buffers*", Holds(CacheCode)),
    ("/megatron/core/inference/", "allocate_memory_buffer", Holds(CacheCode)),
    (
        "",
        "*allocate_kv_cache* *init_kv_cache* *initialize_kv_cache_tensors setup_cache* allocate_inference_cache",
        Holds(CacheCode),
    ),
    ("/vllm/", "create_weights load_model", Holds(Weights)),
    ("/vllm/", "execute_model", Perhaps(Forward)),
    // Conventions that hand-written code follows too
    ("", "zero_grad", In(ZeroGrad)),
    ("", "backward", In(Backward)),
    ("", "forward compute_loss", In(Forward)),
    ("optim", "step update", In(Optimizer)),
    ("adam.py", "step update", In(Optimizer)),
    ("adamw.py", "step update", In(Optimizer)),
    ("optim", "__init__ load_state_dict init_state*", Holds(OptimizerSetup)),
    ("", "clip_grad* *gradient_clipping clip_gradients", In(Optimizer)),
    ("", "get_batch *collate* __getitem__ __next__", Holds(DataLoading)),
    ("dataset", "__init__ __iter__", Holds(DataLoading)),
    ("", "__init__ *init_weight* load_state_dict load_model build_model", Perhaps(Setup)),
];

/// `(part of the C++ name, cue)`.
pub const NATIVE: &[(&str, Cue)] = &[
    ("at::cuda::getNewWorkspace", Holds(LibraryWorkspace)),
    ("at::cuda::getNewCUDABlasLtWorkspace", Holds(LibraryWorkspace)),
    ("at::cuda::getCurrentCUDABlasHandle", Holds(LibraryWorkspace)),
    ("at::cuda::getCUDABlasLtWorkspace", Holds(LibraryWorkspace)),
    ("at::cuda::blas::", Holds(LibraryWorkspace)),
    ("::run_conv_plan", Holds(LibraryWorkspace)),
    ("::generate_and_filter_plans", Holds(LibraryWorkspace)),
    ("at::native::allocate_workspace", Holds(LibraryWorkspace)),
    ("c10d::Reducer::initialize_buckets", Holds(Buckets)),
    ("torch::autograd::Engine::", In(Backward)),
];

/// `(names, cue)` for the operators and ranges of a Chrome trace, with patterns as in [`PYTHON`].
pub const PROFILED: &[(&str, Cue)] = &[
    ("Optimizer.step#*", Perhaps(Optimizer)),
    ("Optimizer.zero_grad#*", In(ZeroGrad)),
    (
        "autograd::engine::evaluate_function* torch::autograd::AccumulateGrad *Backward *Backward0 *Backward1",
        In(Backward),
    ),
    (
        "aten::linear aten::conv* aten::embedding* aten::matmul aten::mm aten::addmm aten::bmm",
        Perhaps(Forward),
    ),
    ("aten::*", Perhaps(User)),
];

/// Operators whose second argument is a weight, and those whose first is.
pub const WEIGHT_ARGUMENTS: &[(&str, usize)] = &[
    ("aten::linear", 1),
    ("aten::conv1d", 1),
    ("aten::conv2d", 1),
    ("aten::conv3d", 1),
    ("aten::conv_transpose2d", 1),
    (EMBEDDING_OPERATOR, 0),
];
pub const EMBEDDING_OPERATOR: &str = "aten::embedding";
/// Parts of the names of operators that write keys and values into a server's cache.
pub const CACHE_WRITERS: &[&str] = &["reshape_and_cache", "concat_and_cache", "store_cache", "set_kv_buffer"];

/// Something that a stack passes through, whatever its phase and purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Ddp,
    /// The constructor that wraps a model in DDP.
    BuildsDdp,
    /// Code that shards weights or optimizer state over ranks.
    Sharding,
    /// A framework that keeps gradients in buffers of its own, which `zero_grad` cannot free.
    OwnGradientBuffers,
    /// A framework that calls `zero_grad` between forward and backward.
    LateZeroGrad,
    /// Code that reads tensors from a file.
    LoadsFile,
    /// Code that runs while a model is compiled, and not when the compiled model runs.
    Compiles,
    /// The destructor of what an autograd graph saved.
    FreesGraph,
    /// A forward under activation checkpointing.
    Checkpoints,
    /// The training loop of transformers.
    Trainer,
    /// vLLM's weights and cache, which it can unmap if they lie in a private pool.
    SleepsInPool,
    /// PyTorch for Ascend devices.
    Npu,
    CrossEntropy,
    Softmax,
    /// A call of a kernel that stores no attention scores, unless it falls back on plain products.
    FusedAttention,
    /// A loss that casts its logits to float32 first.
    UpcastingLoss,
    /// A layer with weights in 8 or 4 bits.
    Quantised,
    /// A C++ operator. With C++ names, a workspace would have shown as one.
    Operator,
    /// Any Python at all.
    Python,
    /// The innermost Python frame calls a convolution.
    Convolution,
}

/// As [`PYTHON`], but every row that matches counts, and one without a path matches C++ too.
pub const MARKS: &[(&str, &str, Mark)] = &[
    ("/torch/nn/parallel/distributed.py", "*", Mark::Ddp),
    ("/torch/nn/parallel/distributed.py", "__init__", Mark::BuildsDdp),
    ("/fsdp/", "*", Mark::Sharding),
    ("/deepspeed/runtime/zero/", "*", Mark::Sharding),
    ("zero_redundancy_optimizer", "*", Mark::Sharding),
    ("distrib_optimizer", "*", Mark::Sharding),
    ("/megatron/", "*", Mark::OwnGradientBuffers),
    ("/deepspeed/", "*", Mark::OwnGradientBuffers),
    ("/pytorch_lightning/", "*", Mark::LateZeroGrad),
    ("/lightning/pytorch/", "*", Mark::LateZeroGrad),
    ("/torch/serialization.py", "load", Mark::LoadsFile),
    ("/safetensors/torch.py", "load_file", Mark::LoadsFile),
    ("/transformers/trainer.py", "*", Mark::Trainer),
    ("/vllm/", "load_model initialize_from_config initialize_cache", Mark::SleepsInPool),
    ("/torch_npu/", "*", Mark::Npu),
    ("/torch/utils/checkpoint.py", "*", Mark::Checkpoints),
    ("/torch/_dynamo/convert_frame", "*", Mark::Compiles),
    ("/torch/_inductor/compile_fx", "*", Mark::Compiles),
    ("/torch/_inductor/runtime/benchmarking", "*", Mark::Compiles),
    ("/triton/testing", "*", Mark::Compiles),
    ("", "torch::autograd::deleteNode* torch::autograd::SavedVariable::reset_data*", Mark::FreesGraph),
    ("", "*cross_entropy* *log_softmax* *LogSoftmax* *nll_loss* *NllLoss*", Mark::CrossEntropy),
    ("", "*softmax*", Mark::Softmax),
    ("/softmax.py", "*", Mark::Softmax),
    (
        "",
        "*scaled_dot_product* *flash_attn* *flash_attention* *efficient_attention* sdpa_*",
        Mark::FusedAttention,
    ),
    ("/transformers/loss/loss_utils.py", "*", Mark::UpcastingLoss),
    ("/bitsandbytes/nn/modules.py", "*", Mark::Quantised),
];

pub const FORWARD_FUNCTION: &str = "forward";
/// `Sequential` and its like have a `forward`, but no code of their own.
pub const CONTAINER_FILE: &str = "container.py";
/// Where PyTorch's own layers are. Any other `forward` of PyTorch wraps a model, as DDP does.
pub const LAYER_FOLDER: &str = "/nn/modules/";
/// Their `forward` passes the call on to the model.
pub const WRAPPERS: &[&str] = &[
    "/accelerate/",
    "/deepspeed/runtime/",
    "/fairscale/",
    "/peft/peft_model.py",
    "/peft/tuners/tuners_utils.py",
    "fabric/wrappers.py",
];
/// Their modules stand in for one linear layer, however many they call.
pub const LINEAR_WRAPPERS: &[&str] = &["/peft/tuners/", "/bitsandbytes/", "/torchao/"];
/// Tells the compiler behind `torch.compile` in which folder the CUDA driver is.
pub const COMPILER_DRIVER_VARIABLE: &str = "TRITON_LIBCUDA_PATH";
pub const MODULE_CALL_FUNCTION: &str = "_call_impl";
pub const CONVOLUTION_FUNCTION: &str = "_conv_forward";
/// The optimizer's class follows.
pub const OPTIMIZER_ANNOTATION: &str = "Optimizer.step#";

/// In the order of how much state they may keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum OptimizerFamily {
    Sgd,
    Adagrad,
    Rmsprop,
    Adam,
}

impl OptimizerFamily {
    /// By the name of its class or file, such as `FusedAdam` or `adamw.py`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let known = [
            ("adam", Self::Adam),
            ("sgd", Self::Sgd),
            ("adagrad", Self::Adagrad),
            ("rmsprop", Self::Rmsprop),
        ];
        known.into_iter().find(|(part, _)| name.contains(part)).map(|(_, family)| family)
    }

    pub(super) fn of_frame(frame: FrameText) -> Option<Self> {
        (frame.name == "step" && frame.is_python()).then(|| Self::named(frame.file_name())).flatten()
    }
}
