//! The server's options for where it keeps things, and how much.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};
use url::Url;

use crate::cli::Failure;
use crate::cli::input::AnalysisOptions;
use crate::store::{Bucket, Location, Retention, Secret, StoreOptions};

/// One of the runtime, and those that compute views.
const THREADS_PER_CORE: usize = 9;
/// For the catalogue's connections, downloads and uploads on their way in.
const OTHER_THREADS: usize = 48;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Storage")]
pub struct Options {
    /// Where the catalogue and the files are kept [default: vramscope in your data directory]
    #[arg(long, env = "VRAMSCOPE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Keep the catalogue in PostgreSQL: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, env = "VRAMSCOPE_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: Option<Secret>,
    /// Keep the files elsewhere: s3://BUCKET/PREFIX or file:///FOLDER
    #[arg(long, env = "VRAMSCOPE_STORAGE_URL", value_name = "URL")]
    storage_url: Option<Url>,
    /// The S3 server, such as https://s3.eu-west-1.amazonaws.com
    #[arg(long, env = "VRAMSCOPE_S3_ENDPOINT", value_name = "URL")]
    s3_endpoint: Option<Url>,
    /// The bucket's region
    #[arg(long, env = "VRAMSCOPE_S3_REGION", value_name = "NAME", default_value = "us-east-1")]
    s3_region: String,
    /// The id of the S3 key
    #[arg(long, env = "VRAMSCOPE_S3_ACCESS_KEY", value_name = "ID", hide_env_values = true)]
    s3_access_key: Option<String>,
    /// The secret of the S3 key
    #[arg(long, env = "VRAMSCOPE_S3_SECRET_KEY", value_name = "SECRET", hide_env_values = true)]
    s3_secret_key: Option<Secret>,
    /// Delete uploads at this age, such as 90d, 6mo or 1y [default: never]
    #[arg(long, env = "VRAMSCOPE_RETENTION", value_name = "AGE")]
    retention: Option<Retention>,
    /// Refuse uploads once the stored files take this much, such as 200GiB [default: no quota]
    #[arg(long, env = "VRAMSCOPE_QUOTA", value_name = "SIZE")]
    quota: Option<ByteSize>,
    /// The largest file that can be uploaded
    #[arg(long, env = "VRAMSCOPE_MAX_UPLOAD_SIZE", value_name = "SIZE", default_value = "16GiB")]
    max_upload_size: ByteSize,
    /// The memory for analyses that are kept ready, within --memory
    #[arg(long, env = "VRAMSCOPE_CACHE", value_name = "SIZE", default_value = "2GiB")]
    cache: ByteSize,
    /// The disk space for saved analyses, from which links open at once; 0 saves none
    #[arg(long, env = "VRAMSCOPE_DISK_CACHE", value_name = "SIZE", default_value = "20GiB")]
    disk_cache: ByteSize,
    /// How many files are analysed at once [default: one per core]
    #[arg(long, env = "VRAMSCOPE_WORKERS", value_name = "N")]
    workers: Option<NonZero<u16>>,
    /// How many more requests may wait for a worker before the answer is 503
    #[arg(long, env = "VRAMSCOPE_QUEUE", value_name = "N", default_value_t = 64)]
    queue: u16,
}

impl Options {
    pub fn store_options(&self, analysis: &AnalysisOptions) -> Result<StoreOptions, Failure> {
        let data_dir = self.data_dir.clone().or_else(|| Some(dirs::data_local_dir()?.join("vramscope")));
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let workers = self.workers.map_or(cores, |workers| workers.get().into());
        Ok(StoreOptions {
            memory_bytes: analysis.memory_bytes(THREADS_PER_CORE * cores + workers + OTHER_THREADS),
            data_dir: data_dir
                .ok_or_else(|| usage("this user has no data directory; name one with --data-dir"))?,
            database_url: self.database_url.clone(),
            storage: self.storage_url.as_ref().map(|url| self.location(url)).transpose()?,
            cache_bytes: self.cache.as_u64(),
            disk_cache_bytes: self.disk_cache.as_u64(),
            workers,
            queue_length: self.queue.into(),
            max_upload_bytes: self.max_upload_size.as_u64(),
            retention: self.retention,
            quota_bytes: self.quota.map(|quota| quota.as_u64()),
            limits: analysis.limits(),
            rules: analysis.rules()?,
        })
    }

    fn location(&self, url: &Url) -> Result<Location, Failure> {
        match (url.scheme(), url.host_str(), url.to_file_path()) {
            ("s3", Some(bucket), _) => self.bucket(bucket, url.path()).map(Location::Bucket),
            ("file", _, Ok(folder)) => Ok(Location::Folder(folder)),
            _ => Err(usage("--storage-url takes s3://BUCKET/PREFIX or file:///FOLDER")),
        }
    }

    fn bucket(&self, name: &str, prefix: &str) -> Result<Bucket, Failure> {
        let (Some(endpoint), Some(access_key), Some(secret_key)) =
            (&self.s3_endpoint, self.s3_access_key.clone(), self.s3_secret_key.clone())
        else {
            return Err(usage("an s3:// address needs --s3-endpoint, --s3-access-key and --s3-secret-key"));
        };
        Ok(Bucket {
            name: name.to_owned(),
            prefix: prefix.to_owned(),
            endpoint: endpoint.as_str().trim_end_matches('/').to_owned(),
            region: self.s3_region.clone(),
            access_key,
            secret_key,
        })
    }
}

fn usage(message: &str) -> Failure {
    Failure::Usage(message.to_owned())
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let positive = span.ok().filter(|span| span.is_positive());
    positive.map(|span| span.unsigned_abs()).ok_or("expected a time such as 30s, 12h, 90d or 4w")
}
