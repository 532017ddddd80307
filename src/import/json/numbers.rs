//! Python writes `NaN` and `Infinity` into JSON, which has no such numbers. No size or time is ever one.

use std::io::{self, Read};

/// Turns each into a 0 and spaces, so that every byte keeps its place.
pub struct FiniteNumbers<R> {
    source: R,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Outside,
    InString,
    InEscape,
    /// With the letters that are still to come.
    InWord(&'static [u8]),
}

impl<R> FiniteNumbers<R> {
    pub fn new(source: R) -> Self {
        Self { source, state: State::Outside }
    }
}

impl<R: Read> Read for FiniteNumbers<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        use State::*;
        let (count, mut state) = (self.source.read(out)?, self.state);
        for byte in &mut out[..count] {
            (state, *byte) = match (state, *byte) {
                (InString, b'"') => (Outside, b'"'),
                (InString, b'\\') => (InEscape, b'\\'),
                (InString | InEscape, letter) => (InString, letter),
                (InWord([next, rest @ ..]), letter) if letter == *next => (InWord(rest), b' '),
                (_, b'"') => (InString, b'"'),
                (Outside, b'N') => (InWord(b"aN"), b'0'),
                (Outside, b'I') => (InWord(b"nfinity"), b'0'),
                (_, other) => (Outside, other),
            };
        }
        self.state = state;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_words_change_wherever_the_reads_end() {
        let text = r#"{"NaN \" Infinity": [NaN, -Infinity], "\\": Infinity}"#;
        for cut in 0..text.len() {
            let (head, tail) = text.as_bytes().split_at(cut);
            let read = io::read_to_string(FiniteNumbers::new(head.chain(tail))).unwrap();
            assert_eq!(read, r#"{"NaN \" Infinity": [0  , -0       ], "\\": 0       }"#);
        }
    }
}
