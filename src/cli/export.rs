//! `vramscope export`

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use super::Failure;
use super::input::{AnalysisOptions, DeviceChoice};
use crate::render::export::{Export, Format};
use crate::render::picture::Look;
use crate::render::view::{Axis, Mode, View};

/// Write one device's allocations or chart to a file
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot, or - for standard input
    file: PathBuf,
    /// What to write
    #[arg(long, value_enum)]
    format: Format,
    #[command(flatten)]
    device: DeviceChoice,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The heading of a picture or summary [default: the file's name]
    #[arg(long)]
    title: Option<String>,
    #[command(flatten)]
    view: ViewOptions,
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
    /// The event that the legend breaks down [default: the first OOM, else the peak]
    #[arg(long, value_name = "EVENT", allow_negative_numbers = true)]
    cursor: Option<i64>,
    /// What the chart's bands stand for [default: category]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// The x axis [default: events]
    #[arg(long, value_enum, value_name = "AXIS")]
    x: Option<Axis>,
    /// The lines to draw [default: reserved,held]
    #[arg(long, value_delimiter = ',', value_parser = ["requested", "allocated", "reserved", "held", "none"])]
    levels: Option<Vec<String>>,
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
            x: self.x.or(link.x),
            levels: self.levels.map(|levels| levels.join(",")).or(link.levels),
            ..link
        }
    }
}

pub fn run(args: Args) -> Result<(), Failure> {
    let analysis = args.analysis.analyse(&args.file)?;
    let view = args.view.view();
    let device = args.device.or(view.device).pick(&analysis)?;
    let name = args.file.file_name().unwrap_or_default().to_string_lossy();
    let export =
        Export { device, view: &view, title: args.title.as_deref().unwrap_or(&name), look: args.look };
    let mut out = BufWriter::<Box<dyn Write>>::new(match &args.output {
        Some(path) => Box::new(File::create(path).map_err(|error| Failure::about(path.display(), error))?),
        None => Box::new(io::stdout().lock()),
    });
    export.write(args.format, &mut out)?;
    Ok(out.flush()?)
}
