//! The stored files: compressed, named by their hash, in a folder or an S3 bucket.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::spool::Spool;
use super::stored_file::StoredFile;
use super::{Result, Secret, StoreError};

/// A person is waiting, so a bucket that is down has to fail in seconds.
const S3_RETRIES: usize = 3;
const S3_RETRY_TIME: Duration = Duration::from_secs(10);
const S3_SILENCE: Duration = Duration::from_secs(30);
const PARTS_IN_FLIGHT: usize = 2;
const CHUNKS_AHEAD: usize = 16;

#[derive(Clone, Debug)]
pub enum Location {
    Folder(PathBuf),
    Bucket(Bucket),
}

/// The keys are not optional: without them the S3 client would ask a metadata service on the network.
#[derive(Clone, Debug)]
pub struct Bucket {
    pub name: String,
    pub prefix: String,
    pub endpoint: String,
    pub region: String,
    pub access_key: String,
    pub secret_key: Secret,
}

impl Bucket {
    fn connect(&self) -> Result<impl ObjectStore> {
        let client = ClientOptions::new().with_timeout_disabled().with_read_timeout(S3_SILENCE);
        let retry =
            RetryConfig { max_retries: S3_RETRIES, retry_timeout: S3_RETRY_TIME, ..Default::default() };
        let bucket = AmazonS3Builder::new()
            .with_client_options(client.with_allow_http(true))
            .with_retry(retry)
            .with_bucket_name(&self.name)
            .with_endpoint(&self.endpoint)
            .with_region(&self.region)
            .with_access_key_id(&self.access_key)
            .with_secret_access_key(self.secret_key.reveal())
            .build()?;
        Ok(PrefixStore::new(bucket, self.prefix.as_str()))
    }
}

pub struct Files {
    objects: Arc<dyn ObjectStore>,
    folder: Option<PathBuf>,
}

impl Files {
    pub fn open(location: &Location) -> Result<Self> {
        Ok(match location {
            Location::Folder(folder) => {
                std::fs::create_dir_all(folder)?;
                let objects = LocalFileSystem::new_with_prefix(folder)?.with_fsync(true);
                Self { objects: Arc::new(objects), folder: Some(folder.clone()) }
            }
            Location::Bucket(bucket) => Self { objects: Arc::new(bucket.connect()?), folder: None },
        })
    }

    /// Replaces the file in one step, which also repairs a damaged copy.
    pub async fn write(&self, spool: &Spool) -> Result<()> {
        self.check_folder().await?;
        let mut packed = tokio::fs::File::from_std(spool.packed()?);
        let mut writer = BufWriter::new(self.objects.clone(), object_name(&spool.hash))
            .with_max_concurrency(PARTS_IN_FLIGHT);
        if let Err(error) = tokio::io::copy(&mut packed, &mut writer).await {
            writer.abort().await.ok();
            return Err(error.into());
        }
        Ok(writer.shutdown().await?)
    }

    /// The bytes as they were sent, to be read off the async threads.
    pub async fn read(&self, hash: &str) -> Result<StoredFile> {
        let object = match self.objects.get(&object_name(hash)).await {
            // All files are missing while a volume is away, and none of them is damaged.
            Err(object_store::Error::NotFound { .. }) => {
                return self.check().await.and(Err(StoreError::Damaged));
            }
            object => object?,
        };
        let packed = StreamReader::new(read_ahead(object.into_stream()).map_err(io::Error::other));
        Ok(StoredFile::new(SyncIoBridge::new(packed), hash)?)
    }

    pub async fn delete(&self, hash: &str) -> Result<()> {
        self.check_folder().await?;
        match self.objects.delete(&object_name(hash)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            result => Ok(result?),
        }
    }

    pub async fn check(&self) -> Result<()> {
        self.check_folder().await?;
        // A listing fails on a missing bucket, where a look-up would only miss the object.
        self.objects.list(Some(&"ready".into())).try_next().await?;
        Ok(())
    }

    /// object_store would make a missing folder anew, under a volume that may come back and hide it.
    async fn check_folder(&self) -> Result<()> {
        if let Some(folder) = &self.folder {
            tokio::fs::metadata(folder).await?;
        }
        Ok(())
    }

    /// Removes what killed writers left in a folder. object_store names those files `NAME#1` and hides them.
    pub async fn remove_partial(&self, written_before: Timestamp) -> Result<()> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        Ok(tokio::task::spawn_blocking(move || remove_partial(&folder, written_before)).await??)
    }
}

/// Polls the stream in a task. Polled on a background thread, it would start threads of the runtime
/// from there, and they would keep that thread's low priority.
fn read_ahead<T: Send + 'static>(mut chunks: BoxStream<'static, T>) -> impl Stream<Item = T> {
    let (sender, mut receiver) = mpsc::channel(CHUNKS_AHEAD);
    tokio::spawn(async move {
        while let Some(chunk) = chunks.next().await
            && sender.send(chunk).await.is_ok()
        {}
    });
    stream::poll_fn(move |context| receiver.poll_recv(context))
}

fn object_name(hash: &str) -> object_store::path::Path {
    format!("{hash}.zst").into()
}

fn remove_partial(folder: &Path, written_before: Timestamp) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let is_partial = entry.file_name().to_string_lossy().contains(".zst#");
        if is_partial
            && Timestamp::try_from(entry.metadata()?.modified()?).is_ok_and(|time| time <= written_before)
        {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
