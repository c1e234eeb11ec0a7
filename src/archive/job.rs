//! What to archive, and the steps from there to a run: connect, check, lock, count, set up.

use std::time::{Duration, Instant};

use super::connection::{Connection, Database, transaction};
use super::control::{Control, retry};
use super::cutoff::Cutoff;
use super::error::{Error, Result};
use super::journal::Journal;
use super::layout::Layout;
use super::page::Quota;
use super::run::Run;
use super::summary::{Census, Summary};
use super::value::Range;

const MAX_BATCH: u64 = 1_000_000;
const MAX_WORKERS: usize = 64;

/// Which rows to move, where to and how fast.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// Where both tables are.
    pub database: Database,
    /// The live table. On PostgreSQL it may be `schema.table`.
    pub table: String,
    /// Its column that dates a row.
    pub column: String,
    /// Rows dated before this are moved.
    pub cutoff: Cutoff,
    /// The archive table, which is created if absent. By default `TABLE_archive_YYYYMMDD`.
    pub into: Option<String>,
    /// The most rows that a transaction moves, up to a million.
    pub batch: u64,
    /// Connections that move rows at once, up to 64. SQLite has one whatever this says.
    pub workers: usize,
    /// How long each worker pauses between its transactions.
    pub sleep: Duration,
    /// Stop after moving this many rows.
    pub max_rows: Option<u64>,
    /// Start no batch after this long.
    pub max_time: Option<Duration>,
    /// How long to retry a batch that meets deadlocks or locks.
    pub retry_for: Duration,
    /// Go on past a batch that fails.
    pub keep_going: bool,
    /// Move rows even though that fires triggers which may write.
    pub allow_triggers: bool,
}

impl Job {
    /// A job with one worker, batches of 1000 rows and no limits.
    pub fn new(
        database: Database,
        table: impl Into<String>,
        column: impl Into<String>,
        cutoff: Cutoff,
    ) -> Job {
        Job {
            database,
            table: table.into(),
            column: column.into(),
            cutoff,
            into: None,
            batch: 1000,
            workers: 1,
            sleep: Duration::ZERO,
            max_rows: None,
            max_time: None,
            retry_for: Duration::from_secs(60),
            keep_going: false,
            allow_triggers: false,
        }
    }

    /// Connects and checks that the move is safe. Writes nothing.
    pub fn prepare(&self) -> Result<Prepared<'_>> {
        self.check_options()?;
        let mut db = self.database.connect(&self.cutoff)?;
        let layout = retry(self.retry_for, || false, || Layout::inspect(db.as_mut(), self))?;
        Ok(Prepared { job: self, db, layout })
    }

    fn check_options(&self) -> Result<()> {
        let mut names = [&self.table, &self.column].into_iter().chain(&self.into);
        let fault = if !(1..=MAX_BATCH).contains(&self.batch) {
            format!("--batch must be from 1 to {MAX_BATCH}")
        } else if !(1..=MAX_WORKERS).contains(&self.workers) {
            format!("-j must be from 1 to {MAX_WORKERS}")
        } else if names.any(|name| name.is_empty() || name.contains('\0')) {
            "the name of a table or column cannot be empty or hold a NUL".into()
        } else {
            return Ok(());
        };
        Err(Error::Usage(fault))
    }

    /// A run with a limit is meant to be short, so it does not wait long for a count of everything.
    fn time_to_count(&self) -> Duration {
        let for_rows = self.max_rows.map(|_| Duration::from_secs(5));
        let for_time = self.max_time.map(|limit| limit / 10);
        for_rows.into_iter().chain(for_time).min().unwrap_or(Duration::MAX)
    }
}

/// What a job will do, as the database's catalog resolved it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The live table.
    pub source: String,
    /// The column that dates a row.
    pub column: String,
    /// The archive table.
    pub archive: String,
    /// Whether that has to be created.
    pub creates_archive: bool,
    /// The columns of the key to page by.
    pub key: Vec<String>,
    /// Connections that will move rows at once.
    pub workers: usize,
}

/// A job that has passed its checks and has not yet written anything.
pub struct Prepared<'a> {
    job: &'a Job,
    db: Box<dyn Connection>,
    layout: Layout,
}

impl Prepared<'_> {
    /// What [`run`](Self::run) would do.
    pub fn plan(&self) -> Plan {
        Plan {
            source: self.layout.source.label.clone(),
            column: self.layout.date.name.clone(),
            archive: self.layout.archive.label.clone(),
            creates_archive: !self.layout.archive_exists(),
            key: self.layout.key.iter().map(|column| column.name.clone()).collect(),
            workers: self.job.database.writers(self.job.workers),
        }
    }

    /// Counts the old rows, in a session that cannot write.
    pub fn dry_run(mut self, control: &Control) -> Result<Census> {
        self.db.forbid_writes()?;
        self.count(control, Duration::MAX)?.ok_or(Error::Interrupted)
    }

    /// Moves the old rows. An `Err` means that none were moved: once batches have begun, a failure is
    /// told in the summary, so check [`Summary::has_failed`].
    pub fn run(mut self, control: &Control) -> Result<Summary> {
        let (job, started) = (self.job, Instant::now());
        if !self.db.try_lock(&self.layout.source)? {
            return Err(Error::AlreadyRunning(self.layout.source.label));
        }
        let workers = self.plan().workers;
        let others = (1..workers).map(|_| job.database.connect(&job.cutoff)).collect::<Result<Vec<_>>>()?;

        let census = self.count(control, job.time_to_count())?;
        control.set_total(census.as_ref().map(|census| census.old.min(job.max_rows.unwrap_or(u64::MAX))));

        let set_up = |db: &mut dyn Connection| {
            db.exclude_other_setups()?;
            // The count may have taken a while.
            let mut layout = Layout::inspect(db, job)?;
            if !layout.archive_exists() {
                db.create_archive(&layout)?;
                layout = Layout::inspect(db, job)?;
            }
            Ok((Journal::open(db, &layout, &job.cutoff, workers as u64)?, layout))
        };
        let (journal, layout) =
            retry(job.retry_for, || control.is_stopped(), || transaction(self.db.as_mut(), set_up))?;
        Ok(Run::new(job, &layout, &journal, control, started).complete(self.db.as_mut(), others, census))
    }

    /// Counts a window at a time, so as to hold no lock or snapshot for long. `None` if time ran out.
    fn count(&mut self, control: &Control, time: Duration) -> Result<Option<Census>> {
        let start = Instant::now();
        let mut census = Census::default();
        let mut range = Range::default();
        while !control.is_stopped() {
            let survey = || self.db.survey(&self.layout, &range, Quota::COUNT);
            let page = retry(self.job.retry_for, || control.is_stopped(), survey)?;
            census.add(&page.census);
            control.set_counted(census.old);
            match range.behind(&page.range) {
                None => return Ok(Some(census)),
                Some(_) if start.elapsed() > time => return Ok(None),
                Some(rest) => range = rest,
            }
        }
        Err(Error::Interrupted)
    }
}
