//! What the commands that serve and the one that uploads share.

use super::failure::Failure;
use crate::store::Secret;

/// Also readies TLS, for S3 and for uploads.
pub fn block_on(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    #[expect(deprecated, reason = "ring has no post-quantum ciphers, but it builds with a C compiler alone")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // An analysis that nobody waits for any more must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// A token that was read from a file often ends in a line break.
pub fn token(text: &str) -> Result<Secret, &'static str> {
    Some(text.trim()).filter(|token| !token.is_empty()).map(Secret::from).ok_or("a token cannot be empty")
}
