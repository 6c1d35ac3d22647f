//! How workers scale, and what they cost: `cargo bench --features workers --bench workers`.
//!
//! It needs Linux, and Temporal's command. `calls`, `scaling` or `costs` after `--` runs only that part,
//! and a number is the seconds that the check sleeps. `--unsynced` takes a server that never waits for its disk.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rig is shared with the end-to-end tests")]

#[path = "../e2e/workers/cluster.rs"]
mod cluster;
#[path = "../e2e/rig.rs"]
mod rig;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use posse_testkit::{MockServer, Response};
use posse_workers::{Activity, Message, Temporal};
use serde_json::json;

use cluster::{Cluster, QUEUE};
use rig::{Rig, finish};

const WORKERS: usize = 8;
const LEAST_SPEED_UP: f64 = 6.0;
const MOST_ROUND_TRIPS: f64 = 2.0;
const FILES: usize = 200;
/// Each call looks at every file on both sides. No target holds for a project of this size.
const MANY_FILES: usize = 2000;
const SAMPLES: usize = 30;
/// Two cores also run the server and all workers, and are busy with that for about 6 s of the map on
/// eight workers. With a shorter check, that time would decide the result.
const CHECK_SECONDS: u32 = 12;
/// Makes this program time bare activities. Temporal's client takes its address from the environment.
const BARE_FLAG: &str = "--bare";
/// The unit of the times in `/proc`.
const TICK_MS: f64 = 10.0;

fn main() {
    let words: Vec<_> = std::env::args().skip(1).collect();
    if words.iter().any(|word| word == BARE_FLAG) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        return runtime.block_on(print_bare_round_trips());
    }
    let part = words.iter().find(|word| word.starts_with(char::is_alphabetic));
    let seconds = words.iter().find_map(|word| word.parse().ok()).unwrap_or(CHECK_SECONDS);
    let is_chosen = |name: &str| part.is_none_or(|part| part == name);
    let is_unsynced = words.iter().any(|word| word == "--unsynced");
    let cluster = if is_unsynced { Cluster::start() } else { Cluster::start_with(&[]) };
    let Some(cluster) = cluster else { return };
    let start_worker = |number: usize| cluster.worker(&format!("w{number}"), &["--slots", "1"]);
    let _first = start_worker(0);
    let mut misses = Vec::new();

    if is_chosen("calls") {
        println!(
            "| Files | A call that changes | Local, ms | Remote, ms | Bare, ms | Round trips added |"
        );
        println!("|---|---|---|---|---|---|");
        if compare_calls(&cluster, FILES) > MOST_ROUND_TRIPS {
            misses.push("a remote call adds too much");
        }
        compare_calls(&cluster, MANY_FILES);
    }
    let alone = is_chosen("scaling").then(|| time_sleeping_map(&cluster, seconds));
    // Temporal takes seconds to list a new worker, so they start together.
    let _others: Vec<_> = std::thread::scope(|scope| {
        let starting: Vec<_> =
            (1..WORKERS).map(|number| scope.spawn(move || start_worker(number))).collect();
        starting.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    if let Some(alone) = alone {
        let together = time_sleeping_map(&cluster, seconds);
        let speed_up = alone / together;
        println!(
            "\n1 worker: {alone:.1} s. {WORKERS}: {together:.1} s, {speed_up:.2} times as fast."
        );
        if speed_up < LEAST_SPEED_UP {
            misses.push("more workers gain too little");
        }
    }
    if is_chosen("costs") {
        print_costs(&cluster);
    }
    assert!(misses.is_empty(), "{}", misses.join(", and "));
}

/// A repository of so many files. Its model makes the `bash` call that `command` gives for an item and
/// a turn, and answers when there is none.
fn project(
    files: usize,
    command: impl Fn(&str, usize) -> Option<String> + Send + Sync + 'static,
) -> Rig {
    let rig = Rig::with(MockServer::builder().forgetful().start(move |seen| {
        match command(seen.task(), seen.turn()) {
            Some(line) => Response::call("bash", json!({"command": line})),
            None => Response::text("Done."),
        }
    }));
    for number in 0..files {
        rig.write(&format!("d{}/f{number}", number % 20), format!("line {number}\n").repeat(300));
    }
    rig.sh("git init -q; git add .; git commit -qm Files");
    rig
}

/// A project in which each item appends to a file of its own, in so many calls.
fn appending(calls: usize) -> Rig {
    project(FILES, move |item, turn| (turn < calls).then(|| format!("echo {turn} >>item{item}")))
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints a row for each kind of call, and returns the most round trips that either adds.
fn compare_calls(cluster: &Cluster, files: usize) -> f64 {
    let local = time_calls(cluster, files, "--isolate");
    let remote = time_calls(cluster, files, &format!("--workers={QUEUE}"));
    let mut most = 0.0;
    for ((change, local), remote) in
        ["nothing", "a file", "a new file"].into_iter().zip(local).zip(remote)
    {
        let added = (remote.call - local.call) / remote.bare;
        println!(
            "| {files} | {change} | {:.1} | {:.1} | {:.1} | {added:.2} |",
            local.call, remote.call, remote.bare
        );
        most = added.max(most);
    }
    most
}

/// The median milliseconds of some calls, and of the bare activities between them.
struct Timing {
    call: f64,
    bare: f64,
}

/// One request to the model, during which a bare activity is timed.
struct Turn {
    asked: Instant,
    bare_ms: f64,
    answered: Instant,
}

/// Times calls that change nothing, change a file, and make one. The server's speed drifts within
/// seconds, so calls and bare activities take turns.
fn time_calls(cluster: &Cluster, files: usize, flag: &str) -> [Timing; 3] {
    let turns = Arc::new(Mutex::new(Vec::new()));
    let noted = turns.clone();
    let bare = Mutex::new(BareActivities::start(cluster));
    let rig = project(files, move |_, turn| {
        let asked = Instant::now();
        let bare_ms = bare.lock().unwrap().time_one();
        noted.lock().unwrap().push(Turn { asked, bare_ms, answered: Instant::now() });
        match turn {
            // git reads a file again for as long as it is as new as the index.
            0 => Some("sleep 1.1".to_owned()),
            _ if turn <= SAMPLES => Some(format!("echo {turn}")),
            _ if turn <= 2 * SAMPLES => Some(format!("echo {turn} >>d0/f0")),
            _ if turn <= 3 * SAMPLES => Some(format!("echo {turn} >d0/new{turn}")),
            _ => None,
        }
    });
    cluster.run(&rig, &["map", "--mode", "auto", flag, "{item}", "one"]).ends(0, &[]);
    assert_eq!(rig.read("d0/f0").lines().count(), 300 + SAMPLES);
    let turns = turns.lock().unwrap();
    std::array::from_fn(|kind| {
        let turns = &turns[1 + kind * SAMPLES..][..=SAMPLES];
        let calls = turns.windows(2).map(|pair| milliseconds(pair[1].asked - pair[0].answered));
        Timing {
            call: median(calls.collect()),
            bare: median(turns.iter().map(|turn| turn.bare_ms).collect()),
        }
    })
}

/// A process that times a bare activity for each line of its input, and ends with that input.
struct BareActivities {
    input: ChildStdin,
    times: Lines<BufReader<ChildStdout>>,
}

impl BareActivities {
    #[allow(clippy::zombie_processes, reason = "the benchmark starts four, and then ends")]
    fn start(cluster: &Cluster) -> Self {
        let machine = cluster::machine();
        let mut command = machine.program(std::env::current_exe().unwrap().to_str().unwrap());
        command.arg(BARE_FLAG).env("TEMPORAL_ADDRESS", cluster.address());
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let times = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut started = Self { input: child.stdin.take().unwrap(), times };
        // The first one also makes the queue.
        started.time_one();
        started
    }

    fn time_one(&mut self) -> f64 {
        writeln!(self.input).unwrap();
        self.times.next().unwrap().unwrap().parse().unwrap()
    }
}

/// Prints the milliseconds of an activity that is answered at once over another connection, for each
/// line of the input.
async fn print_bare_round_trips() {
    const POLLS: usize = 4;
    let queue = format!("bare{}", std::process::id());
    let answering = Temporal::connect("answering", |_| {}).await.unwrap();
    for _ in 0..POLLS {
        let answering = answering.clone();
        let queue = queue.clone();
        tokio::spawn(async move {
            while let Ok(delivery) = answering.next(&queue).await {
                answering.reply(&delivery.token, &delivery.input).await;
            }
        });
    }
    let asking = Temporal::connect("asking", |_| {}).await.unwrap();
    let next_line = || tokio::task::spawn_blocking(|| std::io::stdin().lines().next());
    for number in 0.. {
        if next_line().await.unwrap().is_none() {
            return;
        }
        let activity = Activity {
            id: &format!("{queue}/{number}"),
            queue: &queue,
            kind: "bare",
            input: &Message { json: b"null".to_vec(), attachment: Vec::new() },
            redelivery: Duration::from_secs(20),
            deadline: Duration::from_secs(60),
        };
        let began = Instant::now();
        asking.request(activity).await.unwrap().unwrap();
        println!("{}", milliseconds(began.elapsed()));
    }
}

/// The seconds of a whole map that has two items for each of the most workers.
fn time_sleeping_map(cluster: &Cluster, seconds: u32) -> f64 {
    run_map(cluster, &appending(1), 2 * WORKERS, &format!("sleep {seconds}")).wall_ms / 1000.0
}

struct Run {
    wall_ms: f64,
    session: Cpu,
}

/// The CPU time of a process, and of those that it has waited for.
#[derive(Default)]
struct Cpu {
    own_ms: f64,
    children_ms: f64,
    has_exited: bool,
}

impl Cpu {
    fn of(process: &str) -> Self {
        let Ok(stat) = fs::read_to_string(format!("/proc/{process}/stat")) else {
            return Self::default();
        };
        let fields: Vec<_> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
        let ms = |index: usize| fields[index].parse::<f64>().unwrap() * TICK_MS;
        Self { own_ms: ms(11) + ms(12), children_ms: ms(13) + ms(14), has_exited: fields[0] == "Z" }
    }

    fn total_ms(&self) -> f64 {
        self.own_ms + self.children_ms
    }
}

fn run_map(cluster: &Cluster, rig: &Rig, items: usize, check: &str) -> Run {
    let mut command = cluster.command(rig, &["map", "--mode", "auto", "--workers", QUEUE]);
    command.args(["-j", &WORKERS.to_string(), "--check", check, "{item}"]);
    command.args((0..items).map(|item| item.to_string()));
    command.stdout(Stdio::null()).stderr(File::create(rig.path("~/log")).unwrap());
    let began = Instant::now();
    let mut child = command.spawn().unwrap();
    // Its times can be read only until it has been waited for.
    let session = loop {
        let cpu = Cpu::of(&child.id().to_string());
        if cpu.has_exited {
            break cpu;
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    let wall_ms = milliseconds(began.elapsed());
    assert!(child.wait().unwrap().success(), "{}", rig.read("~/log"));
    Run { wall_ms, session }
}

/// Prints what one more item and one more call cost, from the differences between three maps.
fn print_costs(cluster: &Cluster) {
    const MORE_ITEMS: usize = 32;
    const MORE_CALLS: usize = 20;
    let measure = |items: usize, calls: usize| {
        let rig = appending(calls);
        let activities_before = count_activities(cluster);
        let server_before = server_cpu_ms(cluster);
        let Run { wall_ms, session } = run_map(cluster, &rig, items, "true");
        let server_ms = server_cpu_ms(cluster) - server_before;
        let activities = count_activities(cluster) - activities_before;
        [activities, session.own_ms, session.children_ms, server_ms, wall_ms]
    };
    let least = measure(WORKERS, 1);
    let cases = [
        ("item, with one call and a check", measure(WORKERS + MORE_ITEMS, 1), MORE_ITEMS),
        ("call", measure(WORKERS, 1 + MORE_CALLS), WORKERS * MORE_CALLS),
    ];
    println!("\n| One more | Activities | Session, ms | Its git, ms | Server, ms | A second |");
    println!("|---|---|---|---|---|---|");
    for (name, figures, added) in cases {
        let [activities, session, git, server, wall_ms] =
            std::array::from_fn(|index| (figures[index] - least[index]) / added as f64);
        let rate = 1000.0 / wall_ms;
        println!(
            "| {name} | {activities:.1} | {session:.1} | {git:.1} | {server:.1} | {rate:.1} |"
        );
    }
}

fn server_cpu_ms(cluster: &Cluster) -> f64 {
    let port = format!("\0--port\0{}\0", cluster.port);
    let ids =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|one| one.file_name().into_string());
    let is_server = |id: &String| {
        fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|line| line.contains(&port))
    };
    ids.filter(is_server).map(|id| Cpu::of(&id).total_ms()).sum()
}

/// Asks the server for its count of activities until that has settled, as it lags.
fn count_activities(cluster: &Cluster) -> f64 {
    let installed = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/temporal/bin/temporal");
    let program = which::which(installed).or(which::which("temporal")).unwrap();
    let machine = cluster::machine();
    let count = || {
        let mut command = machine.program(program.to_str().unwrap());
        command.args(["activity", "count", "--address", &cluster.address()]);
        let ran = finish(command.spawn().unwrap());
        ran.ends(0, &[]).stdout.split_whitespace().last().unwrap().parse::<u64>().unwrap()
    };
    let mut last = count();
    loop {
        std::thread::sleep(Duration::from_millis(300));
        if std::mem::replace(&mut last, count()) == last {
            return last as f64;
        }
    }
}
