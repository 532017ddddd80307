//! `vramscope serve`

mod access;
mod signals;
mod storage;

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gethostname::gethostname;
use tokio::net::TcpListener;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::Failure;
use super::input::AnalysisOptions;
use super::network::block_on;
use super::output::remark;
use crate::model::Bytes;
use crate::server::{self, Access, PublicUrl, Settings};
use crate::store::Store;

const LOG_LEVELS: [&str; 5] = ["off", "error", "warn", "info", "debug"];

/// Run the web app (the default)
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The address and port; 0.0.0.0:7878 serves a whole network
    #[arg(long, env = "VRAMSCOPE_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:7878")]
    pub listen: String,
    /// The origin and path prefix of links, behind a proxy
    #[arg(long, env = "VRAMSCOPE_PUBLIC_URL", value_name = "URL")]
    public_url: Option<PublicUrl>,
    /// Give up on an upload that sends nothing for this long
    #[arg(long, env = "VRAMSCOPE_STALL_TIMEOUT", value_name = "TIME", default_value = "60s")]
    #[arg(value_parser = storage::duration)]
    stall_timeout: Duration,
    /// Bind the file storage to this catalogue and exit. Any catalogue that had it can then only read it
    #[arg(long, help_heading = "Storage")]
    adopt_storage: bool,
    /// What to log; debug adds every request
    #[arg(long, env = "VRAMSCOPE_LOG", value_name = "LEVEL", default_value = "info")]
    #[arg(value_parser = PossibleValuesParser::new(LOG_LEVELS).try_map(|level| level.parse::<LevelFilter>()))]
    log: LevelFilter,
    /// The form of log lines
    #[arg(long, env = "VRAMSCOPE_LOG_FORMAT", value_name = "FORMAT", value_enum, default_value_t)]
    log_format: LogFormat,
    #[command(flatten)]
    access: access::Options,
    #[command(flatten)]
    storage: storage::Options,
    #[command(flatten)]
    analysis: AnalysisOptions,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

pub fn run(args: Args) -> Result<(), Failure> {
    block_on(async {
        if args.adopt_storage {
            let store = args.open_store().await?;
            store.adopt_storage().await.map_err(|error| Failure::about("cannot adopt the storage", error))?;
            store.catalogue().close().await;
            return Ok(());
        }
        let listener = TcpListener::bind(&args.listen).await.map_err(|error| args.cannot_listen(&error))?;
        let store = args.start_store().await?;
        let address = listener.local_addr()?;
        args.log_reach(address);
        let public = args.public_url.as_ref().map(|url| format!(" and {url}")).unwrap_or_default();
        args.serve(listener, store, &format!("vramscope is at http://{address}{public}")).await
    })
}

impl Args {
    pub fn cannot_listen(&self, error: &io::Error) -> Failure {
        let advice = "Give --listen a free HOST:PORT, such as 127.0.0.1:8000.";
        Failure::Failed(format!("cannot listen on {}: {error}. {advice}", self.listen))
    }

    /// Neither `127.0.0.1` nor `0.0.0.0` is an address to pass on to a teammate.
    fn log_reach(&self, address: SocketAddr) {
        let port = address.port();
        match (&self.public_url, address.ip(), gethostname().to_str()) {
            (None, ip, _) if ip.is_loopback() => {
                tracing::info!("only this machine can reach it; --listen 0.0.0.0:{port} serves the network");
            }
            (None, ip, Some(host)) if ip.is_unspecified() => {
                tracing::info!("teammates reach it by this machine's name, such as http://{host}:{port}");
            }
            _ => {}
        }
    }

    /// The start of every link.
    pub fn base_url(&self, listener: &TcpListener) -> io::Result<String> {
        let address = listener.local_addr()?;
        Ok(match &self.public_url {
            Some(url) => url.to_string(),
            None if address.ip().is_unspecified() => format!("http://localhost:{}", address.port()),
            None => format!("http://{address}"),
        })
    }

    pub async fn start_store(&self) -> Result<Arc<Store>, Failure> {
        let store = self.open_store().await?;
        store.start().await.map_err(|error| Failure::about("cannot start", error))?;
        Ok(store)
    }

    async fn open_store(&self) -> Result<Arc<Store>, Failure> {
        self.start_logging();
        let options = self.storage.store_options(&self.analysis)?;
        tracing::info!("the data folder is {}", options.data_dir.display());
        tracing::info!("analyses may use {} of memory", Bytes(options.memory_bytes));
        let place = format!("cannot start with the data folder {}", options.data_dir.display());
        Store::open(options).await.map_err(|error| Failure::about(place, error))
    }

    /// Prints `announcement` once a signal would end the server gracefully.
    pub async fn serve(
        &self,
        listener: TcpListener,
        store: Arc<Store>,
        announcement: &str,
    ) -> Result<(), Failure> {
        let access = self.access.access(listener.local_addr()?, &store.token_file())?;
        if let Some(advice) = access_advice(&access, &store.token_file()) {
            match self.log_format {
                LogFormat::Text => remark(&advice),
                LogFormat::Json => tracing::info!("{advice}"),
            }
        }
        let stop = signals::stop_on_signal()?;
        writeln!(io::stdout(), "{announcement}").ok();
        let settings =
            Settings { public_url: self.public_url.clone(), access, stall_timeout: self.stall_timeout };
        Ok(server::serve(listener, store, settings, stop).await?)
    }

    /// Only our own lines: libraries log addresses and statements, which may hold secrets.
    fn start_logging(&self) {
        let logs = tracing_subscriber::registry().with(Targets::new().with_target("vramscope", self.log));
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
        // A log on a full disk must not take requests down with it.
        let lines = lines.log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => logs.with(lines.with_ansi(io::stderr().is_terminal())).init(),
            LogFormat::Json => logs.with(lines.json().flatten_event(true)).init(),
        }
    }
}

/// The token itself stays out of logs.
fn access_advice(access: &Access, token_file: &Path) -> Option<String> {
    if !access.is_own_token {
        let is_open = access.token.is_none() && access.proxy.is_none();
        return is_open.then(|| {
            "Warning: anyone who can reach this address can upload and see the library.".to_owned()
        });
    }
    let who =
        if cfg!(target_os = "linux") { "This account needs no login on localhost. Others" } else { "People" };
    Some(format!(
        "{who} log in with the token in {}, which scripts take as VRAMSCOPE_TOKEN.",
        token_file.display()
    ))
}
