//! The second half of a count's join with large lists: of the keys that come out of phase two, those that the
//! lists allow.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::aggregate::Side;
use crate::batch::{Batch, Collect, Gather, Keys, RawKey, Span, states};
use crate::error::Result;
use crate::extract::Extractor;

/// What all threads share.
pub(super) struct Listing {
    has_only_keys: bool,
    has_measures: bool,
    are_numeric: bool,
    /// The sum of the counts of all keys that are allowed, if that is known from the start.
    total: Option<u64>,
    /// The same so far, and the number of those keys.
    counted: AtomicU64,
    keys: AtomicU64,
}

impl Listing {
    pub fn new(extractor: &Extractor, total: Option<u64>) -> Self {
        Listing {
            has_only_keys: !extractor.spec.only_files.is_empty(),
            has_measures: !extractor.spec.measures.is_empty(),
            are_numeric: extractor.key_type().is_numeric(),
            total,
            counted: 0.into(),
            keys: 0.into(),
        }
    }

    pub fn counted(&self) -> u64 {
        self.total.unwrap_or_else(|| self.counted.load(Relaxed))
    }

    pub fn keys(&self) -> u64 {
        self.keys.load(Relaxed)
    }

    /// Gives `next` the `rows` that are allowed, as they would be without the measure that tells their sides.
    pub fn pass_on(&self, rows: Batch, next: &mut dyn Collect) -> Result<()> {
        let Keys::Texts { bytes, spans } = rows.keys else { unreachable!("rows with results are texts") };
        let (mut numbers, mut texts) = (Gather::default(), Gather::default());
        let sink = &mut |batch: Batch| {
            // The job has checked the sum of all counts.
            self.counted.fetch_add(batch.add_weights_to(0)?, Relaxed);
            self.keys.fetch_add(batch.len() as u64, Relaxed);
            next.take(batch)
        };
        for (index, &row) in
            spans.iter().enumerate().filter(|(_, row)| self.allows(bytes[row.end as usize - 1]))
        {
            let (key, count) = (states::split(bytes, row).0, rows.weight(index));
            match states::raw_key(key.of(bytes), self.are_numeric) {
                _ if self.has_measures => {
                    texts.push_text(bytes, Span { end: row.end - 1, ..row }, count, sink)
                }
                RawKey::Number(number) => numbers.push_number(number, count, sink),
                RawKey::Text(text) => texts.push_text(bytes, key.after(key.len() - text.len()), count, sink),
            }?;
        }
        numbers.flush(bytes, sink).and_then(|()| texts.flush(bytes, sink))
    }

    fn allows(&self, sides: u8) -> bool {
        Side::Input.is_among(sides)
            && !Side::StopWords.is_among(sides)
            && Side::OnlyKeys.is_among(sides) == self.has_only_keys
    }
}
