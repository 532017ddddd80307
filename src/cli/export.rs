//! `vramscope export`

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use super::failure::Failure;
use super::files::{NamedFile, is_standard_stream};
use super::input::{AnalysisOptions, DeviceChoice};
use crate::explore::view::{Axis, Mode, View};
use crate::export::picture::Look;
use crate::export::{Export, Format};
use crate::training::Labels;

/// Write one device's allocations, chart or summary, or a cut of its trace
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot, or - for standard input
    file: PathBuf,
    /// What to write [default: by the ending of OUT]
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    device: DeviceChoice,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The heading of a picture or summary [default: the file's name]
    #[arg(long)]
    title: Option<String>,
    /// In a pickle, leave out the folders of paths, and free text that could hold one
    #[arg(long)]
    blank_paths: bool,
    #[command(flatten)]
    view: Box<ViewOptions>,
    #[command(flatten)]
    look: Look,
    #[command(flatten)]
    analysis: AnalysisOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "View")]
struct ViewOptions {
    /// A link to the page, or its query string. The other options override it
    #[arg(long, value_name = "LINK", value_parser = view_of_link)]
    view: Option<View>,
    /// The first event of the zoom
    #[arg(long, value_name = "EVENT", allow_negative_numbers = true)]
    from: Option<i64>,
    /// The last event of the zoom
    #[arg(long, value_name = "EVENT", allow_negative_numbers = true)]
    to: Option<i64>,
    /// The event that the legend breaks down [default: the last OOM, else the peak]
    #[arg(long, value_name = "EVENT", allow_negative_numbers = true)]
    cursor: Option<i64>,
    /// What the chart's bands stand for [default: category]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// With --mode module: how many levels of the tree to tell apart
    #[arg(long, value_name = "N")]
    module_depth: Option<u8>,
    /// The x axis [default: events]
    #[arg(long, value_enum, value_name = "AXIS")]
    x: Option<Axis>,
    /// The lines to draw [default: reserved,held]
    #[arg(long, value_delimiter = ',', value_parser = ["requested", "allocated", "reserved", "held", "none"])]
    levels: Option<Vec<String>>,
    /// Only these categories, separated by commas
    #[arg(long, value_name = "KEYS")]
    category: Option<String>,
    /// Only allocations with this text in a frame, module, shape or type, or that hold this 0x address
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
}

fn view_of_link(link: &str) -> Result<View, serde_urlencoded::de::Error> {
    let link = link.split_once('#').map_or(link, |(link, _)| link);
    serde_urlencoded::from_str(link.split_once('?').map_or(link, |(_, query)| query))
}

impl ViewOptions {
    fn view(self) -> View {
        let link = self.view.unwrap_or_default();
        View {
            from: self.from.or(link.from),
            to: self.to.or(link.to),
            from_us: link.from_us.filter(|_| self.from.is_none()),
            to_us: link.to_us.filter(|_| self.to.is_none()),
            cursor: self.cursor.or(link.cursor),
            mode: self.mode.or(link.mode),
            module_depth: self.module_depth.or(link.module_depth),
            x: self.x.or(link.x),
            levels: self.levels.map(|levels| levels.join(",")).or(link.levels),
            category: self.category.or(link.category),
            q: self.search.or(link.q),
            ..link
        }
    }
}

impl Args {
    /// The format, if the arguments go together. This comes before the file is read, which can take a while.
    fn checked_format(&self) -> Result<Format, Failure> {
        let by_name = || Format::of_file_name(self.output.as_ref()?.to_str()?);
        let fault = match self.format.or_else(by_name) {
            None => "give --format, or -o with a name that tells it, such as chart.png",
            Some(format) if self.blank_paths && format != Format::Pickle => {
                "--blank-paths goes with --format pickle"
            }
            Some(format) if format.is_binary() && self.output.is_none() && io::stdout().is_terminal() => {
                "this format is binary: name a file with -o, or redirect the output"
            }
            _ if overwrites(self.output.as_deref(), &self.file) => {
                "the output names the snapshot itself; choose another name"
            }
            Some(format) => return Ok(format),
        };
        Err(Failure::Usage(fault.to_owned()))
    }
}

/// Whether writing would destroy the input: by the same name, a link of either kind, or a redirection.
fn overwrites(output: Option<&Path>, input: &Path) -> bool {
    let handle = |path: &Path, stream: fn() -> io::Result<Handle>| match path {
        _ if is_standard_stream(path) => stream().ok(),
        // Opening a named pipe would wait for its other end.
        _ if path.is_file() => Handle::from_path(path).ok(),
        _ => None,
    };
    let input = handle(input, Handle::stdin)
        .filter(|input| input.as_file().metadata().is_ok_and(|file| file.is_file()));
    input.is_some() && input == handle(output.unwrap_or(Path::new("-")), Handle::stdout)
}

pub fn check_categories(view: &View, labels: &Labels) -> Result<(), Failure> {
    let mut categories = view.category.iter().flat_map(|keys| keys.split(','));
    let Some(unknown) = categories.find(|key| labels.find(key).is_none()) else { return Ok(()) };
    let known: Vec<_> = labels.iter().map(|(_, label)| label.key()).collect();
    Err(Failure::Usage(format!("there is no category {unknown}; choose from {}", known.join(", "))))
}

pub fn run(args: Args) -> Result<(), Failure> {
    let (format, file) = (args.checked_format()?, NamedFile::new(&args.file)?);
    let analysis = args.analysis.analyse(&file)?;
    let view = args.view.view();
    let device = args.device.or(view.device).pick(&analysis)?;
    check_categories(&view, &analysis.labels)?;
    let title = args.title.as_deref().unwrap_or(&file.name);
    let export =
        Export { device, view: &view, title, link: None, look: args.look, blanks_paths: args.blank_paths };
    let mut out = BufWriter::<Box<dyn Write>>::new(match &args.output {
        Some(path) if !is_standard_stream(path) => {
            Box::new(File::create(path).map_err(|error| Failure::about(path.display(), error))?)
        }
        _ => Box::new(io::stdout().lock()),
    });
    export.write(format, &mut out)?;
    Ok(out.flush()?)
}
