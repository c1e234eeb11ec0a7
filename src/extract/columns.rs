//! Rows of several pieces to one key of several columns.

use fearless_simd::Level;

use super::skips::Reason;
use super::stage::{Output, Pieces, Stage, Texts};
use super::{hints, ints, ips, text};
use crate::error::Result;
use crate::key::columns::{self, Value};
use crate::key::{KeyType, Span, ValueType};
use crate::plan::KeySpec;

pub(super) struct Columns {
    level: Level,
    width: usize,
    values: ValueType,
    trim: bool,
    fold_case: bool,
    folded: Vec<u8>,
    keys: Texts,
}

impl Columns {
    pub fn new(level: Level, key_type: &KeyType, spec: &KeySpec) -> Self {
        Columns {
            level,
            width: key_type.columns.len(),
            values: key_type.values,
            trim: spec.trim,
            fold_case: spec.fold_case,
            folded: Vec::new(),
            keys: Texts::default(),
        }
    }

    /// Appends one column to the key being built. Returns false if the piece is not of the type.
    #[inline(always)]
    fn push_column(&mut self, index: usize, bytes: &[u8], piece: Span) -> bool {
        let piece = if self.trim { text::trim(bytes, piece) } else { piece };
        let value = match self.values {
            ValueType::Text if self.fold_case => {
                self.folded.clear();
                text::fold(bytes, piece, &mut self.folded);
                Some(Value::Text(self.folded[..].into()))
            }
            ValueType::Text => Some(Value::Text(piece.of(bytes).into())),
            ValueType::Int => ints::parse(bytes, piece).map(Value::Int),
            ValueType::Ip => ips::leading(self.level, bytes, piece).map(Value::Ip),
        };
        value.map(|value| columns::push(&mut self.keys.bytes, index, &value)).is_some()
    }

    fn mismatch(&self, piece: &[u8]) -> Reason {
        let (cause, _) =
            if self.values == ValueType::Int { hints::no_integer(piece) } else { hints::no_address(piece) };
        (cause, Some("every column must be of that type; without --ints or --ips, columns are text".into()))
    }
}

impl Stage for Columns {
    fn take(&mut self, pieces: Pieces, out: &mut Output) -> Result<()> {
        'rows: for (row, cells) in pieces.spans.chunks_exact(self.width).enumerate() {
            let start = self.keys.bytes.len();
            for (index, &cell) in cells.iter().enumerate() {
                if !self.push_column(index, pieces.bytes, cell) {
                    self.keys.bytes.truncate(start);
                    out.notes.skip(cell.start, || self.mismatch(cell.of(pieces.bytes)));
                    continue 'rows;
                }
                if self.keys.bytes.len() - start > out.max_key {
                    break;
                }
            }
            self.keys.close(start, cells[0].start, pieces.weight(row), out)?;
        }
        self.keys.flush(out)
    }
}
