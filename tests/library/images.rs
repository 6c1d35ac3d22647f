//! An image on its way to a provider.

use std::io::Cursor;

use posse::{MemoryJournal, Posse, State};
use posse_testkit::{MockServer, PROTOCOLS, Response};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn one_image_that_the_provider_refuses_spoils_no_later_request() {
    for api in PROTOCOLS {
        let server = MockServer::start(|seen| match seen.turn() {
            0 => Response::call("read", json!({"path": "a.png"})).reasoning("Look."),
            _ if seen.images.is_empty() => Response::text("ok"),
            _ => Response::status(400, r#"{"error": {"message": "Could not process image"}}"#),
        });
        let (rig, journal, mut png) = (Rig::new(done), MemoryJournal::default(), Vec::new());
        image::RgbImage::new(4, 4)
            .write_to(&mut Cursor::new(&mut png), image::ImageFormat::Png)
            .unwrap();
        rig.write("a.png", png);
        let mut models = server.models_json();
        models["providers"]["mock"]["models"][0] =
            json!({"id": "m", "api": api, "input": ["image"]});
        rig.write("home/.posse/models.json", models.to_string());
        let builder = Posse::builder().environment([("HOME", rig.path("home"))]).user_files();
        let posse = builder.workspace(rig.path("")).journal(journal.clone()).build().unwrap();

        for prompt in ["one", "two"] {
            assert_eq!(posse.prompt(prompt).await.unwrap().result, "ok", "{api}");
        }
        let images: Vec<_> = server.requests().iter().map(|seen| seen.images.len()).collect();
        assert_eq!((images, server.refusals()), (vec![0, 1, 0, 0], vec![]), "{api}");
        assert_eq!(State::replay(&journal.entries()).unwrap(), posse.state().await.unwrap());
    }
}
