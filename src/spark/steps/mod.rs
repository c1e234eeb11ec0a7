//! A count cut into steps that run on different machines.
//!
//! Each *map* runs phase one on a share of the input and addresses its partitions to the *reducers*.
//! Each reducer runs phase two and makes one sorted run, and the [`Merge`] prints the runs. The steps
//! only read and write [`Message`]s: running them and carrying the messages is a scheduler's work.
//!
//! The top k of skewed input are first sought in a *short round*, in which each map sends only its [`Leaders`], to one
//! reducer. If those prove nothing, that sends nothing, and the usual round follows.
//!
//! A step has no effect but its output, and a key's reducer depends on the key alone. So steps may
//! be run again, and reducers may even be fed by different attempts at one map.

mod findings;
mod map;
mod merge;
mod message;
mod reduce;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine as _};
pub(crate) use merge::Merge;
pub(crate) use message::{Inbox, Note};
use serde::{Deserialize, Serialize};

use crate::aggregate::Measures;
use crate::batch::KeyType;
use crate::block::TEXT_BLOCK;
use crate::error::{Error, Result};
use crate::exec::{Engine, HeavyHitters, Leaders, Opened, Scanner, measuring};
use crate::extract::fix_ages;
use crate::format::Parser;
use crate::input::Source;
use crate::job::Job;
use crate::options::{Budget, KeySpec, Report};
use crate::plan::{self, Goal, MemoryPlan, Needs, ReportPlan};
use crate::progress::Progress;
use crate::report::Ranker;
use crate::sys::{Ceilings, KIB, MIB};

/// A task shares its machine with one for each other core, so its default cannot follow the machine.
const TASK_MEMORY: u64 = 512 * MIB as u64;
/// The input of one map: enough to outweigh its start, and little enough to be worth running again.
const SHARE: Range<u64> = 256 << 20..8 << 30;
/// Shares grow rather than outnumber this, because a shuffle pays for each pair of map and reducer.
const MANY_TASKS: u64 = 2048;

/// What a task's messages take, but for a long key.
const MESSAGES: usize = 3 * (message::PIECE + TEXT_BLOCK);
/// What a task needs on top of a single machine's job, for not being free to choose its partitions.
const FIXED_PARTITIONS: usize = 512 * KIB;

/// A short round needs this much memory, and is judged by up to this much of the input.
const SHORT_ROUND_MEMORY: usize = 64 * MIB;
const TRIAL_BYTES: u64 = 64 * MIB as u64;

/// All that the tasks of a job need to know.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    keys: KeySpec,
    /// The text of each list that the keys name, in base64.
    lists: Vec<(PathBuf, String)>,
    key_type: KeyType,
    report: Report,
    /// For each task.
    budget: Budget,
    /// What the size of the input and a task's memory call for.
    partitions: u32,
    files: Vec<InputFile>,
    /// In a short round, how many of the commonest keys are wanted.
    pub(super) leaders: Option<usize>,
}

/// A file as it was when the job was planned.
#[derive(Serialize, Deserialize, PartialEq, Eq)]
struct InputFile {
    /// A `PathBuf` would have to be UTF-8 to be serialised.
    path: OsString,
    len: u64,
    modified: (i64, i64),
}

impl InputFile {
    fn look_at(path: &Path) -> Result<Self> {
        let found = std::path::absolute(path).and_then(|path| Ok((path.metadata()?, path)));
        let (metadata, path) = found.map_err(Error::io(format_args!("read {}", path.display())))?;
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        Ok(InputFile { path: path.into(), len: metadata.len(), modified })
    }

    /// Even growth is refused: two tasks might not agree on where the last record ends.
    fn check_unchanged(&self) -> Result<()> {
        if Self::look_at(self.path.as_ref())? == *self {
            return Ok(());
        }
        Err(Error::io(format_args!("read {}", self.path.display()))(io::Error::other(
            "its size or time is not what the job started with; count files that are at rest, \
             on storage that all machines share",
        )))
    }
}

impl Plan {
    /// Checks all that can be checked of `job` on one machine, and prepares its last step.
    pub fn new(job: &Job, sources: Vec<Source>) -> Result<(Plan, Merge<'_>)> {
        sources.iter().try_for_each(check_shared)?;
        let mut opened = job.open(sources)?;
        opened.list_files.ship(&opened.keys, job.budget.memory.unwrap_or(TASK_MEMORY) as usize)?;
        let Opened { ceilings, keys, parser, input, stores, list_files, .. } = &opened;
        if let Some(store) = stores.first() {
            let dir = store.dir().display();
            return Err(Error::Usage(format!("{dir} is a store, which is counted without --spark")));
        }
        if !input.rereadable() {
            return Err(not_shared("a file that has no size, such as those in /proc"));
        }
        let temp_dir = job.budget.temp_dir.as_deref().map(std::path::absolute).transpose();
        let mut plan = Plan {
            keys: fix_ages(keys)?,
            lists: list_files
                .shipped
                .iter()
                .map(|(path, text)| (path.clone(), BASE64_STANDARD.encode(text)))
                .collect(),
            key_type: parser.key_type().clone(),
            report: job.report.clone(),
            budget: Budget {
                memory: job.budget.memory.or(Some(TASK_MEMORY)),
                temp_dir: temp_dir.map_err(Error::io("find the directory for temporary files"))?,
                ..job.budget.clone()
            },
            partitions: 0,
            files: input.paths().map(|path| InputFile::look_at(&path)).collect::<Result<_>>()?,
            leaders: None,
        };
        let listing_notice = input.listing_notice();
        let needs = Needs { shared: input.memory() + MESSAGES, ..Needs::default() };
        let task =
            Ceilings::new(&Budget { threads: plan.budget.threads.or(Some(1)), ..plan.budget.clone() })?;
        let wide_rows = plan.report_plan()?.ranking.map(|_| Ranker::MEMORY);
        let reserved = Needs {
            shared: MESSAGES + FIXED_PARTITIONS + 2 * list_files.memory(),
            wide_rows,
            ..Needs::default()
        };
        let ceilings = ceilings.clone();
        let trial =
            Scanner::open(Opened { ceilings: task, ..opened }, Goal::Partitions, reserved, &job.progress)?;
        plan.partitions = trial.engine.memory.partitions;
        // Where memory is short the default is lower, and every step must agree on it.
        let max_key = trial.limits.max_key;
        plan.budget.max_key = Some(max_key);
        let engine =
            plan.engine(&Ceilings { max_key, least_max_key: max_key, ..ceilings }, needs, &job.progress)?;
        let report = plan.report_plan()?;
        let has_memory = trial.engine.memory.ceiling >= SHORT_ROUND_MEMORY;
        let may_be_short = has_memory && report.ranking.is_none() && trial.lookup.is_none();
        // Whatever is wrong with the input, the task that reads it will say.
        let is_skewed = |k| HeavyHitters::new(&trial, k).passes_trial(TRIAL_BYTES).unwrap_or(false);
        plan.leaders = plan::commonest(&report.report)
            .filter(|&k| may_be_short && k <= Leaders::MOST_WANTED && is_skewed(k));
        Ok((plan, Merge::new(job, engine, report, trial.lookup, listing_notice)))
    }

    /// The fewest maps and reducers that suit the input. A large cluster may want more.
    pub fn least_tasks(&self) -> (u64, u64) {
        let bytes = self.input_bytes();
        let maps = bytes.div_ceil((bytes / MANY_TASKS).clamp(SHARE.start, SHARE.end));
        // A reducer cannot read its input again, so it must have room for all of it.
        let memory = self.budget.memory.unwrap_or(TASK_MEMORY);
        let room = self.budget.disk.map_or(u64::MAX, |disk| disk.saturating_add(memory / 8) / 2);
        let reducers = bytes.div_ceil(room.min(2 * SHARE.start));
        (maps.max(1), reducers.clamp(1, MANY_TASKS))
    }

    fn input_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.len).sum()
    }

    fn report_plan(&self) -> Result<ReportPlan> {
        ReportPlan::of(&self.report, &Parser::new(&self.keys)?.extractor)
    }

    /// The engine of a step that reads no input.
    fn engine(&self, ceilings: &Ceilings, needs: Needs, progress: &Progress) -> Result<Engine> {
        let what = || "this job with its --max-key, -n and list of files".into();
        let wide_rows = self.report_plan()?.ranking.map(|_| Ranker::MEMORY);
        let measures = Measures::new(&self.keys.measures);
        let needs = |ceilings: &Ceilings| {
            let per_thread =
                measures.as_ref().map_or(0, |measures| measuring::thread_memory(measures, ceilings.max_key));
            measuring::needs(measures.as_ref(), Needs { wide_rows, per_thread, ..needs })
        };
        let memory =
            ceilings.fit(what, |ceilings| MemoryPlan::new(ceilings, &self.key_type, needs(ceilings)))?;
        Ok(Engine::new(ceilings, memory, &self.key_type, None, progress).measuring(measures))
    }
}

fn check_shared(source: &Source) -> Result<()> {
    // Whatever else is wrong with a path, opening it will say.
    let is_special = |path: &Path| path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
    // Names such as /dev/stdin mean another file to each process.
    let is_private = |path: &Path| ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|dir| path.starts_with(dir));
    match source {
        Source::File(path) if !is_special(path) && !is_private(path) => Ok(()),
        _ => Err(not_shared(&source.to_string())),
    }
}

fn not_shared(what: &str) -> Error {
    Error::Usage(format!("a cluster cannot read {what}; name regular files that all its machines see"))
}

/// What a [`Task`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Phase one, on a share of the input.
    Map,
    /// Phase two, on some partitions.
    Reduce,
}

/// One executor's piece of a job.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    /// What it does.
    pub step: Step,
    /// Which of its step's tasks it is, from 0.
    pub index: u32,
    /// The number of map tasks in the job.
    pub maps: u32,
    /// The number of reduce tasks in the job.
    pub reducers: u32,
    /// The cores that it was given, which is its number of threads unless the job sets one.
    pub cores: usize,
}

impl Task {
    /// Runs the task of the job that the file `plan` describes. Only a reducer reads `input`.
    pub fn run(&self, plan: &Path, input: &mut dyn Read, out: &mut (dyn Write + Send)) -> Result<()> {
        let tasks = if self.step == Step::Map { self.maps } else { self.reducers };
        if self.index >= tasks || self.reducers == 0 {
            return Err(Error::Usage(format!("the job has no task {}", self.index)));
        }
        let read = || Ok(serde_json::from_reader(io::BufReader::new(std::fs::File::open(plan)?))?);
        let plan: Plan = read().map_err(Error::io(format_args!("read {}", plan.display())))?;
        let partitions = plan.budget.partitions.unwrap_or_else(|| self.partitions(plan.partitions));
        let ceilings = Ceilings::new(&Budget {
            threads: plan.budget.threads.or(Some(self.cores)),
            partitions: Some(partitions),
            ..plan.budget.clone()
        })?;
        match self.step {
            Step::Map => self.map(plan, &ceilings, out),
            Step::Reduce => self.reduce(plan, &ceilings, input, out),
        }
    }

    /// A prime, as ids come in strides, that gives each reducer several partitions and so an even load.
    fn partitions(&self, wanted: u32) -> u32 {
        let is_prime = |&n: &u32| (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
        (wanted.max(4 * self.reducers.min(16_000))..).find(is_prime).unwrap_or(wanted)
    }

    fn reducer_of(&self, partition: u32, partitions: u32) -> u32 {
        (u64::from(partition) * u64::from(self.reducers) / u64::from(partitions)) as u32
    }

    /// The partitions of which this task is the [`Self::reducer_of`].
    fn own_partitions(&self, partitions: u32) -> Range<u32> {
        let first =
            |reducer| (u64::from(reducer) * u64::from(partitions)).div_ceil(self.reducers.into()) as u32;
        first(self.index)..first(self.index + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_has_one_reducer_that_expects_it() {
        for (reducers, partitions) in [(1, 1), (1, 7), (3, 13), (5, 2), (64, 257), (2048, 65536)] {
            let task = |index| Task { step: Step::Reduce, index, maps: 1, reducers, cores: 1 };
            let expected = (0..reducers)
                .flat_map(|index| task(index).own_partitions(partitions).map(move |p| (p, index)));
            assert!(expected.eq((0..partitions).map(|p| (p, task(0).reducer_of(p, partitions)))));
        }
    }

    #[test]
    fn tasks_follow_the_input_and_the_room_that_a_reducer_has() {
        let tasks = |len, disk| {
            let plan = Plan {
                keys: KeySpec::default(),
                lists: Vec::new(),
                key_type: KeyType::single(crate::batch::ValueType::Text),
                report: Report::default(),
                budget: Budget { disk, ..Budget::default() },
                partitions: 1,
                files: vec![InputFile { path: "input".into(), len, modified: (0, 0) }],
                leaders: None,
            };
            plan.least_tasks()
        };
        assert_eq!(tasks(0, None), (1, 1));
        assert_eq!(tasks(10 << 30, None), (40, 20));
        assert_eq!(tasks(10 << 30, Some(0)), (40, 320));
        assert_eq!(tasks(100_000_000_000_000, None), (11_642, 2048));
    }
}
