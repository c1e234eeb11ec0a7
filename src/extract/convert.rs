//! A column of cells to the values of its type, for keys, conditions and measures alike.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fearless_simd::{Level, Simd, dispatch};

use super::notes::{Notes, Offsets};
use super::stage::{MISSING, span};
use super::{ints, ips, mismatch, text, url};
use crate::batch::chunk::CHUNK_PADDING;
use crate::batch::columns::{self, ColumnRoom, FieldType, Value};
use crate::batch::{Span, ValueType, numeral};
use crate::time::{Bucket, Bucketer, Moment, Reader, TimeRules, is_ambiguous};

/// What a job's options say about reading any field.
#[derive(Clone, Copy)]
pub(super) struct Rules<'e> {
    pub level: Level,
    pub times: &'e TimeRules,
    pub missing: Option<&'e str>,
    pub trim: bool,
    pub fold_case: bool,
    /// The cells are keys as a report prints them.
    pub printed: bool,
}

impl Rules<'_> {
    /// Whether `cell` is the text that stands in for a missing field.
    pub fn is_stand_in(&self, cell: &[u8]) -> bool {
        self.missing.is_some_and(|missing| missing.as_bytes() == cell)
    }
}

/// Reads the times of one field, and notes the offsets that they have.
pub(super) struct Times {
    name: String,
    reader: Reader,
    offsets: Option<Offsets>,
    /// The offset of the last time, once there has been one.
    last_offset: Option<Option<i32>>,
}

impl Times {
    pub fn new(name: &str, rules: TimeRules) -> Self {
        Times { name: name.into(), reader: Reader::new(rules), offsets: None, last_offset: None }
    }

    #[inline(always)]
    pub fn read(&mut self, bytes: &[u8], cell: Span) -> Option<Moment> {
        let time = self.reader.read(&bytes[cell.start as usize..], cell.len())?;
        if self.last_offset != Some(time.offset) {
            self.last_offset = Some(time.offset);
            self.offsets = Some(Offsets::of(time.offset).and(self.offsets));
        }
        Some(time)
    }

    /// Hands over the offsets of the times so far, unless a zone has put them all on one clock.
    pub fn note_offsets(&mut self, notes: &mut Notes) {
        if let Some(offsets) = self.offsets.take().filter(|_| self.reader.rules().zone().is_none()) {
            notes.offsets(&self.name, offsets);
        }
    }

    /// Notes, at `at`, that `cell` is no time.
    pub fn note_unreadable(&self, at: u32, cell: &[u8], notes: &mut Notes) {
        let rules = self.reader.rules();
        if rules.format().is_none() && is_ambiguous(cell) {
            notes.fail(at, || mismatch::ambiguous_date(cell));
        } else {
            notes.skip(at, || mismatch::no_time(cell, rules));
        }
    }
}

/// What a cell gave, if not the usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exception {
    V6(Ipv6Addr),
    /// The text of `--missing`, which is not of the type.
    StandIn,
    /// It is missing, or not of the type.
    Unreadable,
}

/// Reads one field, batch after batch.
pub(super) struct Converter<'e> {
    rules: Rules<'e>,
    pub field_type: FieldType,
    folds: bool,
    times: Option<(Times, Bucketer)>,
    /// What a blank cell or the text of `--missing` gives, in a column that is not held as text.
    stand_in: Option<Result<i64, Exception>>,
    /// For each row, if the column is not held as text: an integer, a time's key or an IPv4 address.
    pub numbers: Vec<i64>,
    /// For each row, its text: in `copies` if there are any, and else where its cell is.
    spans: Vec<Span>,
    copies: Vec<u8>,
    /// In order of row.
    pub exceptions: Vec<(usize, Exception)>,
}

impl<'e> Converter<'e> {
    /// The most that it holds for each row of a batch, besides copies of texts.
    pub const ROW_MEMORY: usize =
        size_of::<(i64, Span, usize, Exception, ColumnRoom)>() + size_of::<ColumnRoom>();

    pub fn new(name: &str, field_type: FieldType, rules: Rules<'e>) -> Self {
        let times = field_type.bucket().map(|bucket| {
            let time_rules = if rules.printed { rules.times.without_format() } else { rules.times.clone() };
            (Times::new(name, time_rules), Bucketer::new(bucket, rules.times.zone().cloned()))
        });
        let mut converter = Converter {
            rules,
            field_type,
            folds: Self::copies_text(field_type, rules.fold_case),
            times,
            stand_in: None,
            numbers: Vec::new(),
            spans: Vec::new(),
            copies: Vec::new(),
            exceptions: Vec::new(),
        };
        if let Some(missing) = rules.missing.filter(|_| field_type.held_as() != ValueType::Text) {
            let padded = [missing.as_bytes(), &[0; CHUNK_PADDING]].concat();
            converter.read(&padded, &[span(0, missing.len())], 1, &mut Notes::default());
            converter.stand_in = Some(match converter.exceptions[..] {
                [(_, Exception::Unreadable)] => Err(Exception::StandIn),
                [(_, exception)] => Err(exception),
                _ => Ok(converter.numbers[0]),
            });
        }
        converter
    }

    /// Whether a column's text is copied, which may make it half as long again.
    pub fn copies_text(field_type: FieldType, fold_case: bool) -> bool {
        matches!(field_type, FieldType::Lower | FieldType::Host | FieldType::Decimal)
            || fold_case && field_type.held_as() == ValueType::Text
    }

    /// Reads the first of `cells` and every `stride`th after it.
    pub fn read(&mut self, bytes: &[u8], cells: &[Span], stride: usize, notes: &mut Notes) {
        self.exceptions.clear();
        self.copies.clear();
        match self.field_type.held_as() {
            ValueType::Text => self.read_texts(bytes, cells, stride),
            _ => dispatch!(self.rules.level, simd => self.read_numbers(simd, bytes, cells, stride)),
        }
        if let Some((times, _)) = &mut self.times {
            times.note_offsets(notes);
        }
    }

    #[inline(always)]
    fn read_numbers<S: Simd>(&mut self, simd: S, bytes: &[u8], cells: &[Span], stride: usize) {
        let Converter { rules, stand_in, numbers, exceptions, .. } = self;
        numbers.resize(cells.len().div_ceil(stride), 0);
        let rows = numbers.iter_mut().zip(cells.iter().step_by(stride)).enumerate();
        let mut except = |row: usize, cell: Span, exception: Exception| {
            let is_absent = |text: &[u8]| text.trim_ascii().is_empty() || rules.is_stand_in(text);
            let is_absent =
                exception == Exception::Unreadable && cell != MISSING && is_absent(cell.of(bytes));
            stand_in.filter(|_| is_absent).unwrap_or(Err(exception)).unwrap_or_else(|exception| {
                exceptions.push((row, exception));
                0
            })
        };
        match (self.field_type, &mut self.times) {
            (FieldType::Time(bucket), Some((times, bucketer))) => {
                // A year on its own is no time, but it is a year.
                let reads_printed = rules.printed || bucket == Bucket::Year;
                for (row, (number, &cell)) in rows {
                    let key = match if cell == MISSING { None } else { times.read(bytes, cell) } {
                        Some(time) => bucketer.key(time),
                        None if reads_printed && cell != MISSING => {
                            bucket.parse_printed(cell.of(bytes)).and_then(|time| bucketer.key(time))
                        }
                        None => None,
                    };
                    *number = match key {
                        Some(key) => key.0,
                        None => except(row, cell, Exception::Unreadable),
                    };
                }
            }
            (FieldType::Int, _) => {
                for (row, (number, &cell)) in rows {
                    *number = match if cell == MISSING { None } else { ints::parse(simd, bytes, cell) } {
                        Some(int) => int,
                        None => except(row, cell, Exception::Unreadable),
                    };
                }
            }
            (field_type, _) => {
                let (v4_mask, v6_mask) = match field_type {
                    FieldType::Subnet(prefixes) => (prefixes.v4_mask(), prefixes.v6_mask()),
                    _ => (u32::MAX, u128::MAX),
                };
                for (row, (number, &cell)) in rows {
                    *number = match if cell == MISSING { None } else { ips::leading(simd, bytes, cell) } {
                        Some(IpAddr::V4(address)) => (address.to_bits() & v4_mask).into(),
                        Some(IpAddr::V6(address)) => {
                            except(row, cell, Exception::V6((address.to_bits() & v6_mask).into()))
                        }
                        None => except(row, cell, Exception::Unreadable),
                    };
                }
            }
        }
    }

    fn read_texts(&mut self, bytes: &[u8], cells: &[Span], stride: usize) {
        self.spans.clear();
        self.spans.extend(cells.iter().step_by(stride));
        let rules = self.rules;
        match self.field_type {
            FieldType::Host => dispatch!(rules.level, simd => self.narrow(bytes, #[inline(always)] |text| {
                url::usual_host(simd, bytes, text).or_else(|| url::host(text.of(bytes), rules.printed).map(|part| text.part(part)))
            })),
            FieldType::Path => {
                self.narrow(bytes, |text| url::path(text.of(bytes)).map(|part| text.part(part)))
            }
            FieldType::Decimal => {
                self.narrow(bytes, |text| numeral::is_numeral(text.of(bytes)).then_some(text));
                return self.rewrite(bytes, numeral::encode);
            }
            _ if rules.trim => self.narrow(bytes, Some),
            _ if self.spans.iter().fold(false, |any, cell| any | (cell.start == MISSING.start)) => {
                for (row, cell) in self.spans.iter_mut().enumerate().filter(|(_, cell)| **cell == MISSING) {
                    self.exceptions.push((row, Exception::Unreadable));
                    *cell = Span::default();
                }
            }
            _ => {}
        }
        if self.folds {
            dispatch!(rules.level, simd => for cell in &mut self.spans {
                let start = self.copies.len();
                text::fold(simd, bytes, *cell, &mut self.copies);
                *cell = span(start, self.copies.len());
            });
            self.copies.extend_from_slice(&[0; CHUNK_PADDING]);
        }
    }

    /// Copies each text that is not empty from `bytes`, as `write` gives it.
    fn rewrite(&mut self, bytes: &[u8], write: impl Fn(&[u8], &mut Vec<u8>)) {
        for cell in self.spans.iter_mut() {
            let start = self.copies.len();
            if cell.len() > 0 {
                write(cell.of(bytes), &mut self.copies);
            }
            *cell = span(start, self.copies.len());
        }
        self.copies.extend_from_slice(&[0; CHUNK_PADDING]);
    }

    /// Trims each text, and then keeps the part of it that `part` finds.
    #[inline(always)]
    fn narrow(&mut self, bytes: &[u8], part: impl Fn(Span) -> Option<Span>) {
        for (row, cell) in self.spans.iter_mut().enumerate() {
            let trimmed = Some(*cell).filter(|&cell| cell != MISSING).map(|cell| text::trim(bytes, cell));
            *cell = match if let Some(text) = trimmed { part(text) } else { None } {
                Some(part) => part,
                None if trimmed.is_some() && self.rules.is_stand_in(cell.of(bytes)) => *cell,
                None => {
                    self.exceptions.push((row, Exception::Unreadable));
                    Span::default()
                }
            };
        }
    }

    /// The rows that are missing or not of the type.
    pub fn unreadable(&self) -> impl Iterator<Item = usize> {
        self.exceptions
            .iter()
            .filter(|(_, exception)| *exception == Exception::Unreadable)
            .map(|&(row, _)| row)
    }

    /// Notes, at `at`, that `cell` is not of the type.
    pub fn note_unreadable(&self, at: u32, cell: &[u8], notes: &mut Notes) {
        match &self.times {
            Some((times, _)) => times.note_unreadable(at, cell, notes),
            None => notes.skip(at, || mismatch::not_of_type(self.field_type, cell)),
        }
    }

    /// The text of each row, given the bytes that were read. A column that is not held as text has
    /// one only after [`encode`](Self::encode) or [`print`](Self::print).
    pub fn texts<'a>(&'a self, bytes: &'a [u8]) -> (&'a [u8], &'a [Span]) {
        (if self.copies.is_empty() { bytes } else { &self.copies }, &self.spans)
    }

    /// Gives each number the bytes that it has as a column of a key.
    pub fn encode(&mut self) {
        match self.field_type.held_as() {
            ValueType::Text => {}
            ValueType::Int => self.write_each(columns::write_int, |_, _| 0),
            ValueType::Ip => {
                self.write_each(|bits, room| columns::write_ip(v4(bits), room), columns::write_ip)
            }
        }
    }

    /// Gives each number the text that a value of `shown_as` prints as.
    pub fn print(&mut self, shown_as: FieldType) {
        let write = |value: Value, room: &mut [u8; 48]| {
            let text = match shown_as.show(value) {
                Value::Text(text) => text.into_owned(),
                Value::Int(int) => int.to_string().into(),
                Value::Ip(address) => address.to_string().into(),
            };
            room[..text.len()].copy_from_slice(&text);
            text.len()
        };
        let write_ip = |address, room: &mut _| write(Value::Ip(address), room);
        match self.field_type.held_as() {
            ValueType::Text if self.field_type == FieldType::Decimal => {
                let held = std::mem::take(&mut self.copies);
                self.rewrite(&held, numeral::decode);
            }
            ValueType::Text => {}
            ValueType::Int => self.write_each(|int, room| write(Value::Int(int), room), write_ip),
            ValueType::Ip => self.write_each(|bits, room| write_ip(v4(bits), room), write_ip),
        }
    }

    /// Writes each row's number or IPv6 address in at most `N` bytes. Other rows get the empty text.
    #[inline(always)]
    fn write_each<const N: usize>(
        &mut self,
        write: impl Fn(i64, &mut [u8; N]) -> usize,
        write_v6: impl Fn(IpAddr, &mut [u8; N]) -> usize,
    ) {
        let Converter { numbers, spans, copies, exceptions, .. } = self;
        // Neighbours often share a time, and then share its text.
        let shares = self.times.is_some();
        let mut end = 0;
        spans.resize(numbers.len(), Span::default());
        let (mut last_number, mut last_text) = (None, Span::default());
        for (text, &number) in spans.iter_mut().zip(&*numbers) {
            if !shares || last_number != Some(number) {
                (last_number, last_text) =
                    (Some(number), append(copies, &mut end, |room| write(number, room)));
            }
            *text = last_text;
        }
        for &(row, exception) in &*exceptions {
            spans[row] = match exception {
                Exception::V6(address) => append(copies, &mut end, |room| write_v6(address.into(), room)),
                Exception::StandIn | Exception::Unreadable => Span::default(),
            };
        }
        copies.resize(end + CHUNK_PADDING, 0);
    }
}

/// Lets `write` fill up to `N` bytes at `end`, and moves that past those it counts.
#[inline(always)]
fn append<const N: usize>(
    bytes: &mut Vec<u8>,
    end: &mut usize,
    write: impl FnOnce(&mut [u8; N]) -> usize,
) -> Span {
    const GROWTH: usize = 1024;
    let start = *end;
    if bytes.len() < start + N {
        bytes.resize(start + GROWTH, 0);
    }
    *end += write(bytes[start..].first_chunk_mut().expect("room was made"));
    span(start, *end)
}

fn v4(bits: i64) -> IpAddr {
    Ipv4Addr::from_bits(bits as u32).into()
}
