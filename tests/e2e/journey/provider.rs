//! The provider of the journey: a scripted model with a rate limit, an outage and a bill.
//!
//! For each item the model reads the file, adds [`REVIEWED`] as its last line, and answers.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use posse_testkit::{Latch, Response, Seen, SeenCall, SeenMessage};
use serde_json::{Value, json};

pub const TASK: &str = "Review {item}";
pub const REVIEWED: &str = "# Reviewed by an agent.";
const BROKEN: &str = "def broken_by_an_agent(:";

/// Prices are in dollars for a million tokens.
const INPUT_PRICE: f64 = 1.0;
const OUTPUT_PRICE: f64 = 20.0;
const REPLY_TOKENS: u64 = 800;
const REPLY_TIME: Duration = Duration::from_millis(100);
const REQUESTS_PER_SECOND: f64 = 16.0;

/// How well the model does on an item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Good,
    /// It writes a syntax error, and removes that when the check fails.
    Repaired,
    /// It writes a syntax error, and leaves it.
    Broken,
}

impl Work {
    pub fn of(index: usize) -> Self {
        match index % 20 {
            7 => Self::Broken,
            13 => Self::Repaired,
            _ => Self::Good,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// It begins with the first request for this item or a later one.
    AheadAt(usize),
    Since(Instant),
    Over,
}

/// What the provider has counted by itself.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub bill_usd: f64,
    pub served: usize,
    pub rate_limited: usize,
    pub failed_in_outage: usize,
    /// The items whose agents were told of a conflict.
    pub conflicted: BTreeSet<usize>,
    /// The items for which the model has made an answer, even if that is still held.
    pub answered: BTreeSet<usize>,
}

pub struct Provider {
    pub counts: Counts,
    pub outage: Outage,
    /// The answers for the items from `held_from` on wait until this opens.
    pub held_answers: Latch,
    held_from: usize,
    indexes: HashMap<String, usize>,
    /// How many requests the provider takes at once after a pause.
    burst: usize,
    /// When the rate limit's bucket is full again.
    full_at: Instant,
}

impl Provider {
    pub fn new(items: &[String], outage: Outage, held_from: usize, burst: usize) -> Self {
        Self {
            counts: Counts::default(),
            outage,
            held_answers: Latch::new(),
            held_from,
            indexes: items.iter().cloned().zip(0..).collect(),
            burst,
            full_at: Instant::now(),
        }
    }

    /// The list of models for `models.json`.
    pub fn models() -> Value {
        let cost = json!({"input": INPUT_PRICE, "output": OUTPUT_PRICE});
        json!([{"id": "coder", "maxTokens": 1000, "cost": cost}])
    }

    pub fn respond(&mut self, seen: &Seen) -> Response {
        let item = seen.task().lines().next().unwrap().strip_prefix("Review ").unwrap();
        let index = self.indexes[item];
        match self.outage {
            // The outage begins with a stream that breaks off, which is billed all the same.
            Outage::AheadAt(first) if index >= first => {
                self.outage = Outage::Since(Instant::now());
                return self.bill(seen, Response::text("Let me")).cut();
            }
            Outage::Since(_) => {
                self.counts.failed_in_outage += 1;
                return Response::status(503, r#"{"error": {"message": "Service unavailable"}}"#);
            }
            Outage::AheadAt(_) | Outage::Over => {}
        }
        if !self.take_from_bucket() {
            self.counts.rate_limited += 1;
            let refusal = r#"{"error": {"message": "Rate limit reached"}}"#;
            let refill_ms = (1000.0 / REQUESTS_PER_SECOND).ceil();
            return Response::status(429, refusal).header("retry-after-ms", refill_ms);
        }
        let reply = self.next_call(seen, item, index).unwrap_or_else(|| self.answer(index));
        self.bill(seen, reply).after(REPLY_TIME)
    }

    fn take_from_bucket(&mut self) -> bool {
        let now = Instant::now();
        let taken = self.full_at.saturating_duration_since(now).as_secs_f64() * REQUESTS_PER_SECOND;
        if taken + 1.0 > self.burst as f64 {
            return false;
        }
        self.full_at = self.full_at.max(now) + Duration::from_secs_f64(1.0 / REQUESTS_PER_SECOND);
        true
    }

    /// A reply is billed when it is made, whether or not posse lives to read it.
    fn bill(&mut self, seen: &Seen, reply: Response) -> Response {
        let input = seen.size as u64 / 4;
        let output = REPLY_TOKENS.min(seen.max_output.unwrap_or(u64::MAX));
        self.counts.served += 1;
        self.counts.bill_usd += (input as f64 * INPUT_PRICE + output as f64 * OUTPUT_PRICE) / 1e6;
        reply.usage(input, output)
    }

    fn answer(&mut self, index: usize) -> Response {
        self.counts.answered.insert(index);
        let answer = Response::text("It is reviewed.");
        if index >= self.held_from { answer.held_until(&self.held_answers) } else { answer }
    }

    /// Returns `None` when the model has nothing left to do.
    fn next_call(&mut self, seen: &Seen, item: &str, index: usize) -> Option<Response> {
        if seen.turn() == 0 {
            return Some(Response::call("read", json!({"path": item, "limit": 40})));
        }
        let work = Work::of(index);
        let lines =
            if work == Work::Good { REVIEWED.to_owned() } else { format!("{BROKEN}\n{REVIEWED}") };
        // This does not look whether the line is there, so an item that is done twice shows.
        let append = format!("echo '{lines}' >>'{item}'");
        let news = seen.since_reply();
        let command = match last_call(seen) {
            Some(call) if call.name == "read" => append,
            Some(call) if news.contains("The call was interrupted") => {
                match call.arguments["command"].as_str().unwrap() {
                    same if same == append => format!("grep -qx '{REVIEWED}' '{item}' || {append}"),
                    repeatable => repeatable.to_owned(),
                }
            }
            // After a kill between the markers and their notice, only the reminder arrives.
            None if news.contains("conflict with others") || news.contains("not resolved yet") => {
                self.counts.conflicted.insert(index);
                format!("sed -i -E '/^(<{{7}} .*|={{7}}|>{{7}} .*)$/d' '{item}'")
            }
            None if news.contains("SyntaxError") && work == Work::Repaired => {
                format!("sed -i '/^{BROKEN}$/d' '{item}'")
            }
            _ => return None,
        };
        Some(Response::call("bash", json!({"command": command})))
    }
}

/// The call in the latest reply, unless that reply was an answer.
fn last_call(seen: &Seen) -> Option<&SeenCall> {
    let calls = seen.messages.iter().rev().find_map(|message| match message {
        SeenMessage::Assistant { calls, .. } => Some(calls),
        _ => None,
    });
    calls?.first()
}
