//! Two inputs counted side by side.
//!
//! Both go to the same partitions. A key's count is that of both together, and its one measure is a sum to which
//! only the new input adds. Ranking and printing work the old count and the change out from those.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::measuring::MeasureWriter;
use super::passes::{Filled, Producer};
use super::scanner::Flow;
use super::{Engine, Measuring, Opened, Reporting, Round, Scanner, Summary, partition};
use crate::aggregate::Measured;
use crate::batch::values::{Decimals, Values};
use crate::batch::{Batch, MAX_BATCH, Picker, Router};
use crate::error::{Error, Result};
use crate::plan::{Goal, Needs, ReportPlan};
use crate::progress::Progress;
use crate::report::Render;
use crate::table::KeyFilter;

/// What each row of the new input adds to the sum for each time that it counts.
static ONES: [i64; MAX_BATCH] = [1; MAX_BATCH];

/// Counts `old` and `new`, and writes the report of their changes that `plan` describes.
pub(crate) fn report(
    [old, new]: [Opened; 2],
    plan: &ReportPlan,
    progress: &Progress,
    render: &mut dyn Render,
    out: &mut (dyn Write + Send),
) -> Result<Summary> {
    let (new, others) = Scanner::open_beside(new, vec![old], Goal::Changes, Needs::default(), progress)?;
    let both = Both { old: &others[0], new: &new, is_in_new: false.into() };
    Scanner::read_in_turn(&[both.old, both.new]);
    let mut sink = Reporting::new(&new.engine, plan, render, out);
    partition(&both, None, KeyFilter::default(), &mut sink)?;
    let summary = both.old.add_to(new.complete(sink.finish()?));
    Ok(Summary { counted: both.round().counted, ..summary })
}

struct Both<'a> {
    old: &'a Scanner,
    new: &'a Scanner,
    /// Whether the latest pass has got as far as the new input.
    is_in_new: AtomicBool,
}

impl Producer for Both<'_> {
    fn engine(&self) -> &Engine {
        &self.new.engine
    }

    fn is_repeatable(&self) -> bool {
        self.old.is_repeatable() && self.new.is_repeatable()
    }

    fn reached(&self) -> (u64, f64) {
        let (in_old, share) = self.old.reached();
        if self.is_in_new.load(Relaxed) {
            (in_old + self.new.bytes_read(), self.new.share_read())
        } else {
            (in_old, share)
        }
    }

    fn round(&self) -> Round {
        Round { counted: self.old.totals().counted + self.new.totals().counted, ..self.new.only_round() }
    }

    fn fill(
        &self,
        engine: &Engine,
        router: &Router,
        wanted: Range<u32>,
        filter: &KeyFilter,
    ) -> Result<Option<Filled>> {
        let measures = engine.measures.as_ref().expect("changes have a measure");
        let measuring = Measuring::new(engine, measures, router.clone(), wanted, false);
        let partitions = &measuring.states.partitions;
        let is_lost = || partitions.kept().is_empty() || !self.is_repeatable() && partitions.has_evicted();
        let ones = Values::Decimals(Decimals::Narrow { scale: 0, digits: &ONES });
        for (scanner, values, is_new) in [(self.old, Values::NONE, false), (self.new, ones, true)] {
            self.is_in_new.store(is_new, Relaxed);
            let start = || Ok((measuring.writer(scanner.limits.max_key, false)?, Picker::default()));
            let add = |(writer, picker): &mut (MeasureWriter, Picker), keys: Batch| {
                let measured = Measured { keys, values: &[values], weights_repeat: true };
                writer.add(measured, filter, &mut [true; MAX_BATCH][..keys.len()], picker)?;
                Ok(if is_lost() { Flow::Abandon } else { Flow::Continue })
            };
            let Some(writers) = scanner.pass(&KeyFilter::default(), start, add)? else { return Ok(None) };
            measuring.finish(writers.into_iter().map(|(writer, _)| writer).collect())?;
        }
        self.old.totals().counted.checked_add(self.new.totals().counted).ok_or(Error::Overflow)?;
        Ok((!is_lost()).then(|| Filled { partitions: Arc::clone(partitions), pairs: None }))
    }
}
