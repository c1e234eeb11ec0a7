//! Ranges of keys for the partitions, from a sample that is spread over the input.
//!
//! Any ranges give the same rows. Uneven ones only cost time, as large partitions are split again.

use rapidhash::v3::rapidhash_v3;

use super::Scanner;
use crate::batch::ranges::{Head, Ranges};
use crate::batch::{Batch, RawKey, Router};
use crate::input::Reading;
use crate::progress::Progress;
use crate::sys::{KIB, MIB};

/// A window of this length is read for each stretch of input, which is long enough to make up for a seek.
const WINDOW: usize = 4 * KIB;
const STRETCH: u64 = 4 * MIB as u64;
const LEAST_WINDOWS: u64 = 64;
const MOST_WINDOWS_PER_PARTITION: u64 = 4;
const KEYS_PER_WINDOW: usize = 32;
/// Keys that are mostly shorter than this are as quick to sort again as to route by range.
const LONG_KEY: usize = 16;

/// Enough of a key to tell it from the others.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Sampled {
    head: Head,
    len: usize,
    hash: u64,
}

/// A router by ranges for the plain files of `scanner`, unless their sample is of no use.
pub(super) fn router(scanner: &Scanner) -> Option<Router> {
    let partitions = scanner.engine.memory.partitions;
    let mut sample = sample(scanner, u64::from(partitions) * MOST_WINDOWS_PER_PARTITION)?;
    sample.sort_unstable();
    sample.dedup();
    let are_long = sample.iter().map(|key| key.len).sum::<usize>() >= LONG_KEY * sample.len();
    let heads: Vec<_> = sample.into_iter().map(|key| key.head).collect();
    Ranges::new(&heads, partitions).filter(|_| are_long).map(|ranges| Router::by_ranges(partitions, ranges))
}

/// What is wrong with the input is left for a whole pass to report.
fn sample(Scanner { input, reading, parser, limits, .. }: &Scanner, most: u64) -> Option<Vec<Sampled>> {
    let bytes = input.stored_bytes()?;
    let windows = (bytes / STRETCH).max(LEAST_WINDOWS).min(most);
    // Each file gives at least one.
    if input.describe().len() as u64 > windows {
        return None;
    }
    let pass = input.pass(Reading { chunk_size: WINDOW, ..reading.clone() }, &Progress::default()).ok()?;
    let pass = pass.skipping(bytes / windows / WINDOW as u64);
    let (mut reader, mut worker, mut sample) = (pass.reader().ok()?, parser.worker(*limits), Vec::new());
    while let Some(chunk) = reader.next().ok()? {
        let enough = sample.len() + KEYS_PER_WINDOW;
        let mut take = |batch: Batch| {
            for (key, _) in batch.iter().take(enough - sample.len()) {
                let RawKey::Text(text) = key else { continue };
                sample.push(Sampled { head: Head::of(text), len: text.len(), hash: rapidhash_v3(text) });
            }
            Ok(())
        };
        worker.extract(chunk, &mut take).ok()?;
    }
    Some(sample)
}
