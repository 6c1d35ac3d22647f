//! The protocol between a session and its clients.

use posse::{AgentId, Event, EventKind, MapSpec, Mode, SpawnRequest, Status};
use posse_core::stored::{RecordedAnswer, RecordedQuestion};
use posse_protocol::{Connection, Error, OpenQuestion, Update};
use posse_testkit::{Response, SeenMessage};
use serde_json::json;
use tokio::time::sleep;

use crate::rig::{LEAD, Rig, agents, assert_has, paused, seconds, spawn};

/// Each child runs the same command, the second a little later.
fn two_askers() -> Rig {
    Rig::leading(agents([spawn("one"), spawn("two")]), |seen| match (seen.task(), seen.turn()) {
        (name, 0) => Response::call("bash", json!({"command": "echo approved"}))
            .after(seconds(if name == "one" { 1 } else { 2 })),
        _ => Response::text(seen.last()),
    })
}

fn asking(rig: &Rig) -> posse::Builder {
    rig.faked().mode(Mode::Default).ask_clients()
}

async fn next_question(connection: &mut Connection) -> OpenQuestion {
    loop {
        if let Update::Asked(question) = connection.updates.next().await.unwrap() {
            return question;
        }
    }
}

fn summary(open: &OpenQuestion) -> &str {
    let RecordedQuestion::Approval(approval) = &*open.question else { panic!("{open:?}") };
    &approval.summary
}

fn start_lead(connection: &Connection) {
    let client = connection.client.clone();
    tokio::spawn(async move { client.tell(posse_protocol::ClientMessage::new(LEAD.into())).await });
}

#[test]
fn a_question_holds_up_only_its_own_agent_and_the_first_answer_counts() {
    let rig = two_askers();
    paused(asking(&rig), async |posse| {
        let mut first = posse.connect().await.unwrap();
        start_lead(&first);
        let one = next_question(&mut first).await;
        let two = next_question(&mut first).await;
        assert_eq!(
            [summary(&one), summary(&two)],
            ["[one] Run this command", "[two] Run this command"]
        );

        let second = posse.connect().await.unwrap();
        assert_eq!(second.snapshot.questions, [one.clone(), two.clone()]);
        second.client.answer(two.id, RecordedAnswer::Refuse("not now".into())).await.unwrap();
        let outcome = second.client.wait(two.agent).await.unwrap();
        assert_eq!(outcome.result, "The user refused this call: not now");
        assert_eq!(posse.get("one").await.unwrap().agent.status, Status::Running);

        let late = first.client.answer(two.id, RecordedAnswer::AllowOnce).await;
        assert!(matches!(late, Err(Error::Failed(cause)) if cause.contains("already")));
        let unfit = first.client.answer(one.id, RecordedAnswer::Chosen(vec![])).await;
        assert!(matches!(unfit, Err(Error::Failed(cause)) if cause.contains("does not fit")));
        assert_eq!(first.client.snapshot().await.unwrap().questions, [one]);
        let updates: Vec<_> = std::iter::from_fn(|| first.updates.try_next()).collect();
        assert!(updates.contains(&Update::QuestionClosed(two.id)));
    });
}

#[test]
fn a_question_is_withdrawn_once_a_stop_or_a_new_mode_settles_it() {
    let rig = two_askers();
    paused(asking(&rig), async |posse| {
        let mut connection = posse.connect().await.unwrap();
        start_lead(&connection);
        let one = next_question(&mut connection).await;
        let two = next_question(&mut connection).await;
        let client = &connection.client;
        client.stop(one.agent).await.unwrap();
        assert_eq!(client.snapshot().await.unwrap().questions, std::slice::from_ref(&two));
        client.set_mode(Mode::Bypass).await.unwrap();
        client.wait(two.agent).await.unwrap();
        let told = rig.requests_of("two").pop().unwrap().messages;
        let is_output = |message: &SeenMessage| {
            matches!(message, SeenMessage::Tool { .. }) && message.text().contains("approved")
        };
        assert!(told.iter().any(is_output));
        let snapshot = client.snapshot().await.unwrap();
        assert_eq!((snapshot.questions, snapshot.setup.mode), (vec![], Mode::Bypass));
    });
}

#[test]
fn an_answer_for_the_session_settles_the_other_questions_that_it_covers() {
    let rig = two_askers();
    paused(asking(&rig), async |posse| {
        let mut connection = posse.connect().await.unwrap();
        start_lead(&connection);
        let one = next_question(&mut connection).await;
        let two = next_question(&mut connection).await;
        connection.client.answer(one.id, RecordedAnswer::AllowForSession).await.unwrap();
        assert_has(&connection.client.wait(two.agent).await.unwrap().result, "approved");
    });
}

#[test]
fn a_refusal_that_is_recorded_beats_a_rule_that_came_at_the_same_moment() {
    let rig = two_askers();
    paused(asking(&rig), async |posse| {
        let mut connection = posse.connect().await.unwrap();
        start_lead(&connection);
        let one = next_question(&mut connection).await;
        let two = next_question(&mut connection).await;
        let client = &connection.client;
        let allowed = client.answer(one.id, RecordedAnswer::AllowForSession);
        let refused = client.answer(two.id, RecordedAnswer::Refuse("not this".into()));
        assert_eq!(tokio::join!(biased; allowed, refused), (Ok(()), Ok(())));
        assert_has(&client.wait(two.agent).await.unwrap().result, "refused this call: not this");
    });
}

#[test]
fn a_question_that_a_run_left_open_is_asked_again_after_a_resume() {
    let rig = two_askers();
    let journal = posse::MemoryJournal::default();
    let (old, _) = paused(asking(&rig).journal(journal.clone()), async |posse| {
        let mut connection = posse.connect().await.unwrap();
        start_lead(&connection);
        next_question(&mut connection).await
    });
    let resumed = asking(&rig).journal(journal.clone()).resume_from(journal.entries());
    paused(resumed, async |posse| {
        let mut connection = posse.connect().await.unwrap();
        assert_eq!(connection.snapshot.questions, []);
        let client = connection.client.clone();
        tokio::spawn(async move { client.go_on().await });
        let new = next_question(&mut connection).await;
        assert!(new.question == old.question && new.id != old.id);
        assert!(connection.client.answer(old.id, RecordedAnswer::AllowOnce).await.is_err());
    });
}

fn for_scripts(events: impl IntoIterator<Item = Event>) -> Vec<Event> {
    events.into_iter().filter(|event| !event.kind.is_for_screens()).collect()
}

#[test]
fn a_client_that_falls_behind_again_and_again_is_told_all_that_a_quick_one_is() {
    for seed in 0..5 {
        let rig = Rig::new(|seen| match seen.turn() {
            0 => Response::text("x".repeat(30_000))
                .and_call("read", json!({"path": "missing"}))
                .after(seconds(1)),
            _ => Response::text(seen.task()),
        });
        let ((slow, catch_ups), quick) = paused(rig.faked(), async |posse| {
            let mut connection = posse.connect().await.unwrap();
            let map = MapSpec::new("{item}", (0..400).map(|number| number.to_string()));
            let each = SpawnRequest::new("map", "");
            let map = connection.client.start_map(map.into(), each.into()).await.unwrap();
            let mut random = fastrand::Rng::with_seed(seed);
            let mut events = Vec::new();
            let mut catch_ups = 0;
            let mut naps_in = 0;
            loop {
                if naps_in == 0 {
                    sleep(seconds(random.u64(20..30))).await;
                    naps_in = random.u32(1..1500);
                }
                naps_in -= 1;
                let was_catching_up = connection.updates.is_catching_up();
                let update = connection.updates.next().await.unwrap();
                catch_ups += u32::from(!was_catching_up && connection.updates.is_catching_up());
                let Update::Event(event) = update else { continue };
                let is_last =
                    event.agent == map && matches!(event.kind, EventKind::Completed { .. });
                events.push(event);
                if is_last {
                    return (events, catch_ups);
                }
            }
        });
        assert!(catch_ups > 0, "with seed {seed} the client never fell behind");
        assert!(for_scripts(slow) == for_scripts(quick), "seed {seed}");
    }
}

#[test]
fn a_snapshot_and_the_updates_after_it_count_each_request_once() {
    let rig = Rig::new(|seen| Response::text("ok").after(seconds(seen.task().len() as u64)));
    paused(rig.faked(), async |posse| {
        let map = MapSpec::new("{item}", (0..200).map(|number| number.to_string()));
        let map = posse.map(map, SpawnRequest::new("map", "")).await.unwrap();
        let mut connections = Vec::new();
        for _ in 0..100 {
            connections.push(posse.connect().await.unwrap());
            sleep(seconds(1)).await;
        }
        posse.wait(map.id).await.unwrap();
        let total = posse.usage().await.unwrap().tokens();
        for Connection { snapshot, mut updates, .. } in connections {
            let later = std::iter::from_fn(|| updates.try_next()).map(|update| match update {
                Update::Event(Event { kind: EventKind::TurnCompleted { usage, .. }, .. }) => {
                    usage.tokens()
                }
                _ => 0,
            });
            assert!(snapshot.usage.tokens() < total);
            assert_eq!(snapshot.usage.tokens() + later.sum::<u64>(), total);
        }
    });
}

#[test]
fn a_transcript_is_read_in_parts_with_no_message_twice() {
    let rig = Rig::new(|seen| Response::text(format!("heard {}", seen.last())));
    paused(rig.faked(), async |posse| {
        let client = posse.connect().await.unwrap().client;
        let read = async |after, limit| {
            let excerpt = client.transcript(AgentId::MAIN, after, limit).await.unwrap();
            (excerpt.messages, excerpt.last_seq)
        };
        client.tell(posse_protocol::ClientMessage::new("one".into())).await.unwrap();
        let (first, after) = read(0, usize::MAX).await;
        assert_eq!(read(after, usize::MAX).await, (vec![], after));
        client.tell(posse_protocol::ClientMessage::new("two".into())).await.unwrap();
        let (second, _) = read(after, usize::MAX).await;
        let whole = posse.transcript(AgentId::MAIN).await.unwrap();
        assert_eq!((first.len(), [first, second].concat()), (2, whole.clone()));
        assert_eq!(read(0, 3).await.0, whole[1..]);
    });
}
