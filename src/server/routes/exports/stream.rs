//! Sends what a blocking writer writes, as fast as the client takes it.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};

use crate::memory::Need;
use crate::server::{AppError, Result};

const CHUNK_BYTES: usize = 64 * 1024;
const CHUNKS_AHEAD: usize = 8;
/// A client that takes nothing for this long loses its turn.
const STALL: Duration = Duration::from_secs(60);

/// Apart from the turns of `compute`, so that slow downloads never hold up a chart.
static DOWNLOADS: Semaphore = Semaphore::const_new(16);

pub type Out = BufWriter<Chunks>;

pub struct Chunks(mpsc::Sender<Bytes>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(Bytes::copy_from_slice(bytes), STALL));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A failure breaks the connection, so that half a file never passes for a whole one.
pub async fn body(
    need: Need,
    write: impl FnOnce(&mut Out) -> io::Result<()> + Send + 'static,
) -> Result<Body> {
    let turn = DOWNLOADS.acquire().await.map_err(AppError::internal)?;
    let lease = need.lease().await?;
    let (sender, mut receiver) = mpsc::channel(CHUNKS_AHEAD);
    let writer = tokio::task::spawn_blocking(move || {
        let _held = (turn, lease);
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender));
        let outcome = write(&mut out).and_then(|()| out.flush());
        // Dropped whole, it would wait once more for a client that has stalled.
        drop(out.into_parts());
        outcome
    });
    let ending = async {
        let outcome = writer.await.unwrap_or_else(|panic| Err(io::Error::other(panic)));
        outcome.inspect_err(|cause| tracing::warn!(%cause, "a download broke off")).map(|()| Bytes::new())
    };
    let chunks = stream::poll_fn(move |context| receiver.poll_recv(context));
    Ok(Body::from_stream(chunks.map(Ok).chain(stream::once(ending))))
}
