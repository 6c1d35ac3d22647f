//! Calls that need approval.

use std::sync::Arc;
use std::sync::Mutex;

use posse::{Action, Answer, Approver, Question, SpawnRequest, Status, async_trait};
use posse_testkit::Response;
use serde_json::json;
use tokio::time::sleep;

use crate::rig::{LEAD, Rig, agents, paused, seconds, spawn};

/// Takes a minute over each question, and notes when it begins and ends.
#[derive(Clone)]
struct Person {
    notes: Arc<Mutex<Vec<String>>>,
    decide: Arc<dyn Fn(&Question) -> Answer + Send + Sync>,
}

impl Person {
    fn new(decide: impl Fn(&Question) -> Answer + Send + Sync + 'static) -> Self {
        Self { notes: Arc::default(), decide: Arc::new(decide) }
    }

    fn notes(&self) -> Vec<String> {
        self.notes.lock().unwrap().clone()
    }
}

#[async_trait]
impl Approver for Person {
    async fn ask(&self, question: Question) -> Answer {
        self.notes.lock().unwrap().push(format!("asked by {}", question.agent_name));
        sleep(seconds(60)).await;
        self.notes.lock().unwrap().push("answered".into());
        (self.decide)(&question)
    }
}

/// Each child makes a file named after itself.
fn two_writers() -> Rig {
    Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents([spawn("one"), spawn("two")]),
        (LEAD, _) | (_, 1..) => Response::text("done"),
        (name, 0) => {
            Response::call("edit", json!({"path": name, "old_string": "", "new_string": "x"}))
                .after(seconds(if name == "one" { 1 } else { 2 }))
        }
    })
}

#[test]
fn questions_are_labelled_and_come_one_at_a_time() {
    let rig = two_writers();
    let person = Person::new(|question| match &question.action {
        Action::Edit { diff, .. } if question.agent_name == "one" && diff.contains("+x") => {
            Answer::Yes
        }
        _ => Answer::No("one file is enough".into()),
    });
    paused(rig.builder().approver(person.clone()), async |posse| posse.prompt(LEAD).await.unwrap());
    assert_eq!(person.notes(), ["asked by one", "answered", "asked by two", "answered"]);
    assert_eq!((rig.path("one").exists(), rig.path("two").exists()), (true, false));
    assert_eq!(rig.requests_of("two")[1].last(), "The user refused this call: one file is enough");
}

#[test]
fn with_nobody_to_ask_a_call_is_refused_and_the_flag_is_named() {
    let rig = two_writers();
    rig.lead();
    assert!(!rig.path("one").exists() && !rig.path("two").exists());
    assert!(rig.requests_of("one")[1].last().contains("--allow 'edit("));
}

#[test]
fn a_question_is_withdrawn_when_its_agent_stops() {
    let (rig, person) = (two_writers(), Person::new(|_| Answer::Yes));
    paused(rig.builder().approver(person.clone()), async |posse| {
        posse.spawn(SpawnRequest::new("one", "one")).await.unwrap();
        sleep(seconds(30)).await;
        posse.stop("one").await.unwrap();
        assert_eq!(posse.wait("one").await.unwrap().status, Status::Stopped);
        sleep(seconds(600)).await;
    });
    assert_eq!(person.notes(), ["asked by one"]);
    assert!(!rig.path("one").exists());
}

#[test]
fn an_approval_is_void_if_the_file_changed_meanwhile() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("edit", json!({"path": "f", "old_string": "a", "new_string": "b"})),
        _ => Response::text("done"),
    });
    let path = rig.path("f");
    std::fs::write(&path, "a\n").unwrap();
    let person = Person::new(move |_| {
        std::fs::write(&path, "a\nthe user's line\n").unwrap();
        Answer::Yes
    });
    paused(rig.builder().approver(person), async |posse| posse.prompt(LEAD).await.unwrap());
    assert_eq!(std::fs::read_to_string(rig.path("f")).unwrap(), "a\nthe user's line\n");
    assert!(rig.told_to_lead().contains("changed"));
}

#[test]
fn a_wholly_denied_tool_is_not_offered_and_beats_bypass() {
    let rig = two_writers();
    let builder = rig.builder().mode(posse::Mode::Bypass).deny("edit");
    paused(builder, async |posse| posse.prompt(LEAD).await.unwrap());
    let requests = rig.requests_of("one");
    assert!(!requests[0].tools.contains(&"edit".into()) && !rig.path("one").exists());
    assert!(requests[1].last().contains("deny rule"));
}

#[test]
fn a_concurrent_approver_gets_each_question_at_once() {
    let (rig, person) = (two_writers(), Person::new(|_| Answer::Yes));
    rig.lead_with(rig.builder().concurrent_approver(person.clone()));
    assert_eq!(person.notes(), ["asked by one", "asked by two", "answered", "answered"]);
    assert!(rig.path("one").exists() && rig.path("two").exists());
}

#[test]
fn a_question_that_an_earlier_answer_has_settled_is_never_asked() {
    let rig = Rig::leading(agents([spawn("one"), spawn("two")]), |seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "echo approved"})),
        _ => Response::text("done"),
    });
    let person = Person::new(|_| Answer::YesForSession);
    rig.lead_with(rig.faked().mode(posse::Mode::Default).approver(person.clone()));
    assert_eq!(person.notes().len(), 2, "{:?}", person.notes());
    for name in ["one", "two"] {
        assert!(rig.requests_of(name)[1].last().contains("approved"));
    }
}
