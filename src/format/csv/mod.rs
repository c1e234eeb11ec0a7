//! CSV rows to fields.
//!
//! `input` finds each source's header with [`Columns`] and cuts chunks between rows, so a chunk is
//! parsed on its own. Values stay where they are in the chunk unless they hold doubled quotes or escapes.

mod directives;
mod doubts;
mod header;
mod names;
mod outline;
mod parser;
mod row;
mod scanner;
mod settle;
#[cfg(test)]
mod tests;
mod untidy;

use std::sync::Arc;

use self::header::Columns;
use self::parser::Parser;
pub(super) use self::settle::settle;
pub(crate) use self::untidy::{may_be_first_of_list, may_end_in_totals};
use super::spellings::undecided_slots;
use super::{Format, Syntax};
use crate::batch::chunk::Boundary;
use crate::error::Result;
use crate::extract::Extractor;

pub(super) struct Csv(Arc<Columns>);

impl Csv {
    pub fn new(extractor: &Extractor) -> Result<Self> {
        let columns = Columns::new(&extractor.spec, &extractor.selection.names, undecided_slots(extractor))?;
        Ok(Csv(Arc::new(columns)))
    }
}

impl Format for Csv {
    fn syntax<'f>(&'f self, extractor: &'f Extractor) -> Box<dyn Syntax + 'f> {
        Box::new(Parser::new(extractor))
    }

    fn boundary(&self, _: &Extractor) -> Boundary {
        Boundary::csv(self.0.clone())
    }

    fn memory(&self, extractor: &Extractor, max_record: usize) -> usize {
        Parser::MEMORY + (1 + usize::from(extractor.selection.key.is_empty())) * max_record
    }

    fn has_lines(&self) -> bool {
        false
    }
}
