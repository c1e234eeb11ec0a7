//! One thread's extraction: a chunk in, batches of keys out.

use super::chain::Feed;
use super::lines::{Lines, mend_lone_crs};
use super::records::{Grouper, HeldKeys, RecordSink};
use super::rows::{Rows, Table};
use super::skips::{Fault, Skips};
use super::stage::{Destination, Output, Pieces, Stage, span};
use super::{Extractor, Limits, csv, json};
use crate::input::Chunk;
use crate::key::BatchSink;
use crate::plan::Layout;

pub(crate) struct Worker<'e> {
    extractor: &'e Extractor,
    limits: Limits,
    /// Takes whole chunks, where lines are only cut into pieces and need not be found.
    stream: Option<Box<dyn Stage + 'e>>,
    /// Made when it is first needed, since a worker that streams may never need it.
    by_record: Option<ByRecord<'e>>,
    held: HeldKeys,
    skips: Skips,
}

/// The general path, which finds each record.
struct ByRecord<'e> {
    parser: Parser,
    table: Table<'e>,
}

enum Parser {
    Lines(Lines),
    Json(Lines, json::Parser),
    Csv(csv::Parser),
}

impl<'e> Worker<'e> {
    pub(super) fn new(extractor: &'e Extractor, limits: Limits) -> Self {
        let stream = extractor.streams().then(|| extractor.chain(Feed::Chunks));
        Worker {
            extractor,
            limits,
            stream,
            by_record: None,
            held: HeldKeys::default(),
            skips: Skips::default(),
        }
    }

    /// Gives all the keys of a chunk to `sink`, in no set order. The chunk must end on the
    /// extractor's [`boundary`](Extractor::boundary).
    pub fn extract(&mut self, mut chunk: Chunk, sink: &mut BatchSink) -> Result<(), Fault> {
        let mut out = Output::new(Destination::Batches(sink), self.limits.max_key);
        if let Some(stream) = &mut self.stream {
            let len = chunk.text().len();
            chunk.padded[len..len + 2].fill(self.extractor.lines.terminator);
            out.mid_record = chunk.mid_record;
            stream.take(Pieces::new(chunk.padded, &[span(0, len)], &[]), &mut out)?;
        } else {
            self.by_record.get_or_insert_with(|| ByRecord::new(self.extractor)).run(&mut chunk, &mut out)?;
        }
        out.notes.settle(&chunk, self.extractor.spec.strict, &mut self.skips)
    }

    /// Gives `sink` each record of a chunk that has a key, in order, with its keys. The chunk must
    /// end on the extractor's [`record_boundary`](Extractor::record_boundary). Weights are not read.
    pub fn records(&mut self, mut chunk: Chunk, sink: &mut RecordSink) -> Result<(), Fault> {
        let mut out =
            Output::new(Destination::Records(Grouper { held: &mut self.held, sink }), self.limits.max_key);
        self.by_record.get_or_insert_with(|| ByRecord::new(self.extractor)).run(&mut chunk, &mut out)?;
        out.notes.settle(&chunk, self.extractor.spec.strict, &mut self.skips)
    }

    pub fn into_skips(self) -> Skips {
        self.skips
    }
}

impl<'e> ByRecord<'e> {
    fn new(extractor: &'e Extractor) -> Self {
        let lines = || Lines::new(extractor.level, extractor.lines);
        let parser = match extractor.spec.layout {
            Layout::Json => {
                Parser::Json(lines(), json::Parser::new(extractor.level, &extractor.selection.names))
            }
            Layout::Csv { .. } => Parser::Csv(csv::Parser::new(extractor.level)),
            _ => Parser::Lines(lines()),
        };
        ByRecord { parser, table: Table::new(extractor, extractor.chain(Feed::Fields)) }
    }

    fn run(&mut self, chunk: &mut Chunk, out: &mut Output) -> Result<(), Fault> {
        if let Parser::Lines(lines) | Parser::Json(lines, _) = &self.parser
            && lines.rules.drops_cr
        {
            mend_lone_crs(chunk);
        }
        let chunk = &*chunk;
        let (text, len, mut at) = (&*chunk.padded, chunk.text().len(), 0);
        let mut rows = Rows { text, table: &mut self.table, out };
        match &mut self.parser {
            Parser::Lines(lines) => {
                while at < len {
                    let records = lines.next_batch(text, &mut at, len);
                    rows.filter(records);
                    rows.cut(records)?;
                }
            }
            Parser::Csv(parser) => parser.parse(chunk, &mut rows)?,
            Parser::Json(lines, parser) => {
                let mut at_top = chunk.start.offset == 0;
                while at < len {
                    let records = lines.next_batch(text, &mut at, len);
                    if let Some(first) = records.first()
                        && std::mem::take(&mut at_top)
                        && let Some(cause) = json::not_json_lines(first.of(text))
                    {
                        return Err(Fault::At(chunk.position(first.start as usize), cause.into()));
                    }
                    rows.filter(records);
                    parser.parse(text, records, &mut rows)?;
                }
            }
        }
        Ok(rows.flush()?)
    }
}
