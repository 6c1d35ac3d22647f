//! `posse acp`, driven by the client of the protocol's official SDK.
//!
//! The stories are in `tests/node/editor-stories.mjs`. Here is the model that they script.

use std::fs::{self, OpenOptions};
use std::io::Write;

use posse_testkit::{Response, Seen, SeenMessage};
use serde_json::{Value, json};

use crate::mcp_client::{OFFICIAL, has_official_packages};
use crate::rig::{POSSE, Rig, finish};

const WAIT: &str = "__wait_for_tools";

/// Gives the next reply of the file that the user last named as `script:PATH`, and after the last
/// reply says `done`. Each request is added to `PATH.seen`.
fn follow_script(seen: &Seen) -> Response {
    if let Some(wait) = seen.tools.iter().find(|tool| tool.ends_with(WAIT)) {
        return Response::call(wait, json!({}));
    }
    let mut script = None;
    let mut replies = 0;
    for message in &seen.messages {
        match message {
            SeenMessage::User(text) => {
                if let Some((_, rest)) = text.rsplit_once("script:/") {
                    script = rest.split_once(".json").map(|(path, _)| format!("/{path}.json"));
                    replies = 0;
                }
            }
            SeenMessage::Assistant { calls, .. } => {
                replies += usize::from(!calls.iter().any(|call| call.name.ends_with(WAIT)));
            }
            SeenMessage::Tool { .. } => {}
        }
    }
    let script = script.unwrap();
    let request = json!({"model": seen.model, "text": seen.text(), "images": seen.images.len()});
    let mut log = OpenOptions::new().create(true).append(true).open(script.clone() + ".seen");
    log.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();

    let all: Value = serde_json::from_slice(&fs::read(script).unwrap()).unwrap();
    let reply = &all[replies];
    let mut response = match reply["tool"].as_str() {
        Some(tool) => Response::call(tool, reply["input"].clone()),
        None => Response::text(reply["text"].as_str().unwrap_or("done")),
    };
    if let Some(reasoning) = reply["reasoning"].as_str() {
        response = response.reasoning(reasoning);
    }
    if reply["hangs"] == true { response.silent() } else { response.usage(1000, 100) }
}

fn play(story: &str) {
    if !has_official_packages() {
        return;
    }
    let rig = Rig::new(follow_script);
    let cost = json!({"input": 1, "output": 1});
    rig.set_models(json!([
        {"id": "coder", "input": ["text", "image"], "cost": cost},
        {"id": "blind", "input": ["text"], "cost": cost},
    ]));
    let stories = format!("{OFFICIAL}/editor-stories.mjs");
    let ran = finish(rig.program("node").args([&stories, POSSE, story]).spawn().unwrap());
    assert!(ran.code == Some(0) && !ran.stderr.contains("panicked"), "{}", ran.stderr);
    assert_eq!((rig.server.refusals(), rig.processes()), (vec![], vec![]));
}

macro_rules! stories {
    ($($name:ident,)*) => {$(
        #[test]
        fn $name() {
            play(stringify!($name));
        }
    )*};
}

stories! {
    the_schema_check_rejects_bad_messages,
    a_sub_agent_asks_under_its_name,
    a_sub_agent_is_a_session_if_the_editor_knows_those,
    a_refused_call_does_not_run,
    typing_during_a_question_is_not_overwritten,
    a_load_keeps_an_unused_session_and_names_a_new_folder,
    a_task_from_another_client_is_announced,
    text_reasoning_calls_usage_and_commands_are_shown,
    a_cancel_ends_a_command,
    a_cancel_ends_one_sub_agent_or_all,
    a_cancel_withdraws_a_question,
    a_cancel_can_follow_its_prompt_at_once,
    a_killed_session_is_listed_and_loaded,
    an_editor_that_goes_away_leaves_only_the_session,
    bad_messages_end_nothing_else,
    without_a_model_the_user_is_told_to_log_in,
    two_sessions_have_their_own_modes_and_models,
    rules_and_budgets_apply,
    prompts_carry_images_links_and_resources,
    the_editor_names_an_mcp_server,
    unsaved_text_is_read_and_not_overwritten,
    a_map_is_one_call_with_progress,
    a_workflow_is_one_call_with_progress,
}
