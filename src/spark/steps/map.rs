//! The map step: phase one on a share of the input.

use std::io::{self, Write};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::findings::Findings;
use super::message::{Message, Note, PIECE};
use super::{InputFile, MESSAGES, Plan, Task};
use crate::batch::Router;
use crate::block::{Frame, TEXT_BLOCK};
use crate::error::{Error, Result};
use crate::exec::{self, HeavyHitters, Opened, Round, Scanner, Sink, Supply, lookup};
use crate::input::{Input, Source};
use crate::partition::Pressure;
use crate::plan::{Goal, Needs};
use crate::progress::Progress;
use crate::sys::Ceilings;
use crate::table::KeyFilter;

impl Task {
    pub(super) fn map(&self, plan: Plan, ceilings: &Ceilings, out: &mut dyn Write) -> Result<()> {
        let share = self.share(plan.input_bytes(), plan.files);
        let check_files = || share.iter().try_for_each(|(file, _)| file.check_unchanged());
        check_files()?;
        let source = |(file, range): &(InputFile, Range<u64>)| Source::Range {
            path: (&file.path).into(),
            start: range.start,
            end: range.end,
        };
        let input = Input::open_within(share.iter().map(source).collect(), &plan.keys, ceilings.memory)?;
        let mut opened = Opened::of_text(ceilings, plan.keys, input)?.looking_up(&plan.report.keys)?;
        for (path, text) in plan.lists {
            let text =
                BASE64_STANDARD.decode(text).map_err(io::Error::other).map_err(Error::io("read the plan"))?;
            opened.list_files.shipped.push((path, text.into()));
        }
        let needs = Needs { shared: MESSAGES, ..Needs::default() };
        let mut scanner = Scanner::open(opened, Goal::Partitions, needs, &Progress::default())?;
        scanner.is_share = true;
        // Blocks that will cross a network are worth compressing even where there is room for them.
        scanner.engine.pressure = Pressure::new(&scanner.engine.space, Some(u64::MAX), 0.0);

        let partitions = scanner.engine.memory.partitions;
        let mut post = Post { task: self, partitions, out, rows: vec![0; self.reducers as usize] };
        let (mut looked_up, mut leaders) = (Vec::new(), None);
        if let Some(wanted) = &scanner.lookup {
            looked_up = lookup::count(&scanner, wanted)?;
        } else if let Some(k) = plan.leaders {
            leaders = Some(HeavyHitters::new(&scanner, k).leaders()?);
        } else {
            exec::partition(&scanner, Some(Router::published(partitions)), KeyFilter::default(), &mut post)?;
        }
        let Post { out, rows, .. } = post;
        let mut findings = Some(Box::new(Findings::new(self.index, &scanner, looked_up, leaders)));
        check_files()?;
        (0..).zip(rows).try_for_each(|(reducer, rows)| {
            Message::Note(Note::Mapped { map: self.index, rows, findings: findings.take() })
                .send(reducer, out)
        })
    }

    /// This map's part of each file, when `files`, of `bytes` in all, are laid end to end and cut evenly.
    fn share(&self, bytes: u64, files: Vec<InputFile>) -> Vec<(InputFile, Range<u64>)> {
        let cut = |map| (u128::from(bytes) * u128::from(map) / u128::from(self.maps)) as u64;
        let (start, end, mut offset) = (cut(self.index), cut(self.index + 1), 0);
        let part = |file: InputFile| {
            let within = |byte: u64| byte.saturating_sub(offset).min(file.len);
            let range = within(start)..within(end);
            offset += file.len;
            (!range.is_empty()).then_some((file, range))
        };
        files.into_iter().filter_map(part).collect()
    }
}

/// The sink that cuts partitions into messages, between blocks.
struct Post<'a> {
    task: &'a Task,
    partitions: u32,
    out: &'a mut dyn Write,
    /// The rows that each reducer has been sent.
    rows: Vec<u64>,
}

impl Sink for Post<'_> {
    fn take(&mut self, supply: &dyn Supply, round: Round) -> Result<bool> {
        let (mut frame, mut piece) = (Frame::default(), Vec::with_capacity(PIECE + TEXT_BLOCK));
        while let Some(part) = supply.next() {
            let reducer = self.task.reducer_of(part.index, self.partitions);
            self.rows[reducer as usize] += part.blocks.rows();
            let (mut from, mut rows, mut has_more) = (part.blocks.open()?, 0, true);
            while has_more {
                has_more = frame.read(&mut from, part.blocks.origin())?;
                if has_more {
                    frame.as_block().parts.iter().for_each(|part| piece.extend_from_slice(part));
                    rows += frame.rows() as u64;
                }
                if piece.len() >= PIECE || !has_more && !piece.is_empty() {
                    let rows = std::mem::take(&mut rows);
                    let partition = part.index + if round.has_pairs { self.partitions } else { 0 };
                    Message::Blocks { partition, rows, blocks: &piece }.send(reducer, self.out)?;
                    piece.clear();
                }
            }
        }
        Ok(true)
    }
}
