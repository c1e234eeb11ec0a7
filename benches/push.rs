//! `push counter N` and `push map N` count the same N integers, most of them distinct, and print the
//! top ten: through the library at 256 MiB on all cores, or in an unbounded `FxHashMap`.

use std::collections::BinaryHeap;
use std::thread;

use fxhash::FxHashMap;
use hashtally::{Budget, Counter, Report, Result};

const TOP: usize = 10;

/// Sparse 64-bit ids, of which one in a hundred is from a thousand that repeat.
fn key(index: u64) -> i64 {
    let mix = |x: u64| (0..2).fold(x, |x, _| (x ^ x >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93));
    let random = mix(index + 1);
    (if random.is_multiple_of(100) { mix(!(random / 100 % 1000)) } else { random }) as i64
}

fn with_counter(keys: u64) -> Result<()> {
    let counter = Counter::<i64>::new(&Budget { memory: Some(256 << 20), ..Budget::default() })?;
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let spawn = |first| {
            let mut pusher = counter.pusher();
            scope.spawn(move || (first..keys).step_by(threads).try_for_each(|index| pusher.push(key(index))))
        };
        let workers: Vec<_> = (0..threads as u64).map(spawn).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a pusher panicked"))
    })?;
    for row in counter.finish(&Report { top: Some(TOP as u64), ..Report::default() })? {
        let row = row?;
        println!("{}\t{}", row.count, row.key);
    }
    Ok(())
}

fn with_map(keys: u64) {
    let mut counts = FxHashMap::<i64, u64>::default();
    (0..keys).for_each(|index| *counts.entry(key(index)).or_default() += 1);
    let mut top = BinaryHeap::from([(u64::MAX, i64::MAX); TOP]);
    for (&key, &count) in &counts {
        if let Some(mut last) = top.peek_mut().filter(|last| (!count, key) < **last) {
            *last = (!count, key);
        }
    }
    top.into_sorted_vec().into_iter().for_each(|(rank, key)| println!("{}\t{key}", !rank));
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let keys = args.get(1).map_or(100_000_000, |keys| keys.parse().expect("N is a number"));
    if args.first().is_some_and(|mode| mode == "map") {
        with_map(keys);
        return Ok(());
    }
    with_counter(keys)
}
