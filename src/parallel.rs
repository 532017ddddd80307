//! Gives a second core one of two passes that do not depend on each other.
//!
//! A pool would not do: its threads keep their own priority, where a new thread has that of its parent.

use std::panic::resume_unwind;
use std::thread;

use crate::interrupt::with_own_interest;

/// Runs `other` on a thread of its own while this one runs `own`.
pub fn beside<A: Send, B>(other: impl FnOnce() -> A + Send, own: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let other = scope.spawn(with_own_interest(other));
        let own = own();
        (other.join().unwrap_or_else(|panic| resume_unwind(panic)), own)
    })
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::interrupt::{checkpoint, interruptible};

    #[test]
    fn the_other_thread_stops_too_once_nobody_waits() {
        let held = RefCell::new(None);
        let (interest, run) = interruptible(|| {
            held.take();
            beside(checkpoint, || ())
        });
        held.replace(Some(interest));
        assert_eq!(run(), None);
    }
}
