//! What all requests share.

use std::sync::Arc;
use std::time::Duration;

use utoipa_axum::router::OpenApiRouter;

use super::access::Access;
use super::metrics::Metrics;
use super::progress::ProgressBoard;
use super::public_url::PublicUrl;
use crate::store::Store;

pub type App = Arc<AppState>;
pub type Routes = OpenApiRouter<App>;

pub struct Settings {
    pub public_url: Option<PublicUrl>,
    pub access: Access,
    pub stall_timeout: Duration,
}

pub struct AppState {
    pub store: Arc<Store>,
    pub settings: Settings,
    pub metrics: Metrics,
    pub progress: ProgressBoard,
}
