//! The caps, and agents that wait for a slot.

use posse::{SpawnRequest, Status};
use posse_testkit::Response;
use serde_json::json;
use tokio::time::sleep;

use crate::rig::{LEAD, Rig, agents, paused, result_of, seconds, spawn, story, width};

fn a_minute_each() -> Rig {
    Rig::new(|seen| Response::text(format!("{} is done", seen.task())).after(seconds(60)))
}

async fn start(posse: &posse::Posse, names: &[&str]) -> Vec<Status> {
    let mut statuses = Vec::new();
    for name in names {
        statuses.push(posse.spawn(SpawnRequest::new(*name, *name)).await.unwrap().status);
    }
    statuses
}

#[test]
fn a_wait_lasts_through_the_queue_and_the_id_still_works_an_hour_later() {
    let rig = a_minute_each();
    paused(rig.builder().limits(width(1)), async |posse| {
        assert_eq!(start(&posse, &["one", "two"]).await, [Status::Running, Status::Queued]);
        assert_eq!(posse.wait("a2").await.unwrap().result, "two is done");
        sleep(seconds(3600)).await;
        assert_eq!(posse.wait("a2").await.unwrap().result, "two is done");
    });
}

#[test]
fn stopping_a_queued_agent_ends_it_and_releases_its_waiter() {
    let rig = a_minute_each();
    let (outcome, events) = paused(rig.builder().limits(width(1)), async |posse| {
        start(&posse, &["one", "two"]).await;
        tokio::join!(biased; posse.wait("two"), posse.stop("two")).0.unwrap()
    });
    assert_eq!(outcome.status, Status::Stopped);
    assert_eq!(story(&events), ["a1 created", "a1 started", "a2 created", "a2 failed stopped"]);
}

#[test]
fn raising_the_limit_starts_agents_at_once_and_lowering_it_stops_none() {
    let rig = a_minute_each();
    paused(rig.builder().limits(width(1)), async |posse| {
        start(&posse, &["one", "two", "three", "four"]).await;
        posse.set_limits(width(3)).await.unwrap();
        posse.set_limits(width(1)).await.unwrap();
        let statuses: Vec<_> = posse.list().await.unwrap().iter().map(|one| one.status).collect();
        assert_eq!(statuses, [Status::Running, Status::Running, Status::Running, Status::Queued]);
    });
}

#[test]
fn a_foreground_agent_does_not_wait_behind_background_ones() {
    let rig = a_minute_each();
    paused(rig.builder().limits(width(1)), async |posse| {
        start(&posse, &["one", "two"]).await;
        let mut request = SpawnRequest::new("urgent", "urgent");
        request.background = Some(false);
        assert_eq!(posse.spawn(request).await.unwrap().status, Status::Running);
    });
}

#[test]
fn a_spawn_beyond_max_open_is_refused_and_a_repeated_name_gets_a_suffix() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents(["twin", "twin", "third"].map(spawn)),
        (LEAD, _) => Response::text("done"),
        _ => Response::text("ok").after(seconds(1)),
    });
    let mut limits = width(1);
    limits.max_open = 2;
    paused(rig.builder().limits(limits), async |posse| posse.prompt(LEAD).await.unwrap());
    let told = rig.told_to_lead();
    assert!(told.contains("Started a1 (twin).") && told.contains("Queued a2 (twin-2)."));
    assert!(told.contains("2 agents are already running or queued, which is the limit"));
}

#[test]
fn close_stops_a_running_agent_and_gives_its_last_words() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents([spawn("child")]),
        (LEAD, 1) => {
            agents([json!({"action": "close", "agent": "child"}), json!({"action": "list"})])
                .after(seconds(5))
        }
        (LEAD, _) => Response::text("done"),
        (_, 0) => Response::text("So far so good.").and_call("read", json!({"path": "."})),
        _ => Response::text("never").after(seconds(200)),
    });
    rig.lead();
    let told = rig.told_to_lead();
    let result = result_of(&told, "child");
    assert!(result.contains("status=\"stopped\"") && result.contains("So far so good."));
    assert!(told.contains("a1 (child): general-purpose, "), "{told}");
}

#[test]
fn an_interrupt_leaves_sub_agents_working_and_their_results_wait_for_the_next_prompt() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        (LEAD, 0) => agents([spawn("child"), json!({"action": "wait"})]),
        (LEAD, _) => Response::text("done"),
        _ => Response::text("kept").after(seconds(10)),
    });
    paused(rig.builder(), async |posse| {
        let interrupt = async {
            sleep(seconds(5)).await;
            posse.interrupt().await.unwrap();
        };
        assert_eq!(tokio::join!(posse.prompt(LEAD), interrupt).0.unwrap().status, Status::Stopped);
        assert_eq!(posse.wait("child").await.unwrap().status, Status::Completed);
        assert_eq!(rig.requests_of(LEAD).len(), 1);
        posse.prompt("go on").await.unwrap();
    });
    assert!(result_of(&rig.told_to_lead(), "child").contains("kept"));
}
