//! A file of several snapshots: one thread unpacks them while the workers analyse them.

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::MAX_FILES;
use super::progress::Counted;
use super::stage::{Job, Outcome};
use crate::import::{self, ImportError, Several, joined_name};
use crate::interrupt::checkpoint;
use crate::store::labels::file_name;
use crate::store::spool::{Spool, SpoolWriter};
use crate::store::{Result, StoreError, background};

const COPY_BUFFER_BYTES: usize = 128 * 1024;

type Member = (String, Spool);

impl Job {
    /// Boxed, because a member may hold several snapshots in turn.
    pub fn stage_several(
        self: Arc<Self>,
        name: String,
        spool: Spool,
        several: Several,
    ) -> BoxFuture<'static, Result<Vec<Outcome>>> {
        Box::pin(async move {
            let (sender, mut members) = mpsc::channel(1);
            let (job, file, own_name) = (self.clone(), spool.unpacked()?, name.clone());
            let unpacking = background::spawn(move || job.unpack(&own_name, file, &several, &sender));
            // One more than the workers, so that all of them have work while a finished file is written.
            let mut outcomes: Vec<Outcome> = stream::poll_fn(move |context| members.poll_recv(context))
                .map(|member| self.clone().stage_member(member))
                .buffer_unordered(self.store.workers.count() + 1)
                .try_concat()
                .await?;
            // An archive that is cut off keeps the files before the cut.
            if let Err(error) = unpacking.result().await? {
                outcomes.push(Outcome::rejected(name, error)?);
            }
            Ok(outcomes)
        })
    }

    async fn stage_member(self: Arc<Self>, (name, spool): Member) -> Result<Vec<Outcome>> {
        let content = self.parse(&spool, Arc::default()).await;
        self.stage_content(name, spool, content, false).await
    }

    fn unpack(
        &self,
        name: &str,
        file: impl Read,
        several: &Several,
        members: &mpsc::Sender<Member>,
    ) -> Result<()> {
        let mut number = 0;
        let mut hand_over = |path: &str, content: &mut dyn Read| {
            self.count_file()?;
            number += 1;
            let name = if path.is_empty() { &joined_name(name, number) } else { path };
            members
                .blocking_send((file_name(name), self.spool(content)?))
                .map_err(|_| StoreError::Interrupted)
        };
        let mut outcome = Ok(());
        let file = Counted::new(file, &self.progress);
        let visit = import::split(file, &self.store.options.limits, several, |path, content| {
            outcome = hand_over(path, content);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        outcome.and(visit.map_err(StoreError::from))
    }

    /// Archives within archives share one count.
    fn count_file(&self) -> Result<()> {
        let count = self.files.fetch_add(1, Ordering::Relaxed);
        if count < MAX_FILES { Ok(()) } else { Err(StoreError::TooManyFiles(MAX_FILES)) }
    }

    /// Not `io::copy`: a failed read is the archive's fault, and a failed write the disk's.
    fn spool(&self, content: &mut dyn Read) -> Result<Spool> {
        let mut writer = SpoolWriter::new(&self.store.options.data_dir)?;
        let mut buffer = vec![0; COPY_BUFFER_BYTES];
        loop {
            checkpoint();
            match content.read(&mut buffer).map_err(ImportError::from)? {
                0 => return Ok(writer.finish()?),
                count => writer.write_all(&buffer[..count])?,
            }
        }
    }
}
