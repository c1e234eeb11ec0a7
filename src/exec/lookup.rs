//! The counts of given keys, which take one pass and no partitions.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};

use super::scanner::{Flow, Scanner};
use crate::batch::{Batch, KEY_PADDING, NumberRow, OwnedKey, Router, Rows, Span, TextRow};
use crate::error::Result;
use crate::extract::lists::Lookup;
use crate::progress::{Phase, Progress};
use crate::report::{Printer, Render, write_error};
use crate::store::{Reading, Store};
use crate::sys::sync::parallel;
use crate::table::KeyFilter;

/// What one row takes while it is written, besides two copies of its text.
pub(super) const ROW_MEMORY: usize = 128;

/// The tally of all the input.
pub(crate) fn count(scanner: &Scanner, lookup: &Lookup) -> Result<Vec<u64>> {
    let tallies = if has_only_stored_keys(scanner) && lookup.keys().is_some() {
        count_in_stores(scanner, lookup)?
    } else {
        let add = |tally: &mut Vec<u64>, batch: Batch| {
            lookup.add(batch, tally);
            Ok(Flow::Continue)
        };
        scanner.pass(&KeyFilter::default(), || Ok(vec![0; lookup.tally_len()]), add)?.unwrap_or_default()
    };
    Ok((0..lookup.tally_len()).map(|index| tallies.iter().map(|tally| tally[index]).sum()).collect())
}

fn has_only_stored_keys(scanner: &Scanner) -> bool {
    !scanner.stores.is_empty() && scanner.input.stored_bytes() == Some(0) && scanner.query.is_none()
}

/// Refuses a time that is written unlike all of the input's, once that has been counted.
pub(super) fn check_offsets(scanner: &Scanner, lookup: &Lookup) -> Result<()> {
    let extractor = &scanner.parser.extractor;
    lookup.check_offsets(extractor, |column, has_offset| match has_only_stored_keys(scanner) {
        true => stores_have_only(scanner, column, has_offset),
        false => {
            Ok(scanner.totals().remarks.has_offsets(&extractor.selection.key[column].name)
                == Some(has_offset))
        }
    })
}

/// Whether the stores have times in `column`, and each is as `has_offset` says. The first that is not ends the search.
fn stores_have_only(
    Scanner { engine, stores, .. }: &Scanner,
    column: usize,
    has_offset: bool,
) -> Result<bool> {
    let progress = Progress::default();
    let (reading, mut are_all) = (Reading::all(stores, &progress), None);
    reading.feed(&mut |_, batch| {
        let offsets = batch.iter().flat_map(|(key, _)| engine.key_type.offsets(key));
        for (_, own) in offsets.filter(|&(own, _)| own == column) {
            are_all = Some(are_all != Some(false) && own == has_offset);
        }
        if are_all == Some(false) {
            reading.stop();
        }
        engine.progress.advance(0)
    })?;
    Ok(are_all == Some(true))
}

/// Reads only the partitions that the keys belong to.
fn count_in_stores(scanner: &Scanner, lookup: &Lookup) -> Result<Vec<Vec<u64>>> {
    let Scanner { engine, stores, .. } = scanner;
    let homes = |store: &Store| -> BTreeSet<_> {
        let router = Router::published(store.partitions()).for_keys(&engine.key_type);
        lookup.keys().into_iter().flatten().map(|key| router.key(key) as u32).collect()
    };
    let parts = || stores.iter().flat_map(|store| homes(store).into_iter().map(move |index| (store, index)));
    let bytes = parts().map(|(store, index)| store.parts()[index as usize].bytes).sum();
    scanner.note_stored_totals(bytes)?;
    engine.progress.begin(Phase::Read, 1, Some(bytes));
    let reading = Reading::new(parts(), &engine.progress);
    let count = |_| {
        let mut tally = vec![0; lookup.tally_len()];
        reading.feed(&mut |_, batch| {
            lookup.add(batch, &mut tally);
            Ok(())
        })?;
        Ok(tally)
    };
    parallel(0..parts().take(engine.memory.threads).count(), || reading.stop(), count)
}

/// Writes the rows of `lookup` with their counts in `tally`, in the order given.
pub(crate) fn write(
    lookup: &Lookup,
    tally: &[u64],
    counted: u64,
    render: &mut dyn Render,
    out: &mut dyn Write,
) -> Result<()> {
    let found: Vec<_> = lookup.rows(tally).collect();
    let mut bytes = Vec::new();
    let mut texts = Vec::new();
    let mut numbers = Vec::new();
    for &(ref key, count) in &found {
        match key {
            &OwnedKey::Number(key) => numbers.push(NumberRow { key, count }),
            OwnedKey::Text(text) => {
                let start = bytes.len() as u32;
                bytes.extend_from_slice(text);
                texts.push(TextRow { key: Span { start, end: bytes.len() as u32 }, count });
            }
        }
    }
    bytes.extend([0; KEY_PADDING]);
    let (mut numbers, mut texts) = (numbers.chunks(1), texts.chunks(1));
    let mut row = |key: &OwnedKey| match key {
        OwnedKey::Number(_) => numbers.next().map(Rows::Numbers),
        OwnedKey::Text(_) => texts.next().map(|rows| Rows::Texts { bytes: &bytes, rows }),
    };
    let rows: Vec<_> = found.iter().filter_map(|(key, _)| row(key)).collect();

    let (mut out, mut before) = (BufWriter::new(out), 0u64);
    render.begin(counted, &rows[..rows.len().min(Printer::LEADING_ROWS)], &mut out).map_err(write_error)?;
    for row in rows {
        render.render(row, before, &mut out).map_err(write_error)?;
        before = before.saturating_add(row.counted());
    }
    out.flush().map_err(write_error)
}
