//! A set of record numbers: filled in any order, and then read in order.
//!
//! The numbers are cut into *windows*. The first is a bit for each, in memory. The members of later ones wait in
//! temporary space, at four bytes each, until it is their turn to be those bits. Where there is no room, the last
//! window is given up, and left to another round.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use super::input::WORD;
use crate::error::{Error, Result};
use crate::spill::{Space, Stream};
use crate::sys::simd::each_prefetched;
use crate::sys::{Buffer, Ceilings, KIB, MIB};

/// The bits of all tests take this part of the memory, and those of one no more than a `u32` can number.
const BITS_PART: usize = 16;
const MOST_BITS_MEMORY: usize = 512 * MIB;
const LATER_WINDOWS: usize = 64;
/// The members that a later window gathers before it writes them.
const GATHERED: usize = KIB / 2;
const GATHERING_MEMORY: usize = LATER_WINDOWS * GATHERED * size_of::<u32>();
/// Later windows leave this share of the space that they find to the partitions.
const LEFT_FREE: f64 = 0.75;

pub(super) struct Marks {
    /// The number of the first bit.
    start: u64,
    bits: Buffer<u64>,
    later: Vec<Window>,
    /// The numbers from here on are not known.
    end: u64,
    /// The bytes that later windows may still write.
    room: u64,
}

/// The members of a later window, counted from its start.
struct Window {
    written: Stream,
    gathered: Vec<u32>,
}

impl Marks {
    /// What each of so many `tests` takes. A window holds the numbers of any one chunk.
    pub fn memory(ceilings: &Ceilings, tests: usize) -> usize {
        let for_a_chunk = ceilings.max_record() / 4 + KIB;
        (ceilings.memory / BITS_PART / tests.max(1)).max(for_a_chunk).min(MOST_BITS_MEMORY) + GATHERING_MEMORY
    }

    /// An empty set of numbers from `start` on, which is a multiple of [`WORD`].
    pub fn new(start: u64, memory: usize, space: &Arc<Space>) -> Result<Self> {
        let bits = Buffer::zeroed((memory - GATHERING_MEMORY) / size_of::<u64>())?;
        let window = |_| Window { written: Stream::new(space), gathered: Vec::new() };
        let end = start + (1 + LATER_WINDOWS as u64) * bits.len() as u64 * WORD;
        let room = (space.capacity().saturating_sub(space.used()) as f64 * (1.0 - LEFT_FREE)) as u64;
        Ok(Marks { start, bits, later: (0..LATER_WINDOWS).map(window).collect(), end, room })
    }

    fn window_len(&self) -> u64 {
        self.bits.len() as u64 * WORD
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    /// Gives up the numbers from `end` on.
    pub fn truncate(&mut self, end: u64) {
        self.end = self.end.min(end);
    }

    /// Adds those of `numbers` that are in its range. `make_room` frees some temporary space, or returns false.
    pub fn add(&mut self, numbers: &[u64], make_room: &dyn Fn() -> bool) -> Result<()> {
        let (start, len) = (self.start, self.window_len());
        let (bits, mut has_later) = (&mut *self.bits, false);
        let word = |number: u64| (number.wrapping_sub(start) / WORD) as usize;
        each_prefetched(bits.as_ptr(), numbers, word, |index, word| match bits.get_mut(word) {
            Some(word) => *word |= 1 << (numbers[index] % WORD),
            None => has_later |= numbers[index] >= start,
        });
        if has_later {
            for number in numbers.iter().filter(|&&number| number >= start + len) {
                self.add_later(
                    ((number - start) / len - 1) as usize,
                    ((number - start) % len) as u32,
                    make_room,
                )?;
            }
        }
        Ok(())
    }

    fn add_later(&mut self, window: usize, bit: u32, make_room: &dyn Fn() -> bool) -> Result<()> {
        if let Some(Window { gathered, .. }) = self.later.get_mut(window) {
            gathered.push(bit);
        }
        while let Some(Window { written, gathered }) = self.later.get_mut(window)
            && gathered.len() == GATHERED
        {
            let bytes: &[u8] = bytemuck::cast_slice(gathered);
            let is_allowed = bytes.len() as u64 <= self.room;
            if is_allowed && written.append(&[bytes])? {
                self.room -= bytes.len() as u64;
                gathered.clear();
            } else if !(is_allowed && make_room()) {
                self.room += self.later.pop().map_or(0, |last| last.written.len());
                self.truncate(self.start + (1 + self.later.len() as u64) * self.window_len());
            }
        }
        Ok(())
    }

    /// Calls `visit` with the index and the bits of each word of `numbers`. These come after all that it has
    /// been asked for, and before its [`end`](Self::end).
    pub fn read(&mut self, numbers: Range<u64>, mut visit: impl FnMut(usize, u64)) -> Result<()> {
        for (index, number) in numbers.step_by(WORD as usize).enumerate() {
            while number >= self.start + self.window_len() {
                self.next_window()?;
            }
            visit(index, self.bits[((number - self.start) / WORD) as usize]);
        }
        Ok(())
    }

    fn next_window(&mut self) -> Result<()> {
        let Window { mut written, mut gathered } = self.later.remove(0);
        self.start += self.window_len();
        let bits = &mut *self.bits;
        bits.fill(0);
        loop {
            gathered
                .iter()
                .for_each(|&bit| bits[bit as usize / WORD as usize] |= 1 << (u64::from(bit) % WORD));
            if written.len() == 0 {
                return Ok(());
            }
            gathered.resize(GATHERED, 0);
            let read = written.read_exact(bytemuck::cast_slice_mut(&mut gathered));
            read.map_err(Error::io("read a temporary file"))?;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::batch::hash::noise;
    use crate::options::Budget;
    use crate::progress::Progress;

    #[test]
    fn all_numbers_before_the_end_come_back_however_little_the_room() {
        const WINDOW: u64 = 8 * KIB as u64;
        let disk = Ceilings::new(&Budget { disk: Some(0), ..Budget::default() }).unwrap().disk;
        let added: Vec<_> = (0..200_000).map(|index| noise(index) % (70 * WINDOW)).collect();
        for (room, windows) in [(0, 1..2), (MIB, 2..60), (16 * MIB, 65..66)] {
            let space = Space::new(room, &disk, None, 64, 1, 0, &Progress::default());
            let mut marks = Marks::new(640, GATHERING_MEMORY + WINDOW as usize / 8, &space).unwrap();
            added.chunks(1000).for_each(|numbers| marks.add(numbers, &|| false).unwrap());
            let (range, mut found) = (640..marks.end(), BTreeSet::new());
            assert!(windows.contains(&((range.end - range.start) / WINDOW)), "{range:?} in {room}");
            let note = |index: usize, word: u64| {
                found.extend(
                    (0..WORD).filter(|bit| word >> bit & 1 == 1).map(|bit| 640 + index as u64 * WORD + bit),
                );
            };
            marks.read(range.clone(), note).unwrap();
            assert_eq!(found, added.iter().copied().filter(|number| range.contains(number)).collect());
        }
    }
}
