//! What extensions add to a turn: `cargo bench --bench extensions`.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rig is shared with the end-to-end tests")]

#[path = "../e2e/rig.rs"]
mod rig;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use posse_testkit::Response;
use serde_json::json;

use rig::Rig;

const TURNS: usize = 50;
const RUNS: usize = 45;

const EVERY_HOOK: &str = "let seen = 0;
    export const onBeforeLLMRequest = () => void seen++;
    export const onAfterAssistantChunk = ({ chunk }) => void (seen += chunk.length);
    export const onAfterToolCall = ({ call }) => ({ block: call.edits.length > 0 });
    export const onAfterToolResult = ({ result }) => void (seen += result.output.length);";

fn main() {
    let (stamp, stamps) = mpsc::channel();
    let rigs = [0, 5].map(|count| {
        let stamp = stamp.clone();
        let rig = Rig::new(move |seen| {
            stamp.send(Instant::now()).unwrap();
            match seen.turn() {
                TURNS => Response::text("Done."),
                turn => Response::text("Reading.").and_call("read", json!({"path": "a", "offset": turn + 1, "limit": 1})),
            }
        });
        rig.write("a", "line\n".repeat(TURNS));
        for number in 0..count {
            let manifest = json!({"apiVersion": 7, "key": format!("e{number}"), "name": "", "version": "", "description": ""});
            rig.write("e.js", format!("export const manifest = {manifest};\n{EVERY_HOOK}"));
            rig.run(&["extensions", "add", "e.js"]).ends(0, &[]);
        }
        (count, rig)
    });
    let mut times = [const { [Vec::new(), Vec::new(), Vec::new()] }; 2];
    for _ in 0..RUNS {
        for ((_, rig), [starts, turns, cpu]) in rigs.iter().zip(&mut times) {
            let (began, used) = (Instant::now(), cpu_of_children());
            rig.run(&["exec", "--strict", "go"]).ends(0, &[]);
            let requests: Vec<_> = stamps.try_iter().collect();
            starts.push(requests[0] - began);
            turns.push((requests[TURNS] - requests[0]) / TURNS as u32);
            cpu.push((cpu_of_children() - used) / TURNS as u32);
        }
    }
    for ((count, _), times) in rigs.into_iter().zip(times) {
        let [start, turn, cpu] = times.map(|mut all| *all.select_nth_unstable(RUNS / 2).1);
        println!(
            "{count} extensions: {start:.1?} to the first request, {turn:.2?} a turn, {cpu:.2?} of CPU a turn"
        );
    }
}

fn cpu_of_children() -> Duration {
    let used = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    Duration::from_micros((used.user_time() + used.system_time()).num_microseconds() as u64)
}
