//! Distinct counts, in two rounds.
//!
//! The first counts *pairs* of a key and a value as it would any texts, so one key may have any number of
//! values. Each pair that comes out of it then adds one to its key's state in the second.

use super::Measures;
use super::fold::Fold;
use crate::batch::values::{Decimals, Values};
use crate::batch::{Batch, BatchSink, Keys, Span, TextBuffer, states};
use crate::block::varint;
use crate::decimal::Decimal;
use crate::error::{Error, Result, excerpt};
use crate::options::Statistic;

/// Counts the numbers that it is given, one for each distinct pair. It passes over the values themselves,
/// which are texts.
pub(super) struct Distinct;

impl Fold for Distinct {
    type State = u64;

    #[inline(always)]
    fn add(distinct: &mut u64, _: i128) {
        *distinct += 1;
    }

    fn add_times(distinct: &mut u64, value: i128, times: u64) {
        if times > 0 {
            Self::add(distinct, value);
        }
    }

    fn write(distinct: &u64, out: &mut [u8]) -> usize {
        varint::write(out, *distinct)
    }

    fn merge(distinct: &mut u64, bytes: &mut &[u8]) -> Option<()> {
        varint::take(bytes).map(|more| *distinct = distinct.wrapping_add(more))
    }

    fn evaluate(&self, distinct: &u64, _: Option<u8>) -> Result<Option<i128>> {
        Ok(Some(Decimal::from(*distinct).units()))
    }
}

/// Makes pairs and takes them apart. A pair is a row whose state is the measure's index and the value.
pub(crate) struct Pairs {
    /// For each measure, a number for each row that is a pair of its own, if it is a distinct count.
    marks: Vec<Option<Vec<i64>>>,
    longest: usize,
    rows: TextBuffer,
    keys: Vec<Span>,
}

impl Pairs {
    /// A pair may be `longest` bytes long.
    pub fn new(measures: &Measures, longest: usize) -> Self {
        let marks =
            measures.all.iter().map(|measure| (measure.statistic == Statistic::Distinct).then(Vec::new));
        Pairs { marks: marks.collect(), longest, rows: TextBuffer::default(), keys: Vec::new() }
    }

    /// Gives `sink` the pairs of these `rows` of a batch of texts. If there are no other measures, a row's first
    /// pair carries its count too, and the row is taken out of `rows`, as it needs no state of its own.
    pub fn make(
        &mut self,
        batch: Batch,
        values: &[Values],
        rows: &mut Vec<u16>,
        sink: &mut BatchSink,
    ) -> Result<()> {
        let Keys::Texts { bytes, spans: keys } = batch.keys else {
            unreachable!("keys with states are texts")
        };
        let are_all_distinct = self.marks.iter().all(Option::is_some);
        for (index, values) in values.iter().enumerate() {
            let &Values::Texts { bytes: texts, spans } = values else { continue };
            for row in rows.iter().map(|&row| usize::from(row)) {
                let (key, value) = (keys[row], spans[row]);
                if value == Values::NO_TEXT {
                    continue;
                }
                let len = states::LONGEST_HEAD + key.len() + 1 + value.len();
                if len > self.longest {
                    let value = excerpt(value.of(texts));
                    return Err(Error::Memory(format!(
                        "the value {value} is too long for --distinct; raise --max-key"
                    )));
                }
                let room = self.rows.room(len);
                let at = states::write_key(room, bytes, key);
                room[at] = index as u8;
                value.copy_padded(texts, &mut room[at + 1..]);
                let count = if are_all_distinct && index == 0 { batch.weight(row) } else { 0 };
                self.rows.end_row(at + 1 + value.len(), count, sink)?;
            }
        }
        if let (true, Values::Texts { spans, .. }) = (are_all_distinct, values[0]) {
            rows.retain(|&row| spans[usize::from(row)] == Values::NO_TEXT);
        }
        self.rows.flush(sink)
    }

    /// The keys of distinct `pairs`, with the counts that they carry, and values that add one to the measure of each.
    pub fn fold<'a>(&'a mut self, pairs: Batch<'a>) -> (Batch<'a>, Vec<Values<'a>>) {
        let Pairs { marks, keys, .. } = self;
        let Keys::Texts { bytes, spans } = pairs.keys else { unreachable!("pairs are texts") };
        let keys = states::keys(pairs, keys).keys;
        let column = |(index, marks): (usize, &'a mut Option<Vec<i64>>)| {
            let Some(marks) = marks else { return Values::NONE };
            let is_own =
                |&pair: &Span| usize::from(bytes[states::split(bytes, pair).1.start as usize]) == index;
            marks.clear();
            marks.extend(spans.iter().map(|pair| if is_own(pair) { 1 } else { Decimals::NARROW_NONE }));
            Values::Decimals(Decimals::Narrow { scale: 0, digits: marks })
        };
        (Batch { keys, ..pairs }, marks.iter_mut().enumerate().map(column).collect())
    }
}
