//! Pre-aggregation: a table in front of the partitions, which counts the keys that repeat.

use super::{Admission, Outcome};
use crate::batch::{Batch, BatchSink, Keys};
use crate::error::Result;
use crate::table::{Combine, Table};

pub(crate) struct PreAggregator {
    table: Table,
    admission: Admission,
}

impl PreAggregator {
    pub fn new(memory: usize, combine: Combine) -> Result<Self> {
        Ok(PreAggregator {
            table: Table::new(memory, 0)?.combining(combine),
            admission: Admission::new(memory),
        })
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn memory(&self) -> usize {
        self.table.memory()
    }

    /// Counts what it can of `batch`, and gives the rest to `overflow`.
    pub fn add(&mut self, batch: Batch, overflow: &mut BatchSink) -> Result<()> {
        let Some(most_keys) = self.admission.offer(batch.len()) else { return overflow(batch) };
        self.table.admit_up_to(most_keys);
        let before = self.table.len();
        let rest = self.table.add(batch)?;
        let turned_away = rest.len();
        if turned_away > 0 {
            overflow(rest)?;
        }
        let (len, memory_per_key) = (self.table.len(), self.table.memory_per_key());
        let are_numbers = matches!(batch.keys, Keys::Numbers(_));
        let outcome = Outcome { are_numbers, new: len - before, turned_away, len, memory_per_key };
        if self.admission.judge(outcome) { self.flush(overflow) } else { Ok(()) }
    }

    /// Gives all that it holds to `overflow`, and is then empty.
    pub fn flush(&mut self, overflow: &mut BatchSink) -> Result<()> {
        self.table.rows(overflow)?;
        self.table.clear()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::hash::noise;
    use crate::batch::{KEY_PADDING, Span};
    use crate::sys::MIB;

    /// The share of a million texts, drawn evenly from `distinct`, that a table of `memory` passes on.
    fn passed_on(distinct: u64, memory: usize) -> f64 {
        let (mut table, mut passed) = (PreAggregator::new(memory, Combine::Sum).unwrap(), 0);
        let spans: Vec<_> = (0..1000).map(|i| Span { start: 8 * i, end: 8 * i + 8 }).collect();
        for batch in 0..1000 {
            let keys = (0..1000).flat_map(|i| (noise(1000 * batch + i) % distinct).to_le_bytes());
            let bytes: Vec<_> = keys.chain([0; KEY_PADDING]).collect();
            let batch = Batch { keys: Keys::Texts { bytes: &bytes, spans: &spans }, weights: None };
            table
                .add(batch, &mut |rest| {
                    passed += rest.len();
                    Ok(())
                })
                .unwrap();
        }
        passed as f64 / 1e6
    }

    #[test]
    fn keys_that_are_all_as_common_are_held_if_they_fit_and_else_passed_on() {
        assert_eq!(passed_on(300_000, 16 * MIB), 0.0);
        assert!(passed_on(300_000, 4 * MIB) > 0.95);
    }
}
