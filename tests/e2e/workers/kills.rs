//! Workers, the session and the server are killed at seeded moments. `POSSE_SEED=7` picks others.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::*;

const ITEMS: usize = 200;
const FLAGS: [&str; 3] = ["-y", "--worker-timeout", "12s"];

#[derive(Clone, Copy, Debug)]
enum Victim {
    Worker,
    Session,
    Server,
}

/// Adds a line to the item's file, and asks again only if it is told of an interruption. Each
/// command has a number of its own, so a second run of it shows.
fn appender() -> Rig {
    let commands = AtomicU32::new(0);
    project(move |seen| {
        let result =
            seen.messages.iter().rfind(|message| matches!(message, SeenMessage::Tool { .. }));
        if let Some(result) =
            result.filter(|result| !result.text().to_lowercase().contains("interrupted"))
        {
            return Response::text(result.text().lines().next().unwrap());
        }
        let item = seen.task();
        let number = commands.fetch_add(1, Ordering::Relaxed);
        let mut command = format!("echo {number} >>$STAGE/all.runs; echo {number} | tee -a {item}");
        if number.is_multiple_of(10) {
            command += "; setsid sleep 777 >/dev/null 2>&1 &";
        }
        Response::call("bash", json!({"command": command}))
    })
}

#[test]
fn two_hundred_items_land_once_through_kills_of_workers_the_session_and_the_server() {
    let Some(mut cluster) = Cluster::start() else { return };
    let seed = std::env::var("POSSE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut victims = [Victim::Worker, Victim::Session, Victim::Server].repeat(2);
    victims.push(Victim::Worker);
    random.shuffle(&mut victims);

    let start_worker =
        |cluster: &Cluster, name: &str| cluster.worker(name, &["-y", "--slots", "3"]);
    let mut workers = ["one", "two", "three"].map(|name| start_worker(&cluster, name));
    let mut killed = Vec::new();
    let rig = appender();
    let names: Vec<_> = (0..ITEMS).map(|number| format!("f{number:03}")).collect();
    let items: Vec<_> = names.iter().map(String::as_str).collect();
    let flags = [&FLAGS[..], &["-j8", "--check", "test -s {item}"]].concat();
    let mut session = cluster.start_map(&rig, &flags, &items);
    let landed = || names.iter().filter(|name| rig.path(name).exists()).count();

    let began = Instant::now();
    let mut next_kill = 0;
    for victim in victims {
        next_kill += random.usize(15..26);
        eventually("more items land", || landed() >= next_kill || session.has_ended());
        assert!(!session.has_ended(), "{:#?}", session.finish());
        std::thread::sleep(Duration::from_millis(random.u64(0..200)));
        println!("Killing a {victim:?} after {} items and {:.0?}", landed(), began.elapsed());
        match victim {
            Victim::Worker => {
                let worker = &mut workers[random.usize(0..3)];
                worker.signal(Signal::SIGKILL);
                killed.push(std::mem::replace(
                    worker,
                    start_worker(&cluster, &format!("after{next_kill}")),
                ));
            }
            Victim::Session => {
                session.signal(Signal::SIGKILL);
                session.finish();
                session =
                    cluster.start_session(&rig, &[&["map", "--resume", "s"], &FLAGS[..]].concat());
            }
            Victim::Server => cluster.restart_server(),
        }
    }
    for count in (next_kill..ITEMS).step_by(20) {
        eventually("more items land", || landed() >= count || session.has_ended());
    }

    let ran = session.finish();
    assert_eq!(ran.ends(0, &["200 passed"]).stdout.lines().count(), ITEMS);
    for (line, name) in ran.stdout.lines().zip(&names) {
        assert_eq!(format!("{line}\n"), format!("completed\t{name}\t{}", rig.read(name)));
    }
    let runs = cluster.runs("all");
    assert_eq!(runs.iter().collect::<HashSet<_>>().len(), runs.len(), "a command ran twice");
    assert_eq!(rig.server.refusals(), [""; 0]);
    assert_eq!(rig.sh("git worktree list | wc -l; git branch --list 'posse/*'"), "1\n");

    eventually("no command stays", || workers.iter().all(|worker| !worker.runs("sleep 777")));
    workers.iter().for_each(|worker| worker.signal(Signal::SIGTERM));
    assert_eq!(workers.each_mut().map(|worker| worker.exit_code()), [Some(0); 3]);
    let machines = workers.iter().chain(&killed).map(|worker| &worker.machine);
    for machine in machines.chain([&rig]) {
        eventually("no process stays", || machine.processes().is_empty());
    }
}
