//! The variables that send a preset to another address.

use posse_testkit::{MockServer, Response};
use serde_json::json;

use crate::support::{Chat, assert_says, catalog, serving};

#[tokio::test]
async fn a_vendors_variable_moves_its_preset() {
    let server = serving(Response::text("Hi."));
    let root = server.base_url().replace("/v1", "");
    for (key, variable, ending) in [
        ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
        ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "/"),
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "/openai/v1/"),
    ] {
        // If the variable were ignored, the proxy would keep the request from leaving the machine.
        let address = format!("{root}{ending}");
        let env = [(key, MockServer::KEY), (variable, &address), ("https_proxy", &root)];
        let mut chat = Chat::new(catalog(json!({}), &env).choose(None).unwrap());
        assert_eq!(chat.turn().await.unwrap().text, "Hi.", "{variable}");
    }
}

#[tokio::test]
async fn an_address_in_models_json_beats_the_variable() {
    let (in_file, in_variable) = (serving(Response::text("File.")), serving(Response::text("")));
    let env = [("OPENAI_API_KEY", MockServer::KEY), ("OPENAI_BASE_URL", &in_variable.base_url())];
    let catalog = catalog(json!({"openai": {"baseUrl": in_file.base_url()}}), &env);
    assert_eq!(Chat::new(catalog.choose(None).unwrap()).turn().await.unwrap().text, "File.");
}

#[test]
fn a_bad_or_missing_address_names_its_variable() {
    let env =
        [("OPENAI_API_KEY", "k"), ("OPENAI_BASE_URL", "gateway"), ("AZURE_OPENAI_API_KEY", "k")];
    let catalog = catalog(json!({}), &env);
    assert_says(&catalog.choose(None).err().unwrap().to_string(), "OPENAI_BASE_URL must be a URL");
    let error = catalog.find("azure/mine", None).err().unwrap();
    assert_says(&error.to_string(), "needs the variable AZURE_OPENAI_ENDPOINT");
}
