//! Stops long computations that nobody waits for any more.
//!
//! Work that was started with [`interruptible`] unwinds at its next [`checkpoint`] once its [`Interest`] is
//! dropped. So the code in between needs no flag to pass down and no error to pass up.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak};

thread_local! {
    static INTEREST: RefCell<Option<Weak<()>>> = const { RefCell::new(None) };
}

/// Held by whoever wants the result.
pub struct Interest {
    _alive: Arc<()>,
}

struct Abandoned;

/// The work gives `None` if it was abandoned.
pub fn interruptible<T>(work: impl FnOnce() -> T) -> (Interest, impl FnOnce() -> Option<T>) {
    let alive = Arc::new(());
    let interest = Arc::downgrade(&alive);
    let run = move || {
        INTEREST.set(Some(interest));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            checkpoint();
            work()
        }));
        INTEREST.set(None);
        match outcome {
            Err(cause) if !cause.is::<Abandoned>() => resume_unwind(cause),
            outcome => outcome.ok(),
        }
    };
    (Interest { _alive: alive }, run)
}

/// For work that goes to another thread: it stops when this thread's does.
pub fn with_own_interest<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let interest = INTEREST.with_borrow(Clone::clone);
    move || {
        INTEREST.set(interest);
        work()
    }
}

/// Call it every few milliseconds of work. It does nothing outside [`interruptible`].
pub fn checkpoint() {
    if INTEREST.with_borrow(|interest| interest.as_ref().is_some_and(|alive| alive.strong_count() == 0)) {
        resume_unwind(Box::new(Abandoned));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_stops_at_the_first_checkpoint_after_its_interest_is_gone() {
        let (held, reached) = (RefCell::new(None), RefCell::new(0));
        let (interest, run) = interruptible(|| {
            for step in 1..=5 {
                checkpoint();
                reached.replace(step);
                if step == 3 {
                    held.take();
                }
            }
        });
        held.replace(Some(interest));
        assert_eq!((run(), reached.take()), (None, 3));
        checkpoint();
    }
}
