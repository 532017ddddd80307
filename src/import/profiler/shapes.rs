//! The tensors that the profiler lists as an operator's arguments, and the result that follows from them.

use crate::import::tree::Tree;
use crate::model::TensorNote;

/// PyTorch's number for each type, the profiler's name for it, ours, and the size of a value.
const DTYPES: [(u8, &str, &str, u64); 10] = [
    (0, "unsigned char", "uint8", 1),
    (1, "signed char", "int8", 1),
    (3, "int", "int32", 4),
    (4, "long int", "int64", 8),
    (5, "c10::Half", "float16", 2),
    (6, "float", "float32", 4),
    (7, "double", "float64", 8),
    (11, "bool", "bool", 1),
    (15, "c10::BFloat16", "bfloat16", 2),
    (24, "c10::Float8_e4m3fn", "float8_e4m3fn", 1),
];
/// Those whose result has the shape and type of their first argument, where it has that size.
const POINTWISE: [&str; 14] = [
    "add",
    "sub",
    "mul",
    "div",
    "pow",
    "neg",
    "rsqrt",
    "tanh",
    "sigmoid",
    "gelu",
    "silu",
    "clamp_min",
    "_softmax",
    "_log_softmax",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Shape {
    sizes: Vec<u64>,
    /// An index into [`DTYPES`].
    dtype: usize,
}

impl Shape {
    pub fn sizes(&self) -> &[u64] {
        &self.sizes
    }

    pub fn bytes(&self) -> u64 {
        self.sizes.iter().fold(DTYPES[self.dtype].3, |bytes, &size| bytes.saturating_mul(size))
    }

    pub fn note(&self, tree: &mut Tree) -> TensorNote {
        let sizes: Vec<_> = self.sizes.iter().map(u64::to_string).collect();
        let shape =
            tree.intern(&if sizes.is_empty() { TensorNote::SCALAR.to_owned() } else { sizes.join("x") });
        TensorNote { shape, dtype: tree.intern(DTYPES[self.dtype].2), ..TensorNote::default() }
    }
}

/// Each list has an item for each argument. The profiler writes them under `record_shapes=True`.
#[derive(Default)]
pub struct Arguments {
    pub sizes: Vec<Vec<u64>>,
    pub types: Vec<String>,
    /// As text, for those that are no tensors.
    pub values: Vec<String>,
}

impl Arguments {
    pub fn tensor(&self, index: usize) -> Option<Shape> {
        let dtype = DTYPES.iter().position(|row| self.types.get(index).is_some_and(|name| name == row.1))?;
        Some(Shape { sizes: self.sizes.get(index)?.clone(), dtype })
    }

    pub fn tensors(&self) -> impl Iterator<Item = Shape> {
        (0..self.sizes.len()).filter_map(|index| self.tensor(index))
    }

    /// The result of an operator that allocates it itself, or has `empty` do so.
    pub fn result(&self, operator: &str) -> Option<Shape> {
        match operator.strip_prefix("aten::")? {
            "empty" => self.asked_for(1),
            "empty_strided" => self.asked_for(2),
            "mm" | "bmm" => self.product(0),
            "addmm" | "baddbmm" => self.product(1),
            name => self.tensor(0).filter(|_| POINTWISE.contains(&name)),
        }
    }

    fn asked_for(&self, dtype_index: usize) -> Option<Shape> {
        let number: u8 = self.values.get(dtype_index)?.parse().ok()?;
        let sizes = serde_json::from_str(self.values.first()?).ok()?;
        Some(Shape { sizes, dtype: DTYPES.iter().position(|row| row.0 == number)? })
    }

    fn product(&self, first: usize) -> Option<Shape> {
        let mut result = self.tensor(first)?;
        *result.sizes.last_mut()? = *self.sizes.get(first + 1)?.last()?;
        Some(result)
    }
}
