//! Several runs side by side: what each holds at its peak, in rows that mean the same in all of them.

mod curves;
mod lines;
mod rows;

pub use curves::{Overlay, Stretch};
pub use lines::by_line;
pub use rows::{Basis, Row, State, by_category, by_layer};
