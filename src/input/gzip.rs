//! Gzip members, decoded into the window that later bytes refer back to, and copied out of it.

use std::ops::Range;

use sirocco::Format;
use sirocco::inflate::{Decoder, Error};

use super::compression::Step;
use crate::sys::KIB;

/// The last 32 KiB move to the front whenever it is full, so a smaller one would be slower.
const WINDOW: usize = 128 * KIB;
pub(super) const MEMORY: usize = WINDOW + size_of::<Inflater>();

pub(super) struct Inflater {
    decoder: Decoder,
    window: Vec<u8>,
    /// What has been decoded and not yet given out.
    pending: Range<usize>,
    ended: bool,
}

impl Inflater {
    pub fn new() -> Self {
        Inflater { decoder: Decoder::new(Format::Gzip), window: vec![0; WINDOW], pending: 0..0, ended: false }
    }

    /// After a step that ends a member, the next begins another.
    pub fn step(&mut self, input: &[u8], out: &mut [u8]) -> Result<Step, Error> {
        let mut consumed = 0;
        if self.pending.is_empty() {
            let start = match self.pending.end {
                _ if self.ended => 0,
                WINDOW => WINDOW - self.decoder.make_room(&mut self.window),
                end => end,
            };
            let progress = self.decoder.decompress(input, &mut self.window, false)?;
            (consumed, self.ended) = (progress.consumed, progress.done);
            self.pending = start..start + progress.output.len();
        }
        let produced = self.pending.len().min(out.len());
        out[..produced].copy_from_slice(&self.window[self.pending.start..][..produced]);
        self.pending.start += produced;
        Ok(Step { consumed, produced, ended: self.ended && self.pending.is_empty() })
    }
}
