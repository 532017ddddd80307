//! How much memory there is: a GPU by name, or a size, less an allowance for the CUDA context.

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::{Bytes, KIB, MIB};
use crate::text::FieldError;

/// The context, the libraries' kernels and NCCL's buffers lie outside PyTorch's allocator.
pub const DEFAULT_CONTEXT_BYTES: u64 = 768 * MIB;

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Gpu {
    pub key: &'static str,
    pub name: &'static str,
    /// About what CUDA reports as the total, which is less than the name says.
    pub capacity_bytes: u64,
    #[serde(skip)]
    chip: Option<Chip>,
}

/// What PyTorch picks its kernels by on an NVIDIA GPU.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(has_dry_run), expect(dead_code))]
pub struct Chip {
    /// The compute capability.
    pub major: u64,
    pub minor: u64,
    pub multiprocessors: u64,
    /// The most threads on a multiprocessor, and the most shared memory for a block.
    pub threads: u64,
    pub shared_bytes: u64,
}

const fn gpu(key: &'static str, name: &'static str, gibibytes: f64, chip: Option<Chip>) -> Gpu {
    Gpu { key, name, capacity_bytes: (gibibytes * 1024.0) as u64 * MIB, chip }
}

const fn chip(major: u64, minor: u64, multiprocessors: u64) -> Option<Chip> {
    let (threads, shared_kibibytes) = match (major, minor) {
        (7, 0) => (2048, 96),
        (7, _) => (1024, 64),
        (8, 0) => (2048, 163),
        (9 | 10, _) => (2048, 227),
        _ => (1536, 99),
    };
    Some(Chip { major, minor, multiprocessors, threads, shared_bytes: shared_kibibytes * KIB })
}

pub const GPUS: &[Gpu] = &[
    gpu("rtx-3060", "RTX 3060 12 GB", 11.6, chip(8, 6, 28)),
    gpu("t4", "T4 16 GB", 14.5, chip(7, 5, 40)),
    gpu("v100-16gb", "V100 16 GB", 15.7, chip(7, 0, 80)),
    gpu("l4", "L4 24 GB", 22.0, chip(8, 9, 58)),
    gpu("a10g", "A10G 24 GB", 22.0, chip(8, 6, 80)),
    gpu("rtx-3090", "RTX 3090 24 GB", 23.5, chip(8, 6, 82)),
    gpu("rtx-4090", "RTX 4090 24 GB", 23.5, chip(8, 9, 128)),
    gpu("rtx-5090", "RTX 5090 32 GB", 31.3, chip(12, 0, 170)),
    gpu("v100-32gb", "V100 32 GB", 31.7, chip(7, 0, 80)),
    gpu("a100-40gb", "A100 40 GB", 39.3, chip(8, 0, 108)),
    gpu("l40s", "L40S 48 GB", 44.3, chip(8, 9, 142)),
    gpu("rtx-a6000", "RTX A6000 48 GB", 47.4, chip(8, 6, 84)),
    gpu("a100-80gb", "A100 80 GB", 79.1, chip(8, 0, 108)),
    gpu("h100", "H100 80 GB", 79.1, chip(9, 0, 132)),
    gpu("h200", "H200 141 GB", 139.7, chip(9, 0, 132)),
    gpu("b200", "B200 180 GB", 178.3, chip(10, 0, 148)),
    gpu("mi300x", "MI300X 192 GB", 191.9, None),
];

#[derive(Clone, Debug, Default, Deserialize, clap::Args, IntoParams, JsonSchema)]
#[into_params(parameter_in = Query)]
#[command(next_help_heading = "Fit")]
pub struct CapacityChoice {
    /// The GPU to fit on, such as h100, a100-40gb or rtx-4090
    #[arg(long, value_name = "NAME")]
    pub gpu: Option<String>,
    /// The memory to fit in, such as 24GiB, in place of a GPU
    #[arg(long, value_name = "SIZE", conflicts_with = "gpu")]
    pub capacity: Option<String>,
    /// The allowance for the CUDA context and other processes [default: 768MiB]
    #[arg(long, value_name = "SIZE")]
    pub context: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct Capacity {
    pub gpu: Option<&'static str>,
    pub capacity_bytes: u64,
    /// The allowance for the CUDA context.
    pub context_bytes: u64,
    /// What that leaves to PyTorch.
    pub usable_bytes: u64,
}

impl Capacity {
    /// What the allocator could reserve when it failed. The context is already taken off.
    pub fn recorded(usable_bytes: u64) -> Self {
        Self { gpu: Some("recorded device"), capacity_bytes: usable_bytes, context_bytes: 0, usable_bytes }
    }

    /// The rest of a sentence that begins with "It".
    pub fn verdict(self, fits: bool) -> String {
        let [total, usable] = [self.capacity_bytes, self.usable_bytes].map(Bytes);
        let room = match self.gpu {
            Some(name) => format!("the usable {usable} of the {name}"),
            None if self.context_bytes == 0 => usable.to_string(),
            None => format!("the usable {usable} of {total}"),
        };
        format!("{} in {room}.", if fits { "fits" } else { "does not fit" })
    }

    /// Why less is usable than there is, with a leading space.
    pub fn allowance(self) -> Option<String> {
        let [total, context] = [self.capacity_bytes, self.context_bytes].map(Bytes);
        (self.context_bytes > 0).then(|| format!(" That is {total} less {context} for the CUDA context."))
    }
}

impl CapacityChoice {
    /// That of the named GPU.
    #[cfg(has_dry_run)]
    pub fn chip(&self) -> Result<Option<Chip>, FieldError> {
        Ok(self.gpu.as_deref().map(find).transpose()?.and_then(|gpu| gpu.chip))
    }

    /// None where neither a GPU nor a size is given.
    pub fn resolve(&self) -> Result<Option<Capacity>, FieldError> {
        let context_bytes = size("context", self.context.as_deref())?.unwrap_or(DEFAULT_CONTEXT_BYTES);
        let typed_bytes = size("capacity", self.capacity.as_deref())?;
        let gpu_name = self.gpu.as_deref().filter(|name| !name.is_empty() && typed_bytes.is_none());
        let gpu = gpu_name.map(find).transpose()?;
        let Some(capacity_bytes) = typed_bytes.or(gpu.map(|gpu| gpu.capacity_bytes)) else { return Ok(None) };
        if capacity_bytes <= context_bytes {
            let (capacity, context) = (Bytes(capacity_bytes), Bytes(context_bytes));
            let field = if gpu.is_some() { "context" } else { "capacity" };
            let message = format!(
                "{capacity} leaves nothing beside the {context} for the CUDA context. Give sizes with a \
                 unit, such as 24GiB."
            );
            return Err(FieldError::new(field, message));
        }
        let usable_bytes = capacity_bytes - context_bytes;
        Ok(Some(Capacity { gpu: gpu.map(|gpu| gpu.name), capacity_bytes, context_bytes, usable_bytes }))
    }
}

fn size(field: &'static str, text: Option<&str>) -> Result<Option<u64>, FieldError> {
    match text.map(str::trim).filter(|text| !text.is_empty()).map(str::parse) {
        None => Ok(None),
        Some(Ok(ByteSize(bytes))) => Ok(Some(bytes)),
        Some(Err(_)) => Err(FieldError::new(field, "Give a size with its unit, such as 24GiB or 512MiB.")),
    }
}

fn find(name: &str) -> Result<Gpu, FieldError> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_', ' '], "");
    let name = plain(name);
    GPUS.iter().copied().find(|gpu| [gpu.key, gpu.name].map(plain).contains(&name)).ok_or_else(|| {
        let mut keys: Vec<_> = GPUS.iter().map(|gpu| gpu.key).collect();
        // A name such as `a100` lacks only its size.
        let is_begun = |key: &&str| plain(key).starts_with(&name);
        if keys.iter().any(is_begun) {
            keys.retain(is_begun);
        }
        FieldError::new("gpu", format!("Give a capacity, or one of {}.", keys.join(", ")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_name_is_answered_with_the_gpus_that_it_could_be() {
        assert_eq!(find("A100").unwrap_err().message, "Give a capacity, or one of a100-40gb, a100-80gb.");
        assert_eq!(find("RTX 4090").unwrap().key, "rtx-4090");
    }
}
