//! A batch of rows to keys: the conditions, the weights and the values, and then the stages.
//!
//! Each step takes one column of the whole batch. While no row is dropped, no cell is copied.

use super::conditions::Conditions;
use super::cut::{Cut, Selected};
use super::field::type_hint;
use super::measured::Measured;
use super::notes::Reason;
use super::remarks::Remarks;
use super::selection::Field;
use super::stage::{COPY_LIMIT, Destination, MISSING, Output, Pieces, ROW_NUMBERS, Stage};
use super::{Extractor, mismatch, numbers};
use crate::batch::Span;
use crate::error::{Result, excerpt};
use crate::options::Layout;

/// Says why a record lacks a field, given the layout, the name of the field and the record.
pub(crate) type NoField = fn(Layout, &str, &[u8]) -> Reason;

/// Where texts are copied, a batch has one record or no more than this many bytes of them.
pub(super) const COPIED_BATCH: usize = 4 * COPY_LIMIT;

pub(super) struct Keyer<'e> {
    extractor: &'e Extractor,
    no_field: NoField,
    /// The key's cells are all that a row has, in their order.
    is_all_key: bool,
    conditions: Conditions<'e>,
    measured: Measured<'e>,
    /// One chain, or one for each field of `--each`.
    chains: Vec<Box<dyn Stage + 'e>>,
    selected: Selected,
    weights: Vec<u64>,
    /// The cells that go down a chain, and the weights or numbers of their rows.
    cells: Vec<Span>,
    tags: Vec<u64>,
    /// The fields whose absence is no skip, and that no record has had yet.
    unseen: Vec<&'e Field>,
    /// How many records the conditions dropped, and how many they kept.
    dropped: u64,
    kept: u64,
}

impl<'e> Keyer<'e> {
    pub fn new(extractor: &'e Extractor, no_field: NoField) -> Self {
        let Extractor { spec, selection, .. } = extractor;
        Keyer {
            extractor,
            no_field,
            is_all_key: spec.each.is_empty()
                && selection.key.iter().map(|field| field.slot).eq(0..selection.width()),
            conditions: Conditions::new(
                spec,
                extractor.plain_rules(),
                &selection.conditions,
                &extractor.tests,
            ),
            measured: Measured::new(spec, extractor.value_rules(), &selection.values),
            chains: extractor.row_chains(),
            selected: Selected::default(),
            weights: Vec::new(),
            cells: Vec::new(),
            tags: Vec::new(),
            unseen: extractor.optional_fields().collect(),
            dropped: 0,
            kept: 0,
        }
    }

    pub fn take(&mut self, mut cut: Cut, out: &mut Output) -> Result<()> {
        self.unseen.retain(|field| (0..cut.len()).all(|row| cut.cell(row, field.slot) == MISSING));
        while cut.len() > 0 {
            let mut rows = cut.len().min(self.extractor.batch_rows());
            if self.extractor.copied_texts > 0 {
                rows = cut.wholes[..rows].partition_point(|whole| {
                    whole.start.abs_diff(cut.wholes[0].start) as usize <= COPIED_BATCH
                });
            }
            self.take_batch(&cut.split_off(rows.max(1)), out)?;
        }
        Ok(())
    }

    /// Takes cells that are each a key as they are, and have been counted already.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    pub fn take_counted(&mut self, pieces: Pieces, out: &mut Output) -> Result<()> {
        self.chains[0].take(pieces, out)
    }

    fn take_batch(&mut self, cut: &Cut, out: &mut Output) -> Result<()> {
        let Extractor { spec, selection, .. } = self.extractor;
        self.selected.reset(cut.len());
        self.dropped += self.conditions.apply(cut, &mut self.selected, &mut out.notes) as u64;
        self.kept += self.selected.len() as u64;
        if let Destination::List(lister) = &mut out.destination {
            lister.begin(cut.records, self.selected.rows());
        }
        if self.selected.len() > 0
            && cut.cells.iter().fold(false, |any, cell| any | (cell.start == MISSING.start))
        {
            let key = if spec.each.is_empty() { &selection.key[..] } else { &[] };
            for field in key.iter().chain(&selection.weight) {
                self.skip_lacking(cut, field, |cell| cell == MISSING, out);
            }
        }
        let weight = selection.weight.as_ref().filter(|_| !out.destination.is_for_records());
        if let (Some(field), Some(missing)) = (weight, &spec.missing)
            && missing.parse::<u64>().is_err()
        {
            self.skip_lacking(cut, field, |cell| cell.of(cut.bytes) == missing.as_bytes(), out);
        }
        if matches!(out.destination, Destination::Values(_)) {
            self.measured.read(cut, &mut self.selected, &mut out.notes);
        }
        if let Some(field) = weight {
            self.read_weights(cut, field, out);
        }
        if self.selected.len() > 0 {
            (0..self.chains.len()).try_for_each(|chain| self.send(cut, chain, weight.is_some(), out))?;
        }
        match &mut out.destination {
            Destination::Records(grouper) => grouper.deliver(cut.text, cut.records),
            _ => Ok(()),
        }
    }

    fn skip_lacking(
        &mut self,
        cut: &Cut,
        field: &Field,
        is_lacking: impl Fn(Span) -> bool,
        out: &mut Output,
    ) {
        let (no_field, layout) = (self.no_field, self.extractor.spec.layout);
        self.selected.retain(|_, row| {
            let lacks = is_lacking(cut.cell(row, field.slot));
            if lacks {
                out.notes
                    .skip(cut.place(row), || no_field(layout, &field.name, cut.records[row].of(cut.text)));
            }
            !lacks
        });
    }

    fn read_weights(&mut self, cut: &Cut, field: &Field, out: &mut Output) {
        let spelling = numbers::spelling(&self.extractor.spec, cut.header, field.slot);
        self.weights.clear();
        self.weights.extend(self.selected.rows().iter().map(|&row| {
            let cell = cut.cell(row as usize, field.slot);
            numbers::weight(cut.bytes, cell, spelling).unwrap_or_else(|misread| {
                out.notes.fail(cell.start, || {
                    mismatch::no_number_to_add(cell.of(cut.bytes), misread, self.extractor.spec.layout)
                });
                0
            })
        }));
    }

    /// Sends the key's cells of the selected rows down one of the chains.
    fn send(&mut self, cut: &Cut, chain: usize, is_weighted: bool, out: &mut Output) -> Result<()> {
        let Extractor { spec, selection, key_type, .. } = self.extractor;
        let (rows, weights) = (self.selected.rows(), is_weighted.then_some(&self.weights[..]));
        let mut tags = match out.destination {
            Destination::Batches(_) => weights,
            Destination::Values(_) => Some(&ROW_NUMBERS[..rows.len()]),
            Destination::Records(_) | Destination::List(_) => Some(rows),
        };
        let cells = &mut self.cells;
        cells.clear();
        let spans = match &selection.key[..] {
            _ if key_type.columns.is_empty() => {
                cells.resize(rows.len(), Span::default());
                cells
            }
            [] if self.selected.is_all() => cut.wholes,
            [] => {
                cells.extend(rows.iter().map(|&row| cut.wholes[row as usize]));
                cells
            }
            _ if self.is_all_key && self.selected.is_all() => cut.cells,
            key if key.len() == 1 || !spec.each.is_empty() => {
                let slot = key[chain].slot;
                match self.selected.is_all() {
                    true => cells.extend(cut.cells.chunks_exact(cut.width).map(|row| row[slot])),
                    false => cells.extend(rows.iter().map(|&row| cut.cell(row as usize, slot))),
                }
                if !spec.each.is_empty() && cells.contains(&MISSING) {
                    let present =
                        tags.into_iter().flatten().zip(&*cells).filter(|(_, cell)| **cell != MISSING);
                    self.tags.clear();
                    self.tags.extend(present.map(|(&tag, _)| tag));
                    tags = tags.and(Some(&self.tags));
                    cells.retain(|&cell| cell != MISSING);
                }
                cells
            }
            key => {
                cells.resize(rows.len() * key.len(), MISSING);
                for (column, field) in key.iter().enumerate() {
                    for (cells, &row) in cells.chunks_exact_mut(key.len()).zip(rows) {
                        cells[column] = cut.cell(row as usize, field.slot);
                    }
                }
                cells
            }
        };
        let (pieces, chain) = (Pieces { bytes: cut.bytes, spans, weights: tags }, &mut *self.chains[chain]);
        if !matches!(out.destination, Destination::Values(_)) {
            return chain.take(pieces, out);
        }
        out.intercept(chain, pieces, |keys, out| match &mut out.destination {
            Destination::Values(sink) => self.measured.deliver(keys, cut.bytes, weights, sink),
            _ => unreachable!("the destination is the same"),
        })
    }

    /// Adds what the conditions did, and which fields were never there.
    pub fn remark(&self, remarks: &mut Remarks) {
        remarks.add_records(self.dropped, self.kept);
        for field in self.extractor.optional_fields() {
            let hint = type_hint(&field.name).map_or(String::new(), |hint| format!("; {hint}"));
            let notice = format!("no record has the field {}{hint}", excerpt(field.name.as_bytes()));
            remarks.add_doubt(notice, !self.unseen.contains(&field));
        }
        for ((field, clause), has_held) in
            self.extractor.selection.conditions.iter().zip(self.conditions.have_held())
        {
            if let Some(advice) = clause.advice(&field.name) {
                remarks.add_doubt(advice, has_held && !clause.is_like_a_glob());
            }
        }
    }
}
