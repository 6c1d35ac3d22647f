//! What the harness itself costs, in CPU and memory: `cargo bench --bench workloads`.
//!
//! A word after `--` picks the workloads that have it in their names. `POSSE_BUILDS` names other
//! builds to run in place of this one, with `:` between them.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rig is shared with the end-to-end tests")]

mod meter;
#[path = "../../e2e/rig.rs"]
mod rig;
mod script;
mod tls;

use posse_testkit::MockServer;
use serde_json::json;

use meter::median;
use rig::{POSSE, Rig};

/// A name, the task, the number of runs, and whether `curl` can do the same.
const WORKLOADS: [(&str, &str, usize, bool); 9] = [
    ("One reply", "reply 1", 21, true),
    ("One reply over HTTPS", "reply 1", 21, true),
    ("One reply of 50,000 pieces", "reply 50000", 7, true),
    ("200 turns of one read", "read 200", 7, false),
    ("50 turns of one command", "bash 50", 7, false),
    ("256 agents of 5 turns", "agents 256", 5, false),
    ("10,000 agents of 5 turns", "agents 10000", 1, false),
    ("A map of 1,000 items of 2 turns", "map 1000", 3, false),
    ("A map of 10,000 items of 2 turns", "map 10000", 1, false),
];

fn main() {
    meter::serve_if_asked();
    let rig = Rig::with(MockServer::builder().forgetful().start(script::respond));
    rig.write(
        "a.txt",
        "A line of some source text, of about the length that such lines have.\n".repeat(250),
    );
    rig.write(
        "~/.pi/agent/subagents.json",
        json!({"maxConcurrent": 300, "maxOpen": 10_000}).to_string(),
    );
    let secure_url = tls::front(&rig);
    let variables = tls::variables(&rig);
    let mut models = rig.server.models_json();
    models["providers"]["mock"]["models"][0]["contextWindow"] = json!(100_000_000);
    models["providers"]["secure"] = models["providers"]["mock"].clone();
    models["providers"]["secure"]["baseUrl"] = json!(secure_url);
    rig.write("~/.posse/models.json", models.to_string());

    let builds = std::env::var("POSSE_BUILDS").unwrap_or(POSSE.to_owned());
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    println!("| | Program | CPU, ms | Peak memory, MiB |\n|---|---|---|---|");
    for (name, task, runs, has_peer) in WORKLOADS.into_iter().filter(|one| one.0.contains(&wanted))
    {
        let is_secure = name.contains("HTTPS");
        let posse = |program: &str| [vec![program.to_owned()], arguments(task, is_secure)].concat();
        let mut lines: Vec<_> = builds
            .split(':')
            .map(|build| (build.rsplit('/').next().unwrap(), posse(build)))
            .collect();
        let url = if is_secure { secure_url.clone() } else { rig.server.base_url() };
        lines.extend((has_peer && rig::has("curl")).then(|| ("curl", curl(&url, task))));
        // They take turns, so that a busy moment weighs on all alike.
        let rounds: Vec<Vec<_>> = (0..runs)
            .map(|_| lines.iter().map(|(_, line)| meter::run(&rig, line, &variables)).collect())
            .collect();
        for (at, (program, _)) in lines.iter().enumerate() {
            let cpu = median(rounds.iter().map(|round| round[at].cpu_ms));
            let memory = median(rounds.iter().map(|round| round[at].peak_mib));
            println!("| {name} | {program} | {cpu:.1} | {memory:.1} |");
        }
    }
}

fn arguments(task: &str, is_secure: bool) -> Vec<String> {
    let model = if is_secure { "secure/coder" } else { "mock/coder" };
    let (start, items) = match task.strip_prefix("map ") {
        Some(count) => (["map", "-j4", "read 1 {item}"], count.parse().unwrap()),
        None => (["exec", "--strict", task], 0),
    };
    let words = start.into_iter().chain(["-y", "-m", model]).map(String::from);
    words.chain((0..items).map(|item: u32| item.to_string())).collect()
}

fn curl(url: &str, task: &str) -> Vec<String> {
    let body =
        json!({"model": "coder", "stream": true, "messages": [{"role": "user", "content": task}]});
    let (key, url) =
        (format!("Authorization: Bearer {}", MockServer::KEY), format!("{url}/chat/completions"));
    [
        "curl",
        "-sSf",
        "-H",
        &key,
        "-H",
        "Content-Type: application/json",
        "-d",
        &body.to_string(),
        &url,
    ]
    .map(String::from)
    .into()
}
