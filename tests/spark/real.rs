//! Real Spark. An application takes seconds to start, so each checks as much as it can.

use std::fs::{self, File};
use std::sync::{Mutex, PoisonError};

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

use crate::clusters::{ENVIRONMENT, Process, Standalone, lineage, wait_for};
use crate::common::{Run, Sandbox};
use crate::{assert_as_on_one_machine, generated, trial};

/// Started by the first test that needs it. Its lock also lets one application run at a time.
static STANDALONE: Mutex<Option<Standalone>> = Mutex::new(None);

const SETTINGS: [&str; 7] = [
    "spark.ui.enabled=false",
    "spark.log.level=WARN",
    // Both executors get tasks.
    "spark.cores.max=2",
    "spark.scheduler.minRegisteredResourcesRatio=1",
    "spark.hashtally.maps=5",
    "spark.hashtally.reducers=3",
    // A full list takes several fetches.
    "spark.hashtally.fetchBytes=150000",
];

#[derive(Clone, Copy, Debug)]
enum Cluster {
    Standalone,
    Local,
}

/// A type of key: its name, the data, lines to end the data with, and the options.
type Keys = (&'static str, &'static str, &'static str, &'static str);

const TEXTS: Keys = ("texts", "urls", "a\tb\r\n\nnaïve\nno line end", "");
const INTEGERS: Keys = ("integers", "ages", "-5,9000000000,x,-5\n", "--ints --percent");
const ADDRESSES: Keys = ("addresses", "ips-zipf", "::1\n2001:db8::1\nnobody\n::1\n", "--ips --format jsonl");
const COLUMNS: Keys = ("columns", "log", "", "--log -f path,status --weight bytes --format csv");

/// Each type of key, with the task whose worker is killed in its top 10 and in its full list.
const CASES: [(Keys, [Option<&str>; 2]); 4] = [
    (TEXTS, [None, Some("reduce 2")]),
    (INTEGERS, [None, None]),
    (ADDRESSES, [Some("map 3"), None]),
    (COLUMNS, [None, None]),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for cluster in [Cluster::Standalone, Cluster::Local] {
        for (keys, victims) in CASES {
            for ((report, flags), victim) in [("top_10", "-k 10"), ("full_list", "")].into_iter().zip(victims)
            {
                let step = victim.and_then(|task| task.split(' ').next());
                let despite = step.map_or(String::new(), |step| format!("_despite_a_kill_in_{step}"));
                let name = format!("{cluster:?}::{report}_of_{}_is_exact{despite}", keys.0).to_lowercase();
                trials.push(trial(name, move || is_exact(cluster, keys, flags, victim)));
            }
        }
    }
    trials.push(trial("standalone::a_failed_task_says_where_and_why".into(), || {
        let sandbox = generated("ips", 1000, "nobody\n");
        let run = count(Cluster::Standalone, &sandbox, "--ips --strict input", None);
        run.fails(1).says(&format!("hashtally: {}, line 1001: ", sandbox.path("input").display()));
        run.says("(in map task 4 on ");
    }));
    trials
}

pub fn stop_cluster() {
    STANDALONE.lock().unwrap_or_else(PoisonError::into_inner).take();
}

fn is_exact(cluster: Cluster, (_, kind, last, options): Keys, flags: &str, victim: Option<&str>) {
    let (sandbox, args) = (generated(kind, 60_000, last), format!("{options} {flags} input"));
    let run = count(cluster, &sandbox, &args, victim);
    assert!(run.text().lines().count() >= 10);
    assert_as_on_one_machine(&sandbox, &args, &run);
    if victim.is_some() {
        run.says("Lost executor");
    }
}

/// Runs `count ARGS` on `cluster`. When the task `victim` has done its work, its worker is killed.
fn count(cluster: Cluster, sandbox: &Sandbox, args: &str, victim: Option<&str>) -> Run {
    let mut standalone = STANDALONE.lock().unwrap_or_else(PoisonError::into_inner);
    let (master, workers) = match cluster {
        Cluster::Standalone => {
            let cluster = standalone.get_or_insert_with(Standalone::start);
            cluster.staff();
            (cluster.url.as_str(), cluster.workers())
        }
        Cluster::Local => ("local-cluster[2,1,1024]", Vec::new()),
    };
    let mut settings = SETTINGS.map(String::from).to_vec();
    if let Some(task) = victim {
        settings.extend([
            format!("spark.executorEnv.PYTHONPATH={}/tests/spark/pause", env!("CARGO_MANIFEST_DIR")),
            format!("spark.executorEnv.PAUSE_FILE={}", sandbox.path("paused").display()),
            format!("spark.executorEnv.PAUSE_TASK={task}"),
        ]);
    }
    let mut command = sandbox.command(&format!("count {args} --spark {master}"));
    command.args(settings.iter().flat_map(|setting| ["--spark-conf", setting])).envs(ENVIRONMENT);
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(sandbox.path(name)).unwrap());
    let mut client = Process(command.stdout(stdout).stderr(stderr).spawn().unwrap());

    if victim.is_some() {
        let paused = wait_for("the task to pause", || {
            assert_eq!(client.0.try_wait().unwrap(), None, "{}", sandbox.read("stderr"));
            Pid::from_raw(fs::read_to_string(sandbox.path("paused")).ok()?.strip_suffix('\n')?.parse().ok()?)
        });
        let doomed = match cluster {
            Cluster::Standalone => lineage(paused, &workers),
            // Here the workers are threads of the driver's JVM, which the client started. Both are spared.
            Cluster::Local => {
                let mut lineage = lineage(paused, &[Pid::from_child(&client.0)]);
                lineage.truncate(lineage.len() - 2);
                lineage
            }
        };
        // From the top, so that none lives to report the others' end. Some end by themselves meanwhile.
        for pid in doomed.into_iter().rev() {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
    let status = wait_for("the count", || client.0.try_wait().unwrap()).code();
    Run { status, stdout: fs::read(sandbox.path("stdout")).unwrap(), stderr: sandbox.read("stderr") }
}
