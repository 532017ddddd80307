//! What happens to every request on its way in, and to every answer on its way out.

pub mod failures;
pub mod guard;
pub mod observe;
pub mod policy;
pub mod prefix;
pub mod punctuation;
