//! A table of ranked rows: measures with their points in line, and bars for the column that ranks.

use std::io;

use super::escape::visible;
use super::ranked::Sample;
use super::sink::Sink;
use super::table::{GAP, Table};
use super::{Printer, Tally};
use crate::batch::columns::{Column, Value};
use crate::batch::{KeyType, OwnedKey, RawKey, ValueType};
use crate::decimal::Decimal;
use crate::options::Style;
use crate::report::{Rank, Ranking};

/// The length of a full bar, where bars show a measure.
const FULL_BAR: u64 = 1 << 40;

pub(super) struct Aligned {
    pub table: Table,
    /// The columns that are shown: those of the key, or just the value of a field of `--each`.
    shown: KeyType,
    measures: Vec<Widths>,
    /// The measure that the bars show, and the magnitude that fills one. Without it they show the count.
    bars: Option<(usize, f64)>,
}

/// The room of a measure's column, before the decimal point and from it on.
struct Widths {
    name: String,
    whole: usize,
    decimals: usize,
}

impl Aligned {
    /// The table that starts with `first`, of the key or of one `field` of `--each`.
    pub fn measure(printer: &Printer, ranking: &Ranking, field: Option<&Column>, first: &[Sample]) -> Self {
        let widths = |(index, measure): (usize, &crate::report::MeasureColumn)| {
            let cells = first.iter().map(|row| cell(ranking, index, row.results[index]));
            let (whole, decimals) = cells.fold((0, 0), |(whole, decimals), (text, point)| {
                (point.max(whole), (text.len() - point).max(decimals))
            });
            Widths {
                name: measure.name.clone(),
                whole: whole.max(width_of(&measure.name).saturating_sub(decimals)),
                decimals,
            }
        };
        let measures: Vec<_> = ranking.measures.iter().enumerate().map(widths).collect();
        let barred = match ranking.rank {
            Rank::Count | Rank::Change(_) => None,
            Rank::Measure(index) => Some(index),
            Rank::Unsorted | Rank::Key | Rank::Column(_) => Some(0),
        };
        let barred =
            barred.filter(|&index| ranking.measures.get(index).is_some_and(|measure| !measure.is_time()));
        let bars = barred
            .map(|index| (index, first.iter().map(|row| magnitude(row.results[index])).fold(0.0, f64::max)));

        let shown = field.map_or_else(
            || ranking.key_type.clone(),
            |field| KeyType::uniform(ValueType::Text, [field.name.clone()]),
        );
        let keys: Vec<_> = match field {
            Some(_) => {
                first.iter().map(|row| OwnedKey::Text(field_value(ranking, row.key.as_raw()))).collect()
            }
            None => first.iter().map(|row| row.key.clone()).collect(),
        };
        let taken: usize = measures.iter().map(|widths| GAP + widths.whole + widths.decimals).sum();
        let style = Style {
            width: Some(printer.style.width.unwrap_or(80).saturating_sub(taken as u16)),
            ..printer.style
        };
        let rows =
            keys.iter().zip(first).map(|(key, row)| (key.as_raw(), bar(bars, row.count, &row.results)));
        let mut table = Table::measure(style, &shown, printer.counted, rows);
        // A share of the count would be taken for one of a measure, or of a field.
        table.has_shares = style.percent || measures.is_empty() && field.is_none();
        if shown.columns.is_empty() {
            table.bar_width = 0;
        }
        Aligned { table, shown, measures, bars }
    }

    pub fn header(&self, sink: &mut Sink) -> io::Result<()> {
        self.table.figure_names(sink)?;
        for Widths { name, whole, decimals } in &self.measures {
            sink.put_spaces(GAP + whole + decimals - width_of(name))?;
            visible(name.as_bytes(), sink)?;
        }
        self.table.bar(0, sink)?;
        self.table
            .key(self.shown.columns.iter().map(|column| Value::Text(column.name.as_bytes().into())), sink)
    }

    pub fn row(
        &self,
        ranking: &Ranking,
        key: RawKey,
        tally: Tally,
        results: &[Option<Decimal>],
        sink: &mut Sink,
    ) -> io::Result<()> {
        self.table.figures(tally, sink)?;
        for (index, widths) in self.measures.iter().enumerate() {
            let (text, point) = cell(ranking, index, results[index]);
            sink.put_spaces(GAP + widths.whole.saturating_sub(point))?;
            sink.put(&text)?;
            sink.put_spaces(widths.decimals.saturating_sub(text.len() - point))?;
        }
        self.table.bar(bar(self.bars, tally.count, results), sink)?;
        self.table
            .key(ranking.key_type.values(key).skip(usize::from(!ranking.key_type.each.is_empty())), sink)
    }
}

/// A result as the table shows it, with commas between thousands, and where its decimal point is or would be.
fn cell(ranking: &Ranking, index: usize, result: Option<Decimal>) -> (Vec<u8>, usize) {
    let (measure, mut text) = (&ranking.measures[index], Vec::new());
    result.inspect(|&result| measure.write(result, ranking.round, &mut text));
    let mut point = text.iter().position(|&byte| byte == b'.').unwrap_or(text.len());
    if !measure.is_time() {
        let first_digit = usize::from(text.starts_with(b"-"));
        for at in (first_digit + 1..point).rev().skip(2).step_by(3) {
            text.insert(at, b',');
            point += 1;
        }
    }
    (text, point)
}

fn magnitude(result: Option<Decimal>) -> f64 {
    result.map_or(0.0, |result| result.units().unsigned_abs() as f64)
}

fn bar(bars: Option<(usize, f64)>, count: u64, results: &[Option<Decimal>]) -> u64 {
    bars.map_or(count, |(index, full)| (magnitude(results[index]) / full * FULL_BAR as f64) as u64)
}

/// The value in a key of `--each`, as it is printed.
fn field_value(ranking: &Ranking, key: RawKey) -> Vec<u8> {
    match ranking.key_type.values(key).nth(1) {
        Some(Value::Text(text)) => text.into(),
        Some(Value::Int(int)) => int.to_string().into(),
        Some(Value::Ip(ip)) => ip.to_string().into(),
        None => Vec::new(),
    }
}

fn width_of(name: &str) -> usize {
    visible(name.as_bytes(), &mut io::sink()).unwrap_or(0)
}
