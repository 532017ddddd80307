//! The stored files: compressed, named by their hash, in a folder or an S3 bucket.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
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
use super::{Result, Secret};

/// A person is waiting, so a bucket that is down has to fail in seconds.
const S3_RETRIES: usize = 3;
const S3_RETRY_TIME: Duration = Duration::from_secs(10);
const S3_SILENCE: Duration = Duration::from_secs(30);
const MARK: &str = "vramscope-storage.json";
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
        // Plain http must work on a machine without certificates.
        let client = client.with_no_system_certificates(self.endpoint.starts_with("http:"));
        let retry =
            RetryConfig { max_retries: S3_RETRIES, retry_timeout: S3_RETRY_TIME, ..Default::default() };
        let bucket = AmazonS3Builder::new()
            .with_client_options(client.with_allow_http(true))
            .with_retry(retry)
            // Not every S3 service has it, and files go one at a time anyway.
            .with_disable_bulk_delete(true)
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
    pub location: Location,
    bucket: Option<Arc<dyn ObjectStore>>,
}

impl Files {
    pub fn new(location: Location) -> Result<Self> {
        let bucket: Option<Arc<dyn ObjectStore>> = match &location {
            Location::Folder(_) => None,
            Location::Bucket(bucket) => Some(Arc::new(bucket.connect()?)),
        };
        Ok(Self { location, bucket })
    }

    pub fn folder(&self) -> Option<&Path> {
        if let Location::Folder(folder) = &self.location { Some(folder) } else { None }
    }

    /// A folder is looked up each time, because a volume can come and go. A missing one is an error.
    async fn objects(&self) -> Result<Arc<dyn ObjectStore>> {
        if let Some(bucket) = &self.bucket {
            return Ok(bucket.clone());
        }
        let folder = self.folder().map(Path::to_owned).unwrap_or_default();
        let objects = tokio::task::spawn_blocking(|| LocalFileSystem::new_with_prefix(folder)).await??;
        Ok(Arc::new(objects.with_fsync(true)))
    }

    /// Replaces the file in one step, which also repairs a damaged copy.
    pub async fn write(&self, spool: &Spool) -> Result<()> {
        let mut packed = tokio::fs::File::from_std(spool.packed()?);
        let mut writer = BufWriter::new(self.objects().await?, object_name(&spool.hash))
            .with_max_concurrency(PARTS_IN_FLIGHT);
        if let Err(error) = tokio::io::copy(&mut packed, &mut writer).await {
            writer.abort().await.ok();
            return Err(error.into());
        }
        Ok(writer.shutdown().await?)
    }

    /// The bytes as they were sent, to be read off the async threads.
    pub async fn read(&self, hash: &str) -> Result<Option<StoredFile>> {
        let Some(object) = found(self.objects().await?.get(&object_name(hash)).await)? else {
            return Ok(None);
        };
        let packed = StreamReader::new(read_ahead(object.into_stream()).map_err(io::Error::other));
        Ok(Some(StoredFile::new(SyncIoBridge::new(packed), hash)?))
    }

    pub async fn has(&self, hash: &str) -> Result<bool> {
        Ok(found(self.objects().await?.head(&object_name(hash)).await)?.is_some())
    }

    /// Whether it has any stored file at all.
    pub async fn has_any(&self) -> Result<bool> {
        let objects = self.objects().await?.list_with_delimiter(None).await?.objects;
        Ok(objects.iter().any(|object| is_stored_name(object.location.as_ref())))
    }

    pub async fn delete(&self, hash: &str) -> Result<()> {
        found(self.objects().await?.delete(&object_name(hash)).await).map(drop)
    }

    /// The note that says whose files these are.
    pub async fn read_mark(&self) -> Result<Option<Bytes>> {
        match found(self.objects().await?.get(&MARK.into()).await)? {
            Some(object) => Ok(Some(object.bytes().await?)),
            None => Ok(None),
        }
    }

    pub async fn write_mark(&self, content: Vec<u8>) -> Result<()> {
        self.objects().await?.put(&MARK.into(), content.into()).await?;
        Ok(())
    }

    /// Removes what killed writers left in a folder. object_store names those files `NAME#1` and hides them.
    pub async fn remove_partial(&self, written_before: Timestamp) -> Result<()> {
        let Some(folder) = self.folder().map(Path::to_owned) else { return Ok(()) };
        Ok(tokio::task::spawn_blocking(move || remove_partial(&folder, written_before)).await??)
    }
}

/// Whether vramscope wrote the file of this name in a storage.
pub fn is_own_name(name: &str) -> bool {
    name.starts_with(MARK) || is_stored_name(name)
}

fn is_stored_name(name: &str) -> bool {
    name.split_once(".zst").is_some_and(|(hash, _)| blake3::Hash::from_hex(hash).is_ok())
}

fn found<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => Ok(Some(result?)),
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
