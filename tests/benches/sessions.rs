//! Times the real binary on large stores: `cargo bench --bench sessions`.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use posse::{Limits, Posse};
use posse_testkit::{MockServer, Response, ScriptedModel, Seen};
use serde_json::json;

const RUNS: usize = 5;

/// A home with a session in which so many agents have each read a folder and answered, and whose
/// main agent was cut short in its last request.
fn home_with(agents: usize, server: &MockServer) -> tempfile::TempDir {
    let home = tempfile::tempdir().unwrap();
    let model = ScriptedModel::new(move |seen: &Seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => (0..agents)
            .fold(Response::text(""), |reply, _| {
                reply.and_call("agents", json!({"action": "spawn", "task": "look"}))
            })
            .and_call("agents", json!({"action": "wait", "all": true, "timeout_ms": 600_000})),
        ("lead", _) => Response::text("").silent(),
        (_, 0) => Response::call("read", json!({"path": "."})),
        _ => Response::text("A finding. ".repeat(20)),
    });
    let mut limits = Limits::default();
    (limits.max_concurrent, limits.max_open) = (64, 100_000);
    let mut info = posse::ModelInfo::new("mock/coder");
    info.context_window = 100_000_000;
    let builder = Posse::builder().environment([("HOME", home.path())]).workspace(home.path());
    let posse =
        builder.user_files().limits(limits).model(model.clone().with_info(info)).build().unwrap();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        tokio::select! {
            ended = posse.prompt("lead") => panic!("{ended:?}"),
            () = model.until(|all| all.len() == 2 * agents + 2) => {}
        }
    });
    let mut models = server.models_json();
    models["providers"]["mock"]["models"][0]["contextWindow"] = json!(100_000_000);
    std::fs::write(home.path().join(".posse/models.json"), models.to_string()).unwrap();
    home
}

/// The median time of `arguments`, each time on the store as it was before.
fn time(home: &Path, arguments: &[&str]) -> Duration {
    let store = home.join(".posse/sessions/sessions.db");
    let before = std::fs::read(&store).unwrap();
    let mut times = [(); RUNS].map(|()| {
        std::fs::write(&store, &before).unwrap();
        std::fs::File::open(&store).unwrap().sync_all().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_posse"));
        command.args(arguments).env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin");
        let began = Instant::now();
        let output = command.current_dir(home).stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        began.elapsed()
    });
    times.sort();
    times[RUNS / 2]
}

fn main() {
    let server = MockServer::start(|_| Response::text("done"));
    for agents in [1000, 10_000] {
        let taken = time(home_with(agents, &server).path(), &["exec", "--resume", "last"]);
        println!("resume and finish {agents} agents: {taken:.0?}");
    }
    for sessions in [10_000, 100_000] {
        let home = home_with(1, &server);
        let copy = "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
            INSERT INTO sessions (id, workspace, created_ms, used_ms, task, status, agents)
            SELECT id || i, workspace, created_ms, used_ms + i * 7919 % 100000, task || hex(zeroblob(90)), status, agents
            FROM n, (SELECT * FROM sessions LIMIT 1)";
        let store = rusqlite::Connection::open(home.path().join(".posse/sessions/sessions.db"));
        store.unwrap().execute(copy, [sessions]).unwrap();
        println!("list {sessions} sessions: {:.0?}", time(home.path(), &["sessions"]));
    }
}
