//! What holds in all three protocols.

use std::sync::Arc;

use posse_core::{Arguments, Image, Message, ModelErrorKind, StopReason};
use posse_testkit::{MockServer, PROTOCOLS, Response, SeenMessage};
use serde_json::json;

use crate::support::{Chat, assert_says, outcome_with, serving};

fn reading() -> Response {
    Response::text("Reading both.")
        .reasoning("First a, then b.")
        .and_call("read", json!({"path": "a"}))
        .and_call("no such.tool", json!({}))
}

fn chat(server: &MockServer, api: &str, id: &str) -> Chat {
    let model = json!({"id": id, "reasoning": true, "input": ["text", "image"],
        "cost": {"input": 1e6, "output": 2e6}});
    Chat::with(server, json!({"api": api, "models": [model]}))
}

#[tokio::test]
async fn a_conversation_moves_between_any_two_and_leaves_its_reasoning_behind() {
    for (from, to) in PROTOCOLS.into_iter().flat_map(|from| PROTOCOLS.map(|to| (from, to))) {
        let server = MockServer::start(|seen| match seen.turn() {
            0 => reading().call_id("functions.read:0"),
            _ => reading(),
        });
        let mut first = chat(&server, from, "first");
        let reply = first.turn().await.unwrap();
        assert_eq!((&*reply.text, reply.usage.cost_usd), ("Reading both.", Some(20.0)), "{from}");
        assert_eq!(first.heard.pieces.lock().unwrap().concat(), "Reading both.");
        assert!(reply.native.is_some());

        let mut second = chat(&server, to, "second").after(first);
        second.say("Change of plan.");
        second.turn().await.unwrap();
        second.turn().await.unwrap();
        let requests = server.requests();
        let body = requests[1].body.to_string();
        assert!(!body.contains("First a") && !body.contains("bW9jay"), "{from} to {to}: {body}");
        assert_eq!(requests[1].since_reply(), "ok\nok\nChange of plan.");
        assert_eq!((&*requests[2].system, requests[2].turn()), ("Be brief.", 2));
    }
}

#[tokio::test]
async fn a_reply_that_says_nothing_is_never_sent_back() {
    for api in PROTOCOLS {
        let server = serving(Response::text(" ").reasoning("Hm."));
        let mut chat = chat(&server, api, "coder");
        chat.turn().await.unwrap();
        chat.say("Go on.");
        chat.turn().await.unwrap();
        assert_eq!(server.requests()[1].text(), "Go.\nGo on.", "{api}");
    }
}

#[tokio::test]
async fn endings_are_told_apart() {
    for api in PROTOCOLS {
        let outcome = |response| outcome_with(json!({"api": api}), response);
        for stop in [StopReason::Finished, StopReason::Length, StopReason::Refusal] {
            assert_eq!(
                outcome(Response::text("a").finish(stop)).await.unwrap().stop,
                stop,
                "{api}"
            );
        }
        let cut = outcome(reading().cut()).await.unwrap_err();
        assert_eq!((cut.kind, cut.free), (ModelErrorKind::Transient, false), "{api}");
        let busy = outcome(Response::status(529, "overloaded")).await.unwrap_err();
        assert_eq!((busy.kind, busy.free), (ModelErrorKind::Transient, true), "{api}");

        for (arguments, stop, parses) in [
            ("", StopReason::Finished, true),
            ("", StopReason::Length, false),
            (r#"{"path": "a"#, StopReason::Finished, false),
        ] {
            let reply = outcome(Response::raw_call("read", arguments).finish(stop)).await.unwrap();
            assert_eq!(matches!(reply.calls[0].arguments, Arguments::Parsed(_)), parses, "{api}");
        }
    }
}

#[tokio::test]
async fn a_wrong_key_is_named_and_not_shown() {
    for api in PROTOCOLS {
        let server = serving(reading());
        let mut chat = Chat::with(&server, json!({"api": api, "apiKey": "sk-wrong-0123456789"}));
        let error = chat.turn().await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::Access);
        assert_says(&error.message, "provided: [hidden]. Check `apiKey`");
    }
}

fn attach(chat: &mut Chat, base64: &str) {
    let Message::Tool(result) = &mut chat.messages[2] else { panic!("no result") };
    Arc::make_mut(result).images.push(Image::new("image/png", base64));
}

#[tokio::test]
async fn an_image_goes_only_to_a_model_that_takes_images_and_weighs_little() {
    let png = format!("iVBORw0KGg{}", "A".repeat(1 << 20));
    for api in PROTOCOLS {
        let server = serving(reading());
        let mut seeing = chat(&server, api, "coder");
        seeing.max_output = Some(16_000);
        seeing.turn().await.unwrap();
        attach(&mut seeing, &png);
        seeing.turn().await.unwrap();
        Chat::with(&server, json!({"api": api})).after(seeing).turn().await.unwrap();

        let requests = server.requests();
        assert!(requests[1].images == [format!("data:image/png;base64,{png}")], "{api}");
        assert_eq!((requests[1].max_output, requests[2].images.len()), (Some(16_000), 0), "{api}");
    }
}

#[tokio::test]
async fn a_users_pictures_join_their_text_or_are_named_to_a_model_that_takes_none() {
    let png = format!("iVBORw0KGg{}", "A".repeat(1 << 20));
    let pictures = [Image::new("image/png", &*png), Image::new("image/jpeg", "/9j/AA")];
    let urls = [format!("data:image/png;base64,{png}"), "data:image/jpeg;base64,/9j/AA".into()];
    for api in PROTOCOLS {
        let server = serving(reading());
        let mut seeing = chat(&server, api, "coder");
        seeing.max_output = Some(16_000);
        seeing.messages.push(Message::Images(pictures.clone().into()));
        seeing.turn().await.unwrap();
        seeing.turn().await.unwrap();
        Chat::with(&server, json!({"api": api})).after(seeing).turn().await.unwrap();

        let requests = server.requests();
        assert_eq!(requests[0].messages, [SeenMessage::User("Go.".into())], "{api}");
        assert!(requests[0].images == urls && requests[1].images == urls, "{api}");
        assert_eq!((requests[0].max_output, requests[2].images.len()), (Some(16_000), 0), "{api}");
        assert_says(requests[2].task(), "Go.\n[The user attached 2 images, which");
    }
}

#[tokio::test]
async fn pictures_whose_text_was_sent_before_them_are_not_lost() {
    for api in PROTOCOLS {
        let server = serving(Response::status(529, "overloaded"));
        let mut chat = chat(&server, api, "coder");
        chat.turn().await.unwrap_err();
        chat.messages.push(Message::Images([Image::new("image/jpeg", "/9j/AA")].into()));
        chat.turn().await.unwrap_err();
        assert_eq!(server.requests()[1].images.len(), 1, "{api}");
    }
}

#[tokio::test]
async fn a_refused_image_is_a_failure_of_its_own_kind() {
    for api in PROTOCOLS {
        let server = serving(reading());
        let mut chat = chat(&server, api, "coder");
        chat.turn().await.unwrap();
        attach(&mut chat, "bm90IGEgcG5n");
        assert_eq!(chat.turn().await.unwrap_err().kind, ModelErrorKind::Attachment, "{api}");
    }
}
