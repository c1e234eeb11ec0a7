//! Whether to compress text, and how hard.
//!
//! Compression is slower than writing to the page cache, so it needs a reason: the disk ceiling is in
//! sight, or the threads wait for the disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::block::Compression;
use crate::spill::Space;

/// Nobody knows how long a pipe is, and it cannot be read again, so only this much is taken to have come.
const SHARE_OF_A_PIPE: f64 = 1.0 / 6.0;
/// Blocks that look like taking no more than this share of the temporary memory never reach the disk.
const FITS_IN_MEMORY: f64 = 0.75;
/// The ceiling is in sight unless there is room for this many times the input, and the blocks that are expected.
const ROOMY: f64 = 4.0;
/// LZ4 is not enough if the blocks look like taking this share of the space.
const TIGHT: f64 = 0.9;
/// That is not judged before this share is in use.
const LEAST_SAMPLE: f64 = 1.0 / 32.0;
/// Runs are left plain while they leave free this share of the disk that has been used.
const LEAST_FREED: f64 = 1.0 / 16.0;

/// Watches how fast the space fills.
pub(crate) struct Pressure {
    space: Arc<Space>,
    /// The length of the input's text, or 0 if that is unknown.
    text_bytes: u64,
    /// The share of the blocks that phase two may have to keep beside what it makes of them.
    share_at_once: f64,
    /// The bits of an `f64`: how much of the input this pass has read.
    share_read: AtomicU64,
    /// It stays set, because the room that Zstandard makes would else argue against it.
    is_tight: AtomicBool,
}

impl Pressure {
    /// `text_bytes` is the length of the input's text, where that is known.
    pub fn new(space: &Arc<Space>, text_bytes: Option<u64>, share_at_once: f64) -> Arc<Self> {
        Arc::new(Pressure {
            space: Arc::clone(space),
            text_bytes: text_bytes.unwrap_or(0),
            share_at_once,
            share_read: SHARE_OF_A_PIPE.to_bits().into(),
            is_tight: false.into(),
        })
    }

    /// How to compress the next block.
    pub fn compression(&self) -> Compression {
        let space = &self.space;
        let (used, memory, capacity) = (space.used() as f64, space.memory() as f64, space.capacity() as f64);
        let expected = used / f64::from_bits(self.share_read.load(Relaxed)).max(f64::EPSILON);
        if used > capacity * LEAST_SAMPLE && expected * (1.0 + self.share_at_once) > capacity * TIGHT {
            self.is_tight.store(true, Relaxed);
        }
        let is_roomy = expected.max(self.text_bytes as f64) * ROOMY <= capacity;
        if self.is_tight.load(Relaxed) {
            Compression::Zstd
        } else if expected <= memory * FITS_IN_MEMORY || is_roomy && !space.has_slow_disk() {
            Compression::None
        } else {
            Compression::Lz4
        }
    }

    /// The same for a block of a sorted run. Those are front-coded, so they mostly fit where their partitions were.
    pub fn compression_of_runs(&self) -> Compression {
        let space = &self.space;
        let fits = || space.freed_disk() as f64 > space.peak_disk() as f64 * LEAST_FREED;
        match self.compression() {
            Compression::Lz4 if fits() && !space.has_slow_disk() => Compression::None,
            compression => compression,
        }
    }

    /// Takes note of how much of the input has been read, from 0 to 1.
    pub fn note_read(&self, share: f64) {
        self.share_read.store(share.to_bits(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Budget;
    use crate::progress::Progress;
    use crate::spill::Stream;
    use crate::spill::faults::{Cue, Fault, Step};
    use crate::sys::{Ceilings, MIB};

    /// The choice with 8 MiB of memory, once half of the input has left `used` MiB of blocks.
    fn halfway(input: usize, disk: usize, used: usize) -> Compression {
        let budget = Budget { disk: Some((disk * MIB) as u64), ..Budget::default() };
        let space =
            Space::new(8 * MIB, &Ceilings::new(&budget).unwrap().disk, None, 1, 1, 0, &Progress::default());
        let (pressure, mut blocks) =
            (Pressure::new(&space, Some((input * MIB) as u64), 0.0), Stream::new(&space));
        assert!(blocks.append(&[&vec![0; used * MIB]]).unwrap());
        pressure.note_read(0.5);
        pressure.compression()
    }

    #[test]
    fn text_is_compressed_as_hard_as_the_room_calls_for() {
        assert_eq!(halfway(1000, 0, 2), Compression::None);
        assert_eq!(halfway(20, 100, 6), Compression::None);
        assert_eq!(halfway(30, 100, 6), Compression::Lz4);
        assert_eq!(halfway(5, 30, 6), Compression::Lz4);
        assert_eq!(halfway(20, 4, 6), Compression::Zstd);
    }

    #[test]
    fn runs_are_left_plain_in_the_room_that_partitions_have_freed() {
        let budget = Budget { disk: Some(100 * MIB as u64), ..Budget::default() };
        let space = Space::new(0, &Ceilings::new(&budget).unwrap().disk, None, 1, 1, 0, &Progress::default());
        let pressure = Pressure::new(&space, Some(50 * MIB as u64), 0.0);
        pressure.note_read(1.0);
        let mut partitions = [(); 2].map(|()| Stream::new(&space));
        partitions.iter_mut().for_each(|blocks| assert!(blocks.append(&[&vec![0; MIB]]).unwrap()));
        assert_eq!(pressure.compression_of_runs(), Compression::Lz4);
        drop(partitions[0].take());
        assert_eq!(
            (pressure.compression(), pressure.compression_of_runs()),
            (Compression::Lz4, Compression::None)
        );
    }

    #[test]
    fn text_is_compressed_for_a_slow_disk_however_large() {
        Cue::set(Step::Write, 0, Fault::Slow);
        assert_eq!(halfway(100, 10_000, 48), Compression::Lz4);
    }
}
