//! A standalone Spark cluster on loopback, and the killing of its parts.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::Sandbox;

/// Keeps Spark on loopback, and its JVMs quick to start.
pub const ENVIRONMENT: [(&str, &str); 3] = [
    ("SPARK_LOCAL_IP", "127.0.0.1"),
    ("SPARK_LOCAL_HOSTNAME", "127.0.0.1"),
    (
        "JAVA_TOOL_OPTIONS",
        "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
    ),
];

/// A master and two workers with a core each.
pub struct Standalone {
    pub url: String,
    workers: Vec<Process>,
    _master: Process,
    dir: Sandbox,
    started: u32,
}

impl Standalone {
    pub fn start() -> Self {
        let dir = Sandbox::new();
        let mut master = Process::daemon("master.Master", &[], &dir.path("master.log"));
        let url = master.await_line(&dir.path("master.log"), "Starting Spark master at ");
        Standalone { url, workers: Vec::new(), _master: master, dir, started: 0 }
    }

    /// Starts workers until two are alive.
    pub fn staff(&mut self) {
        self.workers.retain_mut(|worker| worker.0.try_wait().unwrap().is_none());
        while self.workers.len() < 2 {
            self.started += 1;
            let work = self.dir.path(format!("worker-{}", self.started));
            let args = ["--cores", "1", "--memory", "1g", "--work-dir", work.to_str().unwrap(), &self.url];
            let mut worker = Process::daemon("worker.Worker", &args, &work.with_extension("log"));
            worker.await_line(&work.with_extension("log"), "Successfully registered");
            self.workers.push(worker);
        }
    }

    pub fn workers(&self) -> Vec<Pid> {
        self.workers.iter().map(|worker| Pid::from_child(&worker.0)).collect()
    }
}

/// A child that is stopped on drop.
pub struct Process(pub Child);

impl Process {
    /// Waits for `words` in its `log`, and returns the rest of their line.
    fn await_line(&mut self, log: &Path, words: &str) -> String {
        wait_for(words, || {
            let log = fs::read_to_string(log).unwrap();
            assert_eq!(self.0.try_wait().unwrap(), None, "{log}");
            Some(log.split_once(words)?.1.split_once('\n')?.0.to_owned())
        })
    }

    fn daemon(class: &str, args: &[&str], log: &Path) -> Self {
        let home = std::env::var_os("SPARK_HOME").expect("SPARK_HOME is set");
        let output = File::create(log).unwrap();
        let mut command = Command::new(Path::new(&home).join("bin/spark-class"));
        command.arg(format!("org.apache.spark.deploy.{class}"));
        command.args(["--host", "127.0.0.1", "--port", "0", "--webui-port", "0"]).args(args);
        command.envs(ENVIRONMENT).env("SPARK_MASTER_OPTS", "-Dspark.master.rest.enabled=false");
        // A worker that is killed leaves its files behind.
        command.env("SPARK_LOCAL_DIRS", log.parent().unwrap());
        Process(command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = self.0.wait();
        }
    }
}

/// `pid` and its ancestors, up to the first that is one of `tops`.
pub fn lineage(pid: Pid, tops: &[Pid]) -> Vec<Pid> {
    let parent = |pid: &Pid| {
        let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Pid::from_raw(parent.trim().parse().ok()?).filter(|_| !tops.contains(pid))
    };
    let lineage: Vec<_> = std::iter::successors(Some(pid), parent).collect();
    assert!(tops.contains(lineage.last().unwrap()), "{pid:?} was not started by this test");
    lineage
}

pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(600);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}
