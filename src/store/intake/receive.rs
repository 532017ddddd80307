//! Receiving one file. Hashing and compressing run on one thread and parsing on another, both while
//! the bytes still arrive.

use std::io::{self, Read, Write};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::progress::{Counted, Progress};
use crate::store::background::{self, Running};
use crate::store::reading::Content;
use crate::store::spool::{Spool, SpoolWriter};
use crate::store::workers::Place;
use crate::store::{Result, Store, StoreError};

/// Chunks are at most a few hundred kilobytes.
const CHUNKS_IN_FLIGHT: usize = 16;
/// How long a parser may wait for the network, in all, before it makes way for others who need a worker.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_STEP: Duration = Duration::from_millis(100);

pub struct Received {
    pub spool: Spool,
    /// Missing if no worker was idle, or if it or the memory was needed elsewhere: then the spool is parsed later.
    pub parsed: Option<Result<Content>>,
}

impl Store {
    pub(super) async fn receive(
        self: &Arc<Self>,
        chunks: impl Stream<Item = Result<Bytes>>,
        progress: &Arc<Progress>,
    ) -> Result<Received> {
        let (to_packer, packer) = self.start_packer()?;
        let worker = self.workers.take_idle().filter(|_| self.waiting() == 0);
        let mut parser = worker.map(|worker| self.start_parser(worker, progress.clone()));
        let mut parsed = None;
        let mut size_bytes = 0;
        let mut chunks = pin!(chunks);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk?;
            size_bytes += chunk.len() as u64;
            self.check_size(size_bytes)?;
            if to_packer.send(chunk.clone()).await.is_err() {
                break;
            }
            if let Some(running) = &parser
                && running.chunks.send(chunk).await.is_err()
            {
                parsed = Parser::finish(parser.take()).await?.transpose()?.map(Ok);
            }
        }
        drop(to_packer);
        let spool = packer.result().await??;
        Ok(Received { spool, parsed: parsed.or(Parser::finish(parser).await?) })
    }

    pub fn check_size(&self, size_bytes: u64) -> Result<()> {
        let limit = self.options.max_upload_bytes;
        if size_bytes > limit { Err(StoreError::TooLarge(limit)) } else { Ok(()) }
    }

    fn start_packer(&self) -> Result<(mpsc::Sender<Bytes>, Running<io::Result<Spool>>)> {
        let (sender, mut chunks) = mpsc::channel::<Bytes>(CHUNKS_IN_FLIGHT);
        let mut writer = SpoolWriter::new(&self.options.data_dir)?;
        let disk_cache = self.disk_cache.clone();
        let packer = background::spawn(move || {
            // On a disk that others have filled, saved analyses give way to uploads.
            disk_cache.make_room(0);
            while let Some(chunk) = chunks.blocking_recv() {
                writer.write_all(&chunk)?;
            }
            writer.finish()
        });
        Ok((sender, packer))
    }

    fn start_parser(self: &Arc<Self>, worker: Place, progress: Arc<Progress>) -> Parser {
        let (sender, chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
        let store = self.clone();
        let task = self.workers.run(move || {
            let mut arriving = Arriving {
                store: &store,
                chunks,
                chunk: Bytes::new(),
                waited: Duration::ZERO,
                gave_up: false,
            };
            let lease = store.memory.lease();
            let parsed = store.parse(Counted::new(&mut arriving, &progress), &lease, worker);
            if matches!(parsed, Ok(Content::Snapshot(_))) {
                // The result holds the worker, so wait for bytes after the snapshot's end with the same patience.
                io::copy(&mut arriving, &mut io::sink()).ok();
            }
            (!arriving.gave_up && !lease.was_crowded_out()).then_some(parsed)
        });
        Parser { chunks: sender, task }
    }
}

struct Parser {
    chunks: mpsc::Sender<Bytes>,
    task: Running<Option<Result<Content>>>,
}

impl Parser {
    async fn finish(parser: Option<Self>) -> Result<Option<Result<Content>>> {
        let Some(Self { chunks, task }) = parser else { return Ok(None) };
        drop(chunks);
        task.result().await
    }
}

/// The upload's bytes as they arrive.
struct Arriving<'a> {
    store: &'a Store,
    chunks: mpsc::Receiver<Bytes>,
    chunk: Bytes,
    waited: Duration,
    gave_up: bool,
}

impl Read for Arriving<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            self.gave_up |= self.waited > PATIENCE && self.store.waiting() > 0;
            if self.gave_up {
                return Err(io::ErrorKind::TimedOut.into());
            }
            let start = Instant::now();
            match Handle::current().block_on(timeout(PATIENCE_STEP, self.chunks.recv())) {
                Ok(Some(chunk)) => self.chunk = chunk,
                Ok(None) => return Ok(0),
                Err(_) => {}
            }
            self.waited += start.elapsed();
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
