//! The tensor table: a row for each allocation, which says what its tensor is.
//!
//! A row is only a handle. Each column is stored or worked out on its own, when it is first read.

use std::ops::Range;

use indexmap::IndexSet;

use super::categories::{CUBLAS_WORKSPACE_BYTES, CUBLASLT_WORKSPACE_BYTES, Reason};
use super::evidence::LARGEST_SCALAR_BYTES;
use super::{Part, Precision, Role, Training, parts};
use crate::model::{AllocationId, Category, Id, Moment, Phase, StringId, TensorNote};
use crate::stacks::{Layer, Mark, ModuleFrame, Position};
use crate::timeline::Allocation;

/// More than one layer allocates.
const EARLIER_TENSORS: usize = 64;

/// A value of the table, with how it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known<T> {
    /// The file or one of the team's rules states it.
    Recorded(T),
    /// It follows from stacks, lifetimes and sizes, and may be wrong.
    Inferred(T),
    Unknown,
}

impl<T> Known<T> {
    pub fn value(self) -> Option<T> {
        match self {
            Self::Recorded(value) | Self::Inferred(value) => Some(value),
            Self::Unknown => None,
        }
    }

    fn inferred(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Self::Inferred)
    }
}

/// How a tensor's size depends on the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    WithBatch,
    Fixed,
}

impl Scaling {
    /// That of most tensors of a category. None where the category does not tell.
    pub fn usual(category: Category) -> Option<Self> {
        use Category::*;
        match category {
            Inputs | Activations | BackwardTemporaries | KvCache => Some(Self::WithBatch),
            Parameters | Gradients | OptimizerState | OptimizerTemporaries | Communication => {
                Some(Self::Fixed)
            }
            Workspace | Other => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    pub training: Training<'a>,
    pub id: AllocationId,
    pub life: &'a Allocation,
}

impl<'a> Training<'a> {
    pub fn tensor(self, id: AllocationId) -> Tensor<'a> {
        Tensor { training: self, id, life: &self.trace.timeline[id] }
    }

    pub fn find_tensor(self, id: AllocationId) -> Option<Tensor<'a>> {
        (id.index() < self.trace.timeline.allocations.len()).then(|| self.tensor(id))
    }

    /// Those that the events between two moments allocate.
    pub fn tensors_born(
        self,
        moments: &Range<Moment>,
    ) -> impl DoubleEndedIterator<Item = Tensor<'a>> + use<'a> {
        self.trace.timeline.born_between(moments.start, moments.end).map(move |id| self.tensor(id))
    }
}

impl Training<'_> {
    /// An input that stays is a dataset if it is larger than any activation and steps make batches of their own.
    /// If neither is so, it is the one batch of a benchmark.
    fn scaling_of_resident(self, bytes: u64) -> Option<Scaling> {
        let [largest_batch, largest_activation] = *self.description.largest_in_step.get_or_init(|| {
            let step = self.steps().last().map_or(Moment::START..Moment::START, |step| step.start..step.end);
            let largest = |category| {
                self.tensors_born(&step)
                    .filter(|tensor| tensor.is(category))
                    .map(|tensor| tensor.life.size_bytes)
                    .max()
            };
            [Category::Inputs, Category::Activations].map(|category| largest(category).unwrap_or(0))
        });
        match (largest_batch > LARGEST_SCALAR_BYTES, bytes > largest_activation) {
            (true, true) => Some(Scaling::Fixed),
            (false, false) => Some(Scaling::WithBatch),
            _ => None,
        }
    }
}

impl<'a> Tensor<'a> {
    pub fn category(self) -> Known<Category> {
        match self.training[self.id].reason {
            Reason::Stated(category) | Reason::Rule(category) => Known::Recorded(category),
            Reason::Unknown => Known::Unknown,
            reason => Known::Inferred(reason.category()),
        }
    }

    pub fn is(self, category: Category) -> bool {
        self.training.category(self.id) == category
    }

    /// Whether it is an activation that backward frees.
    pub fn is_saved_for_backward(self) -> bool {
        self.is(Category::Activations) && self.training.phase_at(self.life.released) == Some(Phase::Backward)
    }

    /// For an activation: whether it outlasts its forward, or is there when an OOM ends that.
    pub fn is_kept_for_backward(self) -> bool {
        let passes = self.training.passes();
        let pass = passes.get(passes.partition_point(|pass| pass.end() < self.life.born)).or(passes.last());
        let oom = self.training.fatal_oom().unwrap_or(Moment::NEVER);
        pass.is_some_and(|pass| self.life.died > pass.forward.end.min(oom))
    }

    /// What it is to its module, such as `output, 8×256×50257, float32`. None where the recorder noted nothing.
    pub fn description(self) -> Option<String> {
        let output = self.is_module_output().then_some("output");
        let what = match (self.noted(|note| note.name), self.noted(|note| note.op)) {
            (Some(name), Some(op)) if self.note().category.is_none() => Some(format!("{name} of {op}")),
            (name, op) => name.or(output).or(op).map(str::to_owned),
        };
        let shape = self.noted(|note| note.shape).map(|shape| shape.replace('x', "×"));
        let parts: Vec<_> = [what.as_deref(), shape.as_deref(), self.noted(|note| note.dtype)]
            .into_iter()
            .flatten()
            .collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// The last result that a module without inner modules makes in its call.
    fn is_module_output(self) -> bool {
        let tree = self.training.module_tree();
        let module = tree.owner(self.id);
        let later =
            (self.id.index() + 1..).map_while(|index| self.training.find_tensor(AllocationId::new(index)));
        let noted = later.take(EARLIER_TENSORS).filter(|later| later.module_key().is_some());
        let mut rest_of_call =
            noted.take_while(|later| tree.owner(later.id) == module && later.is(Category::Activations));
        self.is(Category::Activations)
            && self.module_key().is_some()
            && tree[module].children.is_empty()
            && tree[module].name() != self.noted(|note| note.model).unwrap_or_default()
            && rest_of_call.all(|later| later.noted(|note| note.name).is_some())
    }

    pub fn role(self) -> Known<Role> {
        Known::inferred(self.training.role(self.id))
    }

    pub fn part(self) -> Option<Part> {
        self.training.description.parts.get_or_init(|| parts::find(self.training))[self.id.index()]
    }

    /// Whether the code asked for float32, where the recorder saw the call that made it.
    pub fn is_upcast(self) -> Option<bool> {
        self.note().phase.map(|_| self.note().is_upcast)
    }

    /// The tensors that were allocated shortly before it, the latest first. An operator's inputs are mostly among them.
    pub fn earlier(self) -> impl Iterator<Item = Self> + Clone {
        (0..self.id.index())
            .rev()
            .take(EARLIER_TENSORS)
            .map(move |index| self.training.tensor(AllocationId::new(index)))
    }

    pub fn has(self, mark: Mark) -> bool {
        self.training.code.has(self.life.stack, mark)
    }

    pub fn scaling(self) -> Known<Scaling> {
        Known::inferred(match self.training.category(self.id) {
            _ if self.role() == Known::Inferred(Role::Staging) => None,
            _ if self.role() != Known::Unknown => Some(Scaling::Fixed),
            // cuBLAS's workspace has one size, while cuDNN takes one to suit each convolution.
            Category::Workspace if self.life.survives() || self.is_cublas_sized() => Some(Scaling::Fixed),
            Category::Workspace => Some(Scaling::WithBatch),
            // Tensor and pipeline parallelism send activations, and the others weights and their gradients.
            Category::Communication
                if !self.training.code.uses(Mark::Sharding) && !self.training.code.uses(Mark::Ddp) =>
            {
                None
            }
            Category::Inputs if self.is_resident() => self.training.scaling_of_resident(self.life.size_bytes),
            // A cache that is made once is a server's pool of a chosen size, or is made to suit the batch.
            Category::KvCache if self.is_made_before_forward() && self.life.survives() => None,
            category => Scaling::usual(category),
        })
    }

    /// The size of each of its values: 4 for float32, and 2 for either 16-bit type.
    pub fn element_bytes(self) -> Known<u64> {
        if let Some(bytes) = self.noted(|note| note.dtype).and_then(bytes_of_dtype) {
            return Known::Recorded(bytes);
        }
        Known::inferred(match self.training.category(self.id) {
            Category::Parameters | Category::Gradients => {
                Some(self.training.precision().weight_element_bytes())
            }
            _ if self.role().value() == Some(Role::AutocastCopy) => {
                Some(Precision::Half.weight_element_bytes())
            }
            _ => None,
        })
    }

    /// As the recorder saw it.
    pub fn stated_as_trained(self) -> Option<bool> {
        self.note().is_trained
    }

    /// Whether an optimizer updates it. Unknown for a weight where the trace shows no training.
    pub fn is_trained(self) -> Known<bool> {
        if let Some(is_trained) = self.stated_as_trained() {
            return Known::Recorded(is_trained);
        }
        let trained = &self.training.weights().trained;
        let is_unknown = trained.is_empty() && self.is(Category::Parameters);
        Known::inferred((!is_unknown).then(|| trained.binary_search(&self.id).is_ok()))
    }

    /// One of the texts that only the recorder knows, such as `|note| note.shape`.
    pub fn noted(self, field: fn(&TensorNote) -> StringId) -> Option<&'a str> {
        Some(&*self.training.trace.snapshot.stacks.strings[field(self.note())])
            .filter(|text| !text.is_empty())
    }

    /// The program's own words on it, from `user_metadata` and `annotate` entries.
    pub fn metadata(self) -> Option<String> {
        let snapshot = self.training.trace.snapshot;
        let ids = self.training.trace.details_of(self.id).map(|id| snapshot.details[id].user_metadata);
        let distinct: IndexSet<_> = ids.filter(|&id| id != StringId::default()).collect();
        let texts: Vec<_> = distinct.into_iter().map(|id| &*snapshot.stacks.strings[id]).collect();
        (!texts.is_empty()).then(|| texts.join("; "))
    }

    fn is_made_before_forward(self) -> bool {
        self.training.passes().first().is_none_or(|first| self.life.born <= first.forward.start)
    }

    /// Whether it is there for the first pass and the last.
    fn is_resident(self) -> bool {
        matches!(self.training.passes(), [first, .., last]
            if self.life.born <= first.forward.start && self.life.died > last.forward.end)
    }

    fn is_cublas_sized(self) -> bool {
        self.life.size_bytes == CUBLASLT_WORKSPACE_BYTES
            || CUBLAS_WORKSPACE_BYTES.contains(&self.life.size_bytes)
    }

    pub(super) fn note(self) -> &'a TensorNote {
        self.training.trace.snapshot.note(self.life.details)
    }

    /// The modules that it was allocated in, the outermost first.
    pub fn modules(self) -> Known<&'a [ModuleFrame]> {
        Known::inferred(Some(&self.position().modules[..]).filter(|modules| !modules.is_empty()))
    }

    pub fn layer(self) -> Known<Layer> {
        Known::inferred(self.training.code.layer(&self.training.trace.snapshot.stacks, self.life.stack))
    }

    pub(super) fn position(self) -> &'a Position {
        self.training.code.position(&self.training.trace.snapshot.stacks, self.life.stack)
    }
}

/// PyTorch names a type by its bits, as in `bfloat16` and `float8_e4m3fn`. None for less than a byte.
fn bytes_of_dtype(dtype: &str) -> Option<u64> {
    let bits = dtype.split(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty());
    let bits = if dtype == "bool" { u8::BITS.into() } else { bits?.parse::<u64>().ok()? };
    Some(bits / u64::from(u8::BITS)).filter(|&bytes| bytes > 0)
}
