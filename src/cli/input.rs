//! Reads the snapshot that a command names, under the options that every command shares.

use std::path::PathBuf;
use std::slice;
use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::failure::Failure;
use super::files::{self, NamedFile};
use crate::analysis::{Analysis, DeviceView};
use crate::import::{self, Limits};
use crate::memory::{self, Admitted, Memory};
use crate::model::DeviceId;
use crate::training::Rules;

#[derive(clap::Args)]
#[command(next_help_heading = "Analysis")]
pub struct AnalysisOptions {
    /// A TOML file of your team's classification rules
    #[arg(long, env = "VRAMSCOPE_RULES", value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Refuse a file that is larger than this once it is decompressed
    #[arg(long, env = "VRAMSCOPE_MAX_UNPACKED_SIZE", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(Limits::default().max_unpacked_bytes))]
    max_unpacked_size: ByteSize,
    /// Refuse a file with more events than this, on all devices together
    #[arg(long, env = "VRAMSCOPE_MAX_EVENTS", value_name = "N", default_value_t = Limits::default().max_events)]
    max_events: u32,
    /// Refuse a file whose lists, dicts or archives lie deeper inside each other than this
    #[arg(long, env = "VRAMSCOPE_MAX_NESTING", value_name = "N", default_value_t = Limits::default().max_nesting)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(Limits::NESTING_CEILING)))]
    max_nesting: u32,
    /// Refuse a file that multiplies itself through shared references, or holds other data, beyond this
    /// many values
    #[arg(long, env = "VRAMSCOPE_MAX_EXTRA_VALUES", value_name = "N")]
    #[arg(default_value_t = Limits::default().max_extra_values)]
    max_extra_values: u64,
    /// The memory for all analyses together [default: 3/4 of what the machine, cgroup and ulimit allow]
    #[arg(long, env = "VRAMSCOPE_MEMORY", value_name = "SIZE")]
    memory: Option<ByteSize>,
    #[arg(skip)]
    budget: OnceLock<Arc<Memory>>,
}

impl AnalysisOptions {
    pub fn rules(&self) -> Result<Rules, Failure> {
        Ok(self.rules.as_deref().map(Rules::load).transpose()?.unwrap_or_default())
    }

    pub fn limits(&self) -> Limits {
        Limits {
            max_unpacked_bytes: self.max_unpacked_size.as_u64(),
            max_events: self.max_events,
            max_nesting: self.max_nesting,
            max_extra_values: self.max_extra_values,
            ..Limits::default()
        }
    }

    pub fn memory_bytes(&self, threads: usize) -> u64 {
        self.memory.map_or_else(|| memory::budget_bytes(threads), |memory| memory.as_u64())
    }

    /// The budget of a command that keeps no cache.
    pub fn memory(&self) -> &Arc<Memory> {
        self.budget.get_or_init(|| self.new_budget(|| false))
    }

    /// For a command that keeps a cache. `evict` drops something from it, and says whether there was any.
    pub fn with_cache(self, evict: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { budget: self.new_budget(evict).into(), ..self }
    }

    fn new_budget(&self, evict: impl Fn() -> bool + Send + Sync + 'static) -> Arc<Memory> {
        Memory::new(self.memory_bytes(std::thread::available_parallelism().map_or(1, usize::from)), evict)
    }

    pub fn analyse(&self, file: &NamedFile) -> Result<Admitted, Failure> {
        let (rules, bar) = (self.rules()?, files::reading_bar(slice::from_ref(file)));
        let input = file.open(&bar).map_err(|error| Failure::about(file.path.display(), error))?;
        let lease = self.memory().lease();
        import::read(input, &lease.watching(&self.limits()))
            .and_then(|snapshot| lease.analyse(snapshot, &rules))
            .map_err(|error| Failure::about(file.path.display(), error))
    }
}

#[derive(clap::Args, Clone, Copy, Debug, Deserialize, JsonSchema)]
pub struct DeviceChoice {
    /// The GPU's index, or -1 for host memory [default: the one that ran out of memory, else the fullest]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    device: Option<i32>,
}

impl DeviceChoice {
    pub fn or(self, device: Option<i32>) -> Self {
        Self { device: self.device.or(device) }
    }

    pub fn pick(self, analysis: &Analysis) -> Result<DeviceView<'_>, Failure> {
        let Some(id) = self.device else { return Ok(analysis.default_device()) };
        analysis.device(DeviceId(id)).ok_or_else(|| {
            let known: Vec<_> = analysis.devices().map(|view| view.device.id.0.to_string()).collect();
            Failure::Failed(format!(
                "the snapshot has nothing on device {id}; choose from {}",
                known.join(", ")
            ))
        })
    }
}
