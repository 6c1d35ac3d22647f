use base64::Engine;
use image::{ImageFormat, RgbImage};
use posse_core::{Permit, Tool};
use serde_json::json;

use crate::Scene;

#[tokio::test]
async fn an_image_is_scaled_on_entry_whatever_its_name() {
    let mut scene = Scene::new();
    scene.context.takes_images = true;
    for (format, size, shown, kind) in [
        (ImageFormat::Png, (10_000, 800), (2000, 160), "image/png"),
        (ImageFormat::Jpeg, (30, 20), (30, 20), "image/jpeg"),
        (ImageFormat::Gif, (30, 20), (30, 20), "image/png"),
        (ImageFormat::WebP, (30, 20), (30, 20), "image/png"),
    ] {
        RgbImage::new(size.0, size.1).save_with_format(scene.path("a.txt"), format).unwrap();
        let call = scene.read.prepare(json!({"path": "a.txt"}), &scene.context).await.unwrap();
        let image = call.run(Permit::grant()).await.unwrap().images.remove(0);
        let bytes = base64::prelude::BASE64_STANDARD.decode(&*image.base64).unwrap();
        let sent = image::load_from_memory(&bytes).unwrap();
        assert_eq!(((sent.width(), sent.height()), &*image.media_type), (shown, kind));
    }
}

#[tokio::test]
async fn a_broken_image_or_a_blind_model_gets_an_error() {
    let mut scene = Scene::new();
    RgbImage::new(50, 50).save(scene.path("a.png")).unwrap();
    assert!(scene.read("a.png").await.unwrap_err().to_string().contains("cannot be shown"));
    scene.context.takes_images = true;
    scene.put("a.png", &scene.get("a.png")[..60]);
    assert!(scene.read("a.png").await.unwrap_err().to_string().starts_with("Cannot show a.png"));
}
