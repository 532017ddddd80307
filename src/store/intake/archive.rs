//! An archive of several snapshots: one thread unpacks its files while the workers analyse them.

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::MAX_FILES;
use super::progress::Counted;
use super::stage::{Job, Outcome};
use crate::import::{self, ImportError};
use crate::store::labels::file_name;
use crate::store::spool::{Spool, SpoolWriter};
use crate::store::{Result, StoreError, background};

const COPY_BUFFER_BYTES: usize = 128 * 1024;

type Member = (String, Spool);

impl Job {
    pub async fn stage_archive(self: Arc<Self>, name: String, archive: &Spool) -> Result<Vec<Outcome>> {
        let (sender, mut members) = mpsc::channel(1);
        let (job, archive) = (self.clone(), archive.unpacked()?);
        let unpacking = background::spawn(move || job.unpack(archive, &sender));
        // One more than the workers, so that all of them have work while a finished file is written.
        let mut outcomes: Vec<Outcome> = stream::poll_fn(move |context| members.poll_recv(context))
            .map(|member| self.clone().stage_member(member))
            .buffer_unordered(self.store.workers.count() + 1)
            .try_collect()
            .await?;
        // An archive that is cut off keeps the files before the cut.
        if let Err(error) = unpacking.result().await? {
            outcomes.push(Outcome::new(name, Err(error))?);
        }
        Ok(outcomes)
    }

    /// Few of the ranks will be opened, so their analyses do not push everybody else's out of the cache.
    async fn stage_member(self: Arc<Self>, (name, spool): Member) -> Result<Outcome> {
        let summary = self.parse(&spool, Arc::default()).await.map(|parsed| parsed.summary);
        self.keep(name, &spool, summary).await
    }

    fn unpack(&self, archive: impl Read, members: &mpsc::Sender<Member>) -> Result<()> {
        let mut count = 0;
        let mut hand_over = |name: &str, content: &mut dyn Read| {
            count += 1;
            if count > MAX_FILES {
                return Err(StoreError::TooManyFiles(MAX_FILES));
            }
            let member = (file_name(name), self.spool(content)?);
            members.blocking_send(member).map_err(|_| StoreError::Interrupted)
        };
        let mut outcome = Ok(());
        let archive = Counted::new(archive, &self.progress);
        let visit = import::visit_members(archive, &self.store.options.limits, |name, content| {
            outcome = hand_over(name, content);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        outcome.and(visit.map_err(StoreError::from))
    }

    /// Not `io::copy`: a failed read is the archive's fault, and a failed write the disk's.
    fn spool(&self, content: &mut dyn Read) -> Result<Spool> {
        let mut writer = SpoolWriter::new(&self.store.options.data_dir)?;
        let mut buffer = vec![0; COPY_BUFFER_BYTES];
        loop {
            match content.read(&mut buffer).map_err(ImportError::from)? {
                0 => return Ok(writer.finish()?),
                count => writer.write_all(&buffer[..count])?,
            }
        }
    }
}
