//! A fresh database for each test, the same way of querying either kind, and the usual table.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use postgres::{NoTls, SimpleQueryMessage};
use rusqlite::types::ValueRef;
use rustix::process::{Pid, Signal, kill_process};

use crate::common::{Run, Sandbox};

/// What most tests archive, and where that goes.
pub const EVENTS: &str = "--table events --column at --before 2024-01-01";
pub const ARCHIVE: &str = "events_archive_20240101";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

pub fn server_url() -> Option<String> {
    env::var("HASHTALLY_TEST_POSTGRES").ok()
}

pub fn server_file(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("HASHTALLY_TEST_POSTGRES_DIR").expect("run under .ci/postgres")).join(name)
}

pub fn restart_server(mode: &str) {
    assert!(
        Command::new(server_file("pg_ctl")).args(["restart", "--mode", mode]).status().unwrap().success()
    );
}

pub enum Session {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Client>),
}

impl Session {
    pub fn open(address: &str) -> Result<Session, String> {
        if address.starts_with("postgres://") {
            let client = postgres::Client::connect(address, NoTls).map_err(|error| format!("{error:?}"))?;
            return Ok(Session::Postgres(client.into()));
        }
        let db = rusqlite::Connection::open(address).map_err(|error| error.to_string())?;
        db.busy_timeout(Duration::from_secs(60)).unwrap();
        Ok(Session::Sqlite(db))
    }

    pub fn try_run(&mut self, sql: &str) -> Result<(), String> {
        match self {
            Session::Sqlite(db) => db.execute_batch(sql).map_err(|error| error.to_string()),
            Session::Postgres(client) => client.batch_execute(sql).map_err(|error| format!("{error:?}")),
        }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.try_run(sql).unwrap();
    }

    /// Each row as `a|b|c`.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        let mut rows = Vec::new();
        match self {
            Session::Sqlite(db) => {
                let mut statement = db.prepare(sql).unwrap();
                let width = statement.column_count();
                let mut found = statement.raw_query();
                while let Some(row) = found.next().unwrap() {
                    let show = |column| match row.get_ref_unwrap(column) {
                        ValueRef::Text(text) => text.escape_ascii().to_string(),
                        ValueRef::Integer(number) => number.to_string(),
                        ValueRef::Null => "NULL".into(),
                        other => format!("{other:?}"),
                    };
                    rows.push((0..width).map(show).collect::<Vec<_>>().join("|"));
                }
            }
            Session::Postgres(client) => {
                for message in client.simple_query(sql).unwrap() {
                    if let SimpleQueryMessage::Row(row) = message {
                        let values = (0..row.len()).map(|column| row.get(column).unwrap_or("NULL"));
                        rows.push(values.collect::<Vec<_>>().join("|"));
                    }
                }
            }
        }
        rows
    }

    #[track_caller]
    pub fn sorted(&mut self, sql: &str) -> Vec<String> {
        let mut rows = self.rows(sql);
        rows.sort();
        rows
    }

    #[track_caller]
    pub fn count(&mut self, from: &str) -> u64 {
        self.rows(&format!("SELECT count(*) FROM {from}"))[0].parse().unwrap()
    }

    /// The ids in `table`, as `1 2 3`.
    #[track_caller]
    pub fn ids(&mut self, table: &str) -> String {
        self.rows(&format!("SELECT id FROM {table} ORDER BY id")).join(" ")
    }
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting");
        thread::sleep(Duration::from_millis(5));
    }
}

pub struct Db {
    pub engine: Engine,
    pub address: String,
    pub sandbox: Sandbox,
    session: Session,
}

impl Db {
    pub fn new(engine: Engine) -> Db {
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        let sandbox = Sandbox::new();
        let address = match engine {
            Engine::Sqlite => sandbox.path("app.db").display().to_string(),
            Engine::Postgres => {
                let server = server_url().expect("run under .ci/postgres");
                let name = format!("test_{}_{}", process::id(), DATABASES.fetch_add(1, Relaxed));
                Session::open(&server).unwrap().run(&format!("CREATE DATABASE {name}"));
                format!("{server}/{name}")
            }
        };
        Db { engine, session: Session::open(&address).unwrap(), address, sandbox }
    }

    pub fn pick<T>(&self, sqlite: T, postgres: T) -> T {
        if self.engine == Engine::Sqlite { sqlite } else { postgres }
    }

    pub fn another_session(&self) -> Session {
        Session::open(&self.address).unwrap()
    }

    pub fn reconnect(&mut self) {
        self.session = self.another_session();
    }

    /// Inserts `values`, which may use `n`, for each `n` from 1 to `rows`.
    pub fn fill(&mut self, table: &str, rows: u64, values: &str) {
        self.run(&format!(
            "WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {rows}) \
             INSERT INTO {table} SELECT {values} FROM series"
        ));
    }

    /// Creates `events (id, at, note)`, in which every row is old but each third.
    pub fn events(&mut self, rows: u64) {
        self.run("CREATE TABLE events (id INTEGER PRIMARY KEY, at TIMESTAMP, note TEXT)");
        let at = format!("CAST({MOSTLY_OLD} AS {})", self.pick("TEXT", "TIMESTAMP"));
        self.fill("events", rows, &format!("n, {at}, 'note ' || n"));
    }

    pub fn tables(&mut self) -> Vec<String> {
        let sql = self.pick(
            "SELECT name FROM sqlite_schema WHERE type = 'table'",
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
        );
        self.sorted(sql)
    }

    /// Each run as `status|moved|left|failed`.
    pub fn log(&mut self) -> Vec<String> {
        self.rows("SELECT status, rows_moved, rows_left, rows_failed FROM hashtally_archive_log ORDER BY run")
    }

    /// Not yet started, and unaffected by the settings of whoever runs the tests.
    pub fn command(&self, address: &str, args: &str) -> Command {
        let mut command = self.sandbox.command(&format!("archive {args}"));
        command.arg(address).env_clear().env("HOME", self.sandbox.path(""));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, args: &str) -> Running {
        Running(Some(self.command(&self.address, args).spawn().unwrap()))
    }

    pub fn archive(&self, args: &str) -> Run {
        self.start(args).finish()
    }

    /// Archives `events`, with further options.
    pub fn archive_events(&self, options: &str) -> Run {
        self.archive(&format!("{EVENTS} {options}"))
    }

    /// Starts archiving `events`, and returns once a batch has committed.
    pub fn start_moving(&mut self, options: &str) -> Running {
        let archived =
            |db: &mut Db| if db.tables().contains(&ARCHIVE.into()) { db.count(ARCHIVE) } else { 0 };
        let before = archived(self);
        let running = self.start(&format!("{EVENTS} {options}"));
        wait_until(|| archived(self) > before);
        running
    }

    /// Asserts that archiving `events` is refused for `reason`, dry or not, with nothing changed.
    #[track_caller]
    pub fn refuses(&mut self, options: &str, reason: &str) {
        let before = (self.tables(), self.sorted("SELECT * FROM events"));
        self.archive_events(options).fails(1).says(reason);
        self.archive_events(&format!("{options} --dry-run")).fails(1).says(reason);
        assert_eq!((self.tables(), self.sorted("SELECT * FROM events")), before);
    }
}

/// A date for `fill` that is old unless `n` is a multiple of three.
pub const MOSTLY_OLD: &str = "CASE WHEN n % 3 = 0 THEN '2024-06-01' ELSE '2023-06-01' END";

impl Drop for Db {
    fn drop(&mut self) {
        if self.engine == Engine::Postgres
            && let Some((server, name)) = self.address.rsplit_once('/')
        {
            // This only saves space: the whole cluster goes when the tests end.
            let drop = format!("DROP DATABASE {name} WITH (FORCE)");
            let _ = Session::open(server).and_then(|mut session| session.try_run(&drop));
        }
    }
}

impl Deref for Db {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for Db {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}

/// A run in the background, which a failing test does not leave behind.
pub struct Running(Option<Child>);

impl Running {
    pub fn finish(mut self) -> Run {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }

    pub fn signal(self, signal: Signal) -> Run {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
        self.finish()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Run {
    /// Asserts the exit status, and that standard output holds `words`.
    #[track_caller]
    pub fn prints(&self, status: i32, words: &str) -> &Self {
        let stdout = String::from_utf8_lossy(&self.stdout);
        assert_eq!(self.status, Some(status), "{stdout}{}", self.stderr);
        assert!(stdout.contains(words), "{words:?} is not in {stdout:?}; {}", self.stderr);
        self
    }
}
