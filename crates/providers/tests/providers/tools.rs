//! Tools and results that a provider would refuse as they are.

use posse_core::ToolSpec;
use posse_testkit::{Dialect, MockServer, Response};
use serde_json::{Value, json};

use crate::support::{Chat, assert_says, last_body};

const MODELS: [(&str, Dialect); 5] = [
    ("anthropic/claude-sonnet-5-6", Dialect::Generic),
    ("openai/gpt-6.2-sol", Dialect::OpenAi),
    ("openrouter/anthropic/claude-sonnet-5.6", Dialect::OpenRouter),
    ("google/gemini-3.8-flash", Dialect::Gemini),
    ("groq/openai/gpt-oss-120b", Dialect::Groq),
];

fn server(dialect: Dialect, arguments: Value) -> MockServer {
    MockServer::builder().dialect(dialect).start(move |_| Response::call("t", arguments.clone()))
}

fn taking(parameter: Value) -> ToolSpec {
    ToolSpec::new("t", "A tool.", json!({"type": "object", "properties": {"p": parameter}}))
}

#[tokio::test]
async fn a_schema_of_any_draft_is_sent_in_a_form_that_every_provider_takes() {
    let (number, string) = (json!({"type": "number"}), json!({"type": "string"}));
    let array = |items: &Value| json!({"type": "array", "items": items});
    let sound = json!({"type": "object", "required": ["items"],
        "properties": {"items": {"type": "string", "default": {"type": "array"}}}});
    for (written, sent) in [
        (array(&json!([number, number])), array(&number)),
        (array(&json!([number, string])), array(&json!({"anyOf": [number, string]}))),
        (json!({"type": "array", "prefixItems": [string], "items": false}), array(&string)),
        (array(&json!({"type": "array"})), array(&array(&json!({})))),
        (json!({"anyOf": [{"type": "array"}]}), json!({"anyOf": [array(&json!({}))]})),
        (json!({"minimum": 0, "exclusiveMinimum": true}), json!({"exclusiveMinimum": 0})),
        (json!({"type": "any", "required": true, "$ref": "#/gone"}), json!({})),
        (json!({"required": ["a"]}), json!({"required": ["a"], "properties": {"a": {}}})),
        (json!("string"), json!({})),
        (sound.clone(), sound.clone()),
    ] {
        for (model, dialect) in MODELS {
            let server = server(dialect, json!({}));
            let mut chat = Chat::preset(&server, model);
            chat.tools = vec![taking(written.clone())];
            chat.turn().await.unwrap_or_else(|error| panic!("{written}: {error}"));
            assert_eq!(chat.warnings(), [""; 0]);
            if dialect == Dialect::Groq {
                assert_eq!(
                    last_body(&server)["tools"][0]["function"]["parameters"]["properties"]["p"],
                    sent
                );
            }
        }
    }
}

#[tokio::test]
async fn gemini_can_call_a_tool_with_no_parameters_or_with_an_open_object() {
    let arguments = json!({"p": [{"open": r#"{"a": 1}"#, "text": "{}"}, {"open": "oops"}]});
    let server = server(Dialect::Gemini, arguments);
    let mut chat = Chat::preset(&server, "google/gemini-3.8-flash");
    let item = json!({"type": "object", "properties": {"open": {"type": "object"}, "text": {"type": "string"}}});
    chat.tools = vec![
        taking(json!({"type": "array", "items": item})),
        ToolSpec::new("wait", "Waits.", json!({"type": "object", "properties": {}})),
    ];
    let call = chat.turn().await.unwrap().calls.remove(0);
    assert_eq!(
        call.arguments.to_value(),
        json!({"p": [{"open": {"a": 1}, "text": "{}"}, {"open": "oops"}]})
    );
    assert_eq!(server.requests()[0].tools, ["t", "wait"]);
}

#[tokio::test]
async fn a_tool_that_cannot_be_adapted_is_left_out_with_one_warning() {
    let server = server(Dialect::Generic, json!({}));
    let odd_name = json!({"type": "object", "properties": {"$filter": {"type": "string"}}});
    for (model, offered) in
        [("anthropic/claude-sonnet-5-6", &["read"][..]), ("llamacpp/a", &["read", "odd"])]
    {
        let mut chat = Chat::preset(&server, model);
        chat.tools.push(ToolSpec::new("scalar", "", json!({"type": "string"})));
        chat.tools.push(ToolSpec::new("odd", "", odd_name.clone()));
        let mut another_agent = Chat::new(chat.model.clone());
        another_agent.tools.clone_from(&chat.tools);
        chat.turn().await.unwrap();
        another_agent.turn().await.unwrap();
        assert_eq!(server.requests().pop().unwrap().tools, offered);
        assert_eq!((chat.warnings().len(), another_agent.warnings().len()), (3 - offered.len(), 0));
        assert_says(&chat.warnings()[0], "is not offered the tool `scalar`");
    }
}

#[tokio::test]
async fn of_too_many_tools_the_last_of_the_mcp_servers_are_left_out() {
    for (model, dialect, most) in
        [("groq/openai/gpt-oss-120b", Dialect::Groq, 128), ("xai/grok-4.7", Dialect::Xai, 200)]
    {
        let server = server(dialect, json!({}));
        let mut chat = Chat::preset(&server, model);
        let lent = |n| ToolSpec::new(format!("mcp__s__t{n}"), "", json!({"type": "object"}));
        chat.tools.splice(..0, (1..=most).map(lent));
        chat.turn().await.unwrap();
        let offered = server.requests().remove(0).tools;
        assert!(offered.len() == most && offered.contains(&"read".to_owned()), "{model}");
        assert_says(
            &chat.warnings()[0],
            &format!("at most {most} tools, so it is not offered mcp__s__t{most}."),
        );
    }
}

#[tokio::test]
async fn an_empty_result_is_sent_as_a_word() {
    for (model, dialect) in MODELS {
        let server = server(dialect, json!({}));
        let mut chat = Chat::preset(&server, model);
        chat.result = String::new();
        chat.turn().await.unwrap();
        chat.turn().await.unwrap();
        assert_eq!(server.requests()[1].last(), "(empty)", "{model}");
    }
}
