//! Ranked rows as text: their measures in each format, and a table for each field of `--each`.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::aligned::Aligned;
use super::sink::Sink;
use super::{Printer, Tally};
use crate::batch::columns::{FIRST_FIELD, Value};
use crate::batch::{OwnedKey, RawKey, Rows, TextRow};
use crate::decimal::Decimal;
use crate::error::{Error, Result};
use crate::options::Format;
use crate::report::{Rank, Ranking, Render};

/// Prints the rows that a [`Ranking`] made.
struct RankedPrinter {
    printer: Printer,
    ranking: Ranking,
    /// What comes before each measure in a row.
    lead_ins: Vec<Vec<u8>>,
    /// One table, or one for each field of `--each`; and the one that the last row was in.
    tables: Vec<Aligned>,
    last_table: AtomicUsize,
}

/// A row among the first, by which a table is measured.
pub(super) struct Sample {
    pub key: OwnedKey,
    pub count: u64,
    pub results: Vec<Option<Decimal>>,
}

impl Printer {
    /// This printer, for the rows that `ranking` makes if there is one.
    pub fn of_rows(self, ranking: Option<&Ranking>) -> Result<Box<dyn Render>> {
        Ok(match ranking {
            Some(ranking) => Box::new(RankedPrinter::new(self, ranking.clone())?),
            None => Box::new(self),
        })
    }
}

impl RankedPrinter {
    fn new(mut printer: Printer, ranking: Ranking) -> Result<Self> {
        if printer.style.percent && !ranking.key_type.each.is_empty() {
            return Err(Error::Usage(
                "--percent is about one field; count it with -f, or leave --percent out".into(),
            ));
        }
        // Groups come by key, whatever ranks the rows within them.
        printer.gaps.take_if(|_| {
            ranking.group_columns == 0 && (ranking.rank, ranking.lowest_first) != (Rank::Key, true)
        });
        let lead_in = |name: &String| match printer.style.format {
            Format::Jsonl => format!(",{}:", serde_json::Value::from(name.as_str())).into_bytes(),
            Format::Csv => b",".into(),
            _ => b"\t".into(),
        };
        let lead_ins = ranking.measures.iter().map(|measure| lead_in(&measure.name)).collect();
        Ok(RankedPrinter { printer, ranking, lead_ins, tables: Vec::new(), last_table: usize::MAX.into() })
    }

    /// Which table `key` belongs in.
    fn table_of(&self, key: RawKey) -> usize {
        match key {
            RawKey::Text(&[field, ..]) if !self.ranking.key_type.each.is_empty() => {
                usize::from(field - FIRST_FIELD)
            }
            _ => 0,
        }
    }

    fn measure_tables(&mut self, first: &[Rows]) {
        let (ranking, mut room) = (&self.ranking, Vec::new());
        let mut samples: Vec<Vec<_>> = (0..ranking.key_type.each.len().max(1)).map(|_| Vec::new()).collect();
        for (row, count) in first.iter().flat_map(|rows| rows.iter()).take(Printer::LEADING_ROWS) {
            let mut results = Vec::new();
            let key = ranking.read(row, &mut room, &mut results);
            samples[self.table_of(key)].push(Sample { key: key.to_owned(), count, results });
        }
        let table = |(index, samples): (usize, &Vec<Sample>)| {
            Aligned::measure(&self.printer, ranking, ranking.key_type.each.get(index), samples)
        };
        self.tables = samples.iter().enumerate().map(table).collect();
    }

    fn csv_header(&self, sink: &mut Sink) -> io::Result<()> {
        let Ranking { key_type, measures, .. } = &self.ranking;
        let shares: &[_] = if self.printer.style.percent { &["percent", "running_percent"] } else { &[] };
        let keys = key_type.columns.iter().map(|column| &*column.name);
        let names = keys
            .chain(["count"])
            .chain(shares.iter().copied())
            .chain(measures.iter().map(|measure| &*measure.name));
        self.printer.columns(names.map(|name| Value::Text(name.as_bytes().into())), sink)?;
        sink.put(b"\n")
    }

    fn key(&self, (key, padded): (RawKey, &[u8]), sink: &mut Sink) -> io::Result<()> {
        match (&self.printer.plain, key) {
            (Some(plain), RawKey::Text(text)) if plain.put_key(&self.printer, text, padded, sink)? => Ok(()),
            _ => self.printer.columns(self.printer.key_type.values(key), sink),
        }
    }

    /// Writes a row in a format other than a table. `cell` is scratch space.
    fn row(
        &self,
        (key, padded): (RawKey, &[u8]),
        tally: Tally,
        results: &[Option<Decimal>],
        cell: &mut Vec<u8>,
        sink: &mut Sink,
    ) -> io::Result<()> {
        let (printer, has_key) = (&self.printer, !self.ranking.key_type.columns.is_empty());
        let format = printer.style.format;
        let measures = |cell: &mut Vec<u8>, sink: &mut Sink| {
            cell.clear();
            for ((measure, result), lead_in) in self.ranking.measures.iter().zip(results).zip(&self.lead_ins)
            {
                let quote = (format == Format::Jsonl && measure.is_time()).then_some(b'"');
                match lead_in[..] {
                    [separator] => cell.push(separator),
                    _ => cell.extend_from_slice(lead_in),
                }
                match *result {
                    Some(result) => {
                        cell.extend(quote);
                        measure.write(result, self.ranking.round, cell);
                        cell.extend(quote);
                    }
                    None if format == Format::Jsonl => cell.extend_from_slice(b"null"),
                    None => {}
                }
            }
            sink.put(cell)
        };
        if matches!(format, Format::Csv | Format::Jsonl) {
            match (format, has_key) {
                (Format::Csv, false) => {}
                (Format::Csv, true) => self.key((key, padded), sink).and_then(|()| sink.put(b","))?,
                (_, false) => sink.put(br#"{"count":"#)?,
                (_, true) => printer.json_key(key, sink).and_then(|()| sink.put(br#","count":"#))?,
            }
            printer.figures(tally, sink)?;
            measures(cell, sink)?;
            return sink.put(if format == Format::Csv { b"\n" } else { b"}\n" });
        }
        printer.figures(tally, sink)?;
        measures(cell, sink)?;
        if has_key {
            sink.put(if format == Format::Uniq && results.is_empty() { b" " } else { b"\t" })?;
            self.key((key, padded), sink)?;
        }
        sink.put(&[printer.terminator])
    }
}

impl Render for RankedPrinter {
    fn begin(&mut self, counted: u64, first: &[Rows], out: &mut dyn Write) -> io::Result<()> {
        self.printer.counted = counted;
        match self.printer.style.format {
            Format::Csv => Sink::with(out, |sink| self.csv_header(sink)),
            Format::Table => {
                self.measure_tables(first);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn render(&self, rows: Rows, counted_before: u64, out: &mut dyn Write) -> io::Result<()> {
        let Rows::Texts { bytes, rows } = rows else { unreachable!("ranked rows are texts") };
        let mut tally = Tally { count: 0, running: counted_before };
        let (mut room, mut results, mut cell) = (Vec::new(), Vec::new(), Vec::new());
        Sink::with(out, |sink| {
            for &TextRow { key: row, count } in rows {
                let (key, padded) = self.ranking.read_padded(bytes, row, &mut room, &mut results);
                let tally = tally.next(count);
                if self.tables.is_empty() {
                    self.row((key, padded), tally, &results, &mut cell, sink)?;
                    continue;
                }
                let index = self.table_of(key);
                let (table, last) = (&self.tables[index], self.last_table.swap(index, Relaxed));
                if last != index {
                    sink.put(if last == usize::MAX { b"" } else { b"\n" })?;
                    table.header(sink)?;
                }
                self.printer.gap_before(key, &table.table, sink)?;
                table.row(&self.ranking, key, tally, &results, sink)?;
            }
            Ok(())
        })
    }

    fn is_serial(&self) -> bool {
        self.printer.style.format == Format::Table
    }
}
