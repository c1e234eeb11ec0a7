//! A small buffer on the stack, which turns many tiny writes into few large ones.

use std::io::{self, Write};

/// Small enough to stay in the first-level cache beside the rows being read.
const CAPACITY: usize = 16 << 10;

pub(super) struct Sink<'a> {
    buffer: &'a mut [u8; CAPACITY],
    /// `buffer[..filled]` is waiting to be written.
    filled: usize,
    out: &'a mut dyn Write,
}

impl Sink<'_> {
    /// Lends a sink to `fill`. All that it was given is in `out` on return.
    pub fn with(out: &mut dyn Write, fill: impl FnOnce(&mut Sink) -> io::Result<()>) -> io::Result<()> {
        let mut sink = Sink { buffer: &mut [0; CAPACITY], filled: 0, out };
        fill(&mut sink)?;
        sink.drain()
    }

    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(room) = self.buffer.get_mut(self.filled..self.filled + bytes.len()) else {
            return self.put_after_draining(bytes);
        };
        room.copy_from_slice(bytes);
        self.filled += bytes.len();
        Ok(())
    }

    /// Lets `fill` scribble on `N` bytes, and keeps as many as it returns. Copies of a fixed size
    /// are single instructions, where a copy of the exact size is a call and a branch.
    #[inline(always)]
    pub fn put_within<const N: usize>(&mut self, fill: impl FnOnce(&mut [u8; N]) -> usize) -> io::Result<()> {
        if self.filled > CAPACITY - N {
            self.drain()?;
        }
        let filled = self.filled;
        self.filled = filled + fill(self.buffer[filled..].first_chunk_mut().expect("room was made"));
        Ok(())
    }

    /// As [`put_within`](Self::put_within) for each item, with the cursor in a register, until
    /// `fill` declines one. Returns the items from that one on.
    #[inline(always)]
    pub fn put_each<'i, T, const N: usize>(
        &mut self,
        mut items: &'i [T],
        fill: impl Fn(&T, &mut [u8; N]) -> Option<usize>,
    ) -> io::Result<&'i [T]> {
        let mut filled = self.filled;
        while let [item, rest @ ..] = items {
            if filled > CAPACITY - N {
                self.filled = filled;
                self.drain()?;
                filled = 0;
            }
            let room = self.buffer[filled..].first_chunk_mut().expect("room was made");
            let Some(len) = fill(item, room) else { break };
            (filled, items) = (filled + len, rest);
        }
        self.filled = filled;
        Ok(items)
    }

    pub fn put_spaces(&mut self, mut count: usize) -> io::Result<()> {
        while count > 0 {
            let step = count.min(32);
            self.put_within(|room| {
                *room = [b' '; 32];
                step
            })?;
            count -= step;
        }
        Ok(())
    }

    #[cold]
    fn put_after_draining(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.drain()?;
        if bytes.len() < CAPACITY { self.put(bytes) } else { self.out.write_all(bytes) }
    }

    #[cold]
    fn drain(&mut self) -> io::Result<()> {
        self.out.write_all(&self.buffer[..std::mem::take(&mut self.filled)])
    }
}

impl Write for Sink<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.put(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.drain()
    }
}
