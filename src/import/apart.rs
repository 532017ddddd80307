//! Decompresses on a thread of its own, while the caller parses what came before.
//!
//! The source stays with the caller, because it may be borrowed. So the thread asks for each piece of it.

use std::io::{self, BufRead, Cursor, Read};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;

/// Small enough to be in the processor's cache still when it is parsed.
const PIECE_BYTES: usize = 128 << 10;
const PIECES_AHEAD: usize = 4;

/// Pieces are empty at the end of their stream.
enum Message {
    Hungry,
    Decoded(Vec<u8>),
    Failed(io::Error),
}

pub struct Apart<R> {
    source: R,
    food: Sender<io::Result<Vec<u8>>>,
    messages: Receiver<Message>,
    piece: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl<R: BufRead> Apart<R> {
    /// The thread ends soon after this is dropped.
    pub fn new<D: Read>(
        source: R,
        decoder: impl FnOnce(Fed) -> io::Result<D> + Send + 'static,
    ) -> io::Result<Self> {
        let ((food, pieces), (outbox, messages)) = (mpsc::channel(), mpsc::sync_channel(PIECES_AHEAD));
        thread::Builder::new().spawn(move || {
            _ = outbox.send(Message::Hungry);
            let fed = Fed { pieces, outbox: outbox.clone(), piece: Cursor::default(), has_ended: false };
            if let Err(error) = decoder(fed).and_then(|decoder| decode(decoder, &outbox)) {
                _ = outbox.send(Message::Failed(error));
            }
        })?;
        Ok(Self { source, food, messages, piece: Cursor::default(), has_ended: false })
    }
}

fn decode(mut decoder: impl Read, outbox: &SyncSender<Message>) -> io::Result<()> {
    loop {
        let mut piece = vec![0; PIECE_BYTES];
        let length = decoder.read(&mut piece)?;
        piece.truncate(length);
        if outbox.send(Message::Decoded(piece)).is_err() || length == 0 {
            return Ok(());
        }
    }
}

impl<R: BufRead> Read for Apart<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.piece.fill_buf()?.is_empty() && !self.has_ended {
            match self.messages.recv().map_err(io::Error::other)? {
                // A failure of the source goes through the decoder, so that it comes after what was decoded before.
                Message::Hungry => {
                    let piece = self.source.fill_buf().map(<[u8]>::to_vec);
                    self.source.consume(piece.as_ref().map_or(0, Vec::len));
                    _ = self.food.send(piece);
                }
                Message::Decoded(piece) => {
                    (self.has_ended, self.piece) = (piece.is_empty(), Cursor::new(piece))
                }
                Message::Failed(error) => return Err(error),
            }
        }
        self.piece.read(out)
    }
}

/// The source, as the thread reads it. It asks for the next piece when it begins one.
pub struct Fed {
    pieces: Receiver<io::Result<Vec<u8>>>,
    outbox: SyncSender<Message>,
    piece: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl BufRead for Fed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece.fill_buf()?.is_empty() && !self.has_ended {
            let piece = self.pieces.recv().map_err(io::Error::other)??;
            self.has_ended = piece.is_empty() || self.outbox.send(Message::Hungry).is_err();
            self.piece = Cursor::new(piece);
        }
        self.piece.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.piece.consume(count);
    }
}

impl Read for Fed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}
