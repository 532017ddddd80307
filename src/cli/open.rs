//! `vramscope open`

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::TryStreamExt;
use tokio::net::{TcpListener, lookup_host};

use super::network::block_on;
use super::output::remark;
use super::{Failure, files, serve};
use crate::import::ImportError;
use crate::store::{Labels, Receipt, Store, StoreError, Submission};

/// Serve, add the files, and open the browser at the peak
#[derive(clap::Args)]
pub struct Args {
    /// Snapshots, folders or archives; several make one run
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    server: serve::Args,
}

pub fn run(args: Args) -> Result<(), Failure> {
    block_on(async {
        let listener =
            listen(&args.server.listen).await.map_err(|error| args.server.cannot_listen(&error))?;
        let store = args.server.start_store().await?;
        let receipt = add(&store, &args.files).await?;
        for file in &receipt.rejected {
            remark(&format!("vramscope: {}: {}", file.name, file.message));
        }
        remark(&format!("Delete token: {}", receipt.delete_token.reveal()));
        remark("Serving until Ctrl-C.");
        // Without `/peak`, a snapshot opens where it ran out of memory.
        let view = if receipt.upload.is_run() || receipt.upload.summary.ooms > 0 { "" } else { "/peak" };
        let link = args.server.base_url(&listener)? + &receipt.upload.route() + view;
        if !args.no_browser {
            // A machine without a browser still prints the link.
            ::open::that_detached(&link).ok();
        }
        args.server.serve(listener, store, &link).await
    })
}

/// What holds the port may be somebody else's server, so the files never go there.
async fn listen(address: &str) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            let taken = lookup_host(address).await?.next().ok_or(error)?;
            TcpListener::bind((taken.ip(), 0)).await
        }
        listener => listener,
    }
}

async fn add(store: &Arc<Store>, paths: &[PathBuf]) -> Result<Receipt, Failure> {
    let files = files::list(paths)?;
    let bar = files::progress_bar("Reading", &files);
    let failed = |error: StoreError| Failure::about(paths[0].display(), error);
    let submission = Submission { run_name: files::run_name(paths), ..Submission::default() };
    let mut intake = store.intake(submission).map_err(failed)?;
    for file in &files {
        let chunks = file.chunks(&bar).map_err(|error| Failure::about(file.path.display(), error))?;
        let added = intake.add(&file.name, chunks.map_err(|error| ImportError::from(error).into())).await;
        added.map_err(|error| Failure::about(file.path.display(), error))?;
    }
    intake.finish(Labels::default()).await.map_err(failed)
}
