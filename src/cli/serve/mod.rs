//! `vramscope serve`

mod storage;

use std::io::{self, IsTerminal};
use std::net::SocketAddr;

use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

use super::Failure;
use super::input::AnalysisOptions;
use crate::server::{self, AppState, PublicUrl};
use crate::store::Store;

/// Run the web app (the default)
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The address and port; 0.0.0.0:7878 serves a whole network
    #[arg(long, env = "VRAMSCOPE_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:7878")]
    listen: String,
    /// The origin and path prefix of links, behind a proxy
    #[arg(long, env = "VRAMSCOPE_PUBLIC_URL", value_name = "URL")]
    public_url: Option<PublicUrl>,
    /// What to log: error, warn, info, debug or off
    #[arg(long, env = "VRAMSCOPE_LOG", value_name = "LEVEL", default_value = "info")]
    log: String,
    /// The form of log lines
    #[arg(long, env = "VRAMSCOPE_LOG_FORMAT", value_name = "FORMAT", value_enum, default_value_t)]
    log_format: LogFormat,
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
    runtime()?.block_on(async {
        let listener = args.bind().await.map_err(|error| args.cannot_listen(&error))?;
        args.serve(listener).await
    })
}

/// Also readies TLS, for S3 and for uploads.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    #[expect(deprecated, reason = "ring has no post-quantum ciphers, but it builds with a C compiler alone")]
    rustls::crypto::ring::default_provider().install_default().ok();
    tokio::runtime::Runtime::new()
}

impl Args {
    pub async fn bind(&self) -> io::Result<TcpListener> {
        TcpListener::bind(&self.listen).await
    }

    pub fn cannot_listen(&self, error: &io::Error) -> Failure {
        Failure::Failed(format!(
            "cannot listen on {}: {error}. Choose another address with --listen.",
            self.listen
        ))
    }

    pub async fn serve(&self, listener: TcpListener) -> Result<(), Failure> {
        self.start_logging();
        let address = listener.local_addr()?;
        let options = self.storage.store_options(&self.analysis)?;
        let folder = options.data_dir.clone();
        let store = Store::open(options).await.map_err(|error| Failure::about(folder.display(), error))?;
        let router = server::router(AppState { store, public_url: self.public_url.clone() }.into());
        println!("vramscope is at http://{address}");
        Ok(axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).await?)
    }

    fn start_logging(&self) {
        let log =
            tracing_subscriber::fmt().with_env_filter(EnvFilter::new(&self.log)).with_writer(io::stderr);
        match self.log_format {
            LogFormat::Text => log.with_target(false).with_ansi(io::stderr().is_terminal()).init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
    }
}
