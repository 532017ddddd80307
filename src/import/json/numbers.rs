//! Python writes `NaN` and `Infinity` into JSON, which has no such numbers. No size or time is ever one.

use std::io::{self, Read};

const INFINITY: &[u8] = b"Infinity";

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
        // Without an escape or a word, only the number of quotes matters, and that is counted many bytes at a time.
        let has = |word: &[u8]| memchr::memmem::find(&out[..count], word).is_some();
        let ends_in_word =
            out[count.saturating_sub(INFINITY.len())..count].iter().any(|letter| b"NI".contains(letter));
        if matches!(state, Outside | InString)
            && !(has(b"\\") || has(b"NaN") || has(INFINITY) || ends_in_word)
        {
            let is_toggled = memchr::memchr_iter(b'"', &out[..count]).count() % 2 == 1;
            self.state = if matches!(state, InString) == is_toggled { Outside } else { InString };
            return Ok(count);
        }
        for byte in &mut out[..count] {
            (state, *byte) = match (state, *byte) {
                (InString, b'"') => (Outside, b'"'),
                (InString, b'\\') => (InEscape, b'\\'),
                (InString | InEscape, letter) => (InString, letter),
                (InWord([next, rest @ ..]), letter) if letter == *next => (InWord(rest), b' '),
                (_, b'"') => (InString, b'"'),
                (Outside, b'N') => (InWord(b"aN"), b'0'),
                (Outside, b'I') => (InWord(&INFINITY[1..]), b'0'),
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
