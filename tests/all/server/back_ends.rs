//! The two ways to keep a store, and a look behind the server at what it keeps there.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::TryStreamExt;
use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::harness::{Server, install_tls};

/// As in `scripts/with-servers`.
const BUCKET: &str = "vramscope";
const ACCESS_KEY: &str = "test-access";
const SECRET_KEY: &str = "test-secret";

/// Makes two tests of each function that takes a [`BackEnd`].
macro_rules! on_both_back_ends {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::server::back_ends::{BackEnd, Shared};

            #[tokio::test]
            async fn embedded() {
                super::$test(BackEnd::Embedded).await;
            }

            #[tokio::test]
            #[ignore = "needs scripts/with-servers"]
            async fn on_postgres_and_s3() {
                super::$test(BackEnd::Shared(Shared::new().await)).await;
            }
        }
    )*};
}
pub(super) use on_both_back_ends;

pub enum BackEnd {
    Embedded,
    Shared(Shared),
}

/// An empty database and a prefix in the bucket, both called `name`.
#[derive(Clone)]
pub struct Shared {
    pub postgres: String,
    pub s3: String,
    database: String,
    name: String,
}

impl Shared {
    pub async fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let setting = |name| std::env::var(name).expect("scripts/with-servers sets this");
        let name = format!("test_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let postgres = setting("VRAMSCOPE_TEST_POSTGRES");
        execute(&format!("{postgres}/postgres"), format!("CREATE DATABASE {name}")).await;
        Self { postgres, s3: setting("VRAMSCOPE_TEST_S3"), database: name.clone(), name }
    }

    /// A copy of the database, as from a dump, with the same files. No server may be running.
    pub async fn with_copied_database(&self) -> Self {
        let database = format!("{}_copy", self.database);
        let copy = format!("CREATE DATABASE {database} TEMPLATE {}", self.database);
        execute(&format!("{}/postgres", self.postgres), copy).await;
        Self { database, ..self.clone() }
    }

    pub fn start(&self, options: &[&str]) -> Server {
        let (database, storage) = (self.database_url(), format!("s3://{BUCKET}/{}", self.name));
        let stores = ["--database-url", &database, "--storage-url", &storage, "--s3-endpoint", &self.s3];
        Server::with(
            &[&stores, &["--s3-access-key", ACCESS_KEY, "--s3-secret-key", SECRET_KEY][..], options].concat(),
        )
    }

    fn database_url(&self) -> String {
        format!("{}/{}", self.postgres, self.database)
    }

    fn objects(&self) -> impl ObjectStore {
        install_tls();
        let bucket =
            AmazonS3Builder::new().with_endpoint(&self.s3).with_allow_http(true).with_bucket_name(BUCKET);
        let bucket = bucket.with_access_key_id(ACCESS_KEY).with_secret_access_key(SECRET_KEY);
        PrefixStore::new(bucket.build().unwrap(), self.name.as_str())
    }
}

impl BackEnd {
    pub fn start(&self, options: &[&str]) -> Server {
        match self {
            Self::Embedded => Server::with(options),
            Self::Shared(shared) => shared.start(options),
        }
    }

    pub fn objects(&self, server: &Server) -> Arc<dyn ObjectStore> {
        match self {
            Self::Embedded => {
                Arc::new(LocalFileSystem::new_with_prefix(server.data_dir.path().join("files")).unwrap())
            }
            Self::Shared(shared) => Arc::new(shared.objects()),
        }
    }

    pub async fn files(&self, server: &Server) -> Vec<Path> {
        let objects = self.objects(server).list(None).map_ok(|object| object.location);
        objects
            .try_filter(|name| std::future::ready(name.extension() == Some("zst")))
            .try_collect()
            .await
            .unwrap()
    }

    /// Changes the catalogue behind the server's back.
    pub async fn execute(&self, server: &Server, statement: &str) {
        let url = match self {
            Self::Embedded => format!("sqlite:{}/catalogue.db", server.data_dir.path().display()),
            Self::Shared(shared) => shared.database_url(),
        };
        execute(&url, statement.to_owned()).await;
    }
}

async fn execute(url: &str, statement: String) {
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}
