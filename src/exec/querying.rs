//! A pass over stores that are asked a new question: their rows get new keys on the way in.

use super::scanner::{Pass, Scanner};
use crate::aggregate::{Measures, Projection};
use crate::batch::values::Values;
use crate::batch::{Batch, BatchSink, KeyType, Keys, RawKey, TextBuffer, states};
use crate::error::{Error, Result};
use crate::extract::query::{Query, Regrouper};
use crate::extract::stage::Destination;
use crate::extract::{Fault, Remarks};
use crate::store::{Reading, Store};
use crate::table::KeyFilter;

/// Some of a store's rows under the keys that a [`Query`] gives them.
#[derive(Clone, Copy)]
pub(super) struct Regrouped<'a> {
    /// Weighted by the counts of the rows.
    pub keys: Batch<'a>,
    /// A column for each of the selection's values.
    pub values: &'a [Values<'a>],
    /// For each key, which row of `stored` it came from.
    pub rows: &'a [u64],
    pub stored: Batch<'a>,
}

/// What a thread takes for a query of `stores`, beside its worker.
pub(super) fn thread_memory(stores: &[Store]) -> usize {
    Reading::MEMORY
        + Regrouper::MEMORY
        + 2 * TextBuffer::MEMORY
        + 6 * stores.iter().map(Store::longest_key).max().unwrap_or(0)
}

/// What messages say in place of a line of a file.
pub(super) fn place(stores: &[Store]) -> String {
    let more = if stores.len() > 1 { " or another store" } else { "" };
    format!("a row of {}{more}", stores[0].dir().display())
}

/// Gives `take` this thread's share of the stores' rows, as far as `query` keeps them.
pub(super) fn regroup(
    scanner: &Scanner,
    query: &Query,
    pass: &Pass,
    mut take: impl FnMut(Regrouped) -> Result<()>,
) -> Result<Remarks> {
    let extractor = &scanner.parser.extractor;
    let (mut regrouper, mut counts) = (Regrouper::new(query, extractor, scanner.limits.max_key), Vec::new());
    pass.stored_batches(|partition, stored| {
        let mut sink = |keys: Batch<'_>, values: &[Values<'_>]| {
            let rows = keys.weights.expect("rows are weighted by their numbers");
            counts.clear();
            counts.extend(rows.iter().map(|&row| stored.weight(row as usize)));
            take(Regrouped { keys: Batch { weights: Some(&counts), ..keys }, values, rows, stored })
        };
        let keys =
            (0..stored.len()).map(|row| key_of(stored, row, &query.stored, !query.stored_with.is_empty()));
        let taken = match extractor.spec.measures.is_empty() {
            true => regrouper.take(keys, partition, Destination::Batches(&mut |keys| sink(keys, &[]))),
            false => regrouper.take(keys, partition, Destination::Values(&mut sink)),
        };
        taken.map_err(|fault| match fault {
            Fault::Other(error) => error,
            Fault::At(_, cause) => {
                Error::io(format_args!("count {}", place(&scanner.stores)))(std::io::Error::other(cause))
            }
        })
    })?;
    Ok(regrouper.into_remarks())
}

fn key_of<'a>(rows: Batch<'a>, row: usize, key_type: &KeyType, has_states: bool) -> RawKey<'a> {
    match rows.keys {
        Keys::Texts { bytes, spans } if has_states => {
            states::raw_key(states::split(bytes, spans[row]).0.of(bytes), key_type.is_numeric())
        }
        _ => rows.key(row),
    }
}

/// Whether some of the job's `measures` are not the store's own, so that its rows are counted with their values.
pub(super) fn counts_with_values(query: &Query, measures: &Measures) -> bool {
    query.stored_measures.contains(&None) || measures.has_presence()
}

/// Carries the states of a store's own measures over to the new keys of their rows.
pub(super) struct StoredMeasures {
    projection: Projection,
    /// Whether the rows are counted here.
    has_counts: bool,
    are_numeric: bool,
    keys: TextBuffer,
    rows: TextBuffer,
}

impl StoredMeasures {
    /// `None` if all the job's `measures` are of key columns.
    pub fn new(query: &Query, measures: &Measures, key_type: &KeyType) -> Result<Option<Self>> {
        let sources = &query.stored_measures;
        let Some(stored) = Measures::new(&query.stored_with).filter(|_| sources.iter().any(Option::is_some))
        else {
            return Ok(None);
        };
        Ok(Some(StoredMeasures {
            projection: Projection::new(&stored, measures, sources)?,
            has_counts: !counts_with_values(query, measures),
            are_numeric: key_type.is_numeric(),
            keys: TextBuffer::default(),
            rows: TextBuffer::default(),
        }))
    }

    /// Gives `sink` a row with states for each of `rows` that is marked and that `filter` lets through.
    pub fn send(
        &mut self,
        rows: Regrouped,
        filter: &KeyFilter,
        marks: &mut [bool],
        sink: &mut BatchSink,
    ) -> Result<()> {
        let Keys::Texts { bytes: stored_bytes, spans: stored } = rows.stored.keys else {
            return Err(Error::Damaged {
                file: "a store".into(),
                cause: "it has measures, but a row has no states".into(),
            });
        };
        let (bytes, spans) = states::texts_of(rows.keys.keys, self.are_numeric, &mut self.keys);
        filter.mark(Batch { keys: Keys::Texts { bytes, spans }, weights: None }, marks);
        for index in (0..spans.len()).filter(|&index| marks[index]) {
            let (_, state) = states::split(stored_bytes, stored[rows.rows[index] as usize]);
            let room = self.rows.room(spans[index].len() + state.len() + states::MOST_STATE);
            let at = states::write_key(room, bytes, spans[index]);
            let len = at + self.projection.write(stored_bytes, state, &mut room[at..])?;
            self.rows.end_row(len, if self.has_counts { rows.keys.weight(index) } else { 0 }, sink)?;
        }
        self.rows.flush(sink)
    }
}
