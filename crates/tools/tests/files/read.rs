use std::fs::{self, File};
use std::os::unix::net::UnixListener;

use nix::sys::stat::Mode;
use posse_core::{Action, Overlap, Tool};
use serde_json::json;

use crate::{Scene, assert_fails, run, utf16};

#[tokio::test]
async fn the_gate_sees_the_resolved_path() {
    let scene = Scene::new();
    let path = scene.put("../outside", "text").canonicalize().unwrap();
    scene.link("link", "../outside");
    let call = scene.read.prepare(json!({"path": "link"}), &scene.context).await.unwrap();
    assert_eq!(
        (call.action(), scene.read.overlap(&Default::default())),
        (&Action::Read { path }, Overlap::Reads)
    );
    assert_eq!(run(call).await.unwrap(), "1\ttext");
}

#[tokio::test]
async fn files_are_read_as_people_save_them() {
    let scene = Scene::new();
    for content in [
        "é\n\nb".into(),
        "é\n\nb\n".into(),
        "\u{feff}é\r\n\r\nb\r\n".into(),
        utf16("\u{feff}é\r\n\r\nb\r\n", u16::to_le_bytes),
        utf16("\u{feff}é\n\nb", u16::to_be_bytes),
    ] {
        scene.put("f", &content);
        assert_eq!(scene.read("f").await.unwrap(), "1\té\n2\t\n3\tb", "{content:?}");
    }
    scene.put("f", b"caf\xe9!\n");
    assert_eq!(
        scene.read("f").await.unwrap(),
        "1\tcaf�!\n[� stands for bytes that are not UTF-8.]"
    );
    for content in ["", "\u{feff}"] {
        scene.put("f", content);
        assert_eq!(scene.read("f").await.unwrap(), "[f is empty.]");
    }
}

#[tokio::test]
async fn offset_and_limit_choose_the_lines() {
    let scene = Scene::new();
    scene.put("f", "a\nb\nc\n");
    let page = |offset: u64, limit: u64| {
        scene.call(&scene.read, json!({"path": "f", "offset": offset, "limit": limit}))
    };
    assert_eq!(page(2, 1).await.unwrap(), "2\tb\n[1 more line: go on with offset 3.]");
    assert_eq!(page(2, 2).await.unwrap(), "2\tb\n3\tc");
    assert_eq!(page(0, 0).await.unwrap(), "1\ta\n2\tb\n3\tc");
    assert_fails(page(4, 1).await, "Offset 4 is past the end: f has 3 lines.");
    assert_fails(page(u64::MAX, u64::MAX).await, "past the end");
    assert_fails(scene.call(&scene.read, json!({"path": "f", "offset": -1})).await, "offset");
}

#[tokio::test]
async fn a_page_has_at_most_2000_lines() {
    let scene = Scene::new();
    scene.put("f", "x\n".repeat(2500));
    let page = scene.call(&scene.read, json!({"path": "f", "limit": 9999})).await.unwrap();
    assert!(page.ends_with("\n2000\tx\n[500 more lines: go on with offset 2001.]"));

    scene.put("f", format!("{}\n", "x".repeat(999)).repeat(5000));
    assert!(scene.read("f").await.unwrap().contains("\n[At least 4"));
}

#[tokio::test]
async fn following_the_offsets_gives_every_line_once() {
    let scene = Scene::new();
    let lines: Vec<_> = (0..900).map(|index| "€".repeat(index % 97)).collect();
    scene.put("f", lines.join("\r\n"));
    let (mut seen, mut offset) = (Vec::new(), Some(1));
    while let Some(from) = offset {
        let page = scene.call(&scene.read, json!({"path": "f", "offset": from})).await.unwrap();
        assert!(page.len() < 20_100);
        let rows = page.lines().filter_map(|row| row.split_once('\t'));
        seen.extend(rows.map(|(_, line)| line.to_owned()));
        offset = page.strip_suffix(".]").and_then(|text| text.rsplit(' ').next()?.parse().ok());
    }
    assert_eq!(seen, lines);
}

#[tokio::test]
async fn an_overlong_line_is_cut_between_characters() {
    let scene = Scene::new();
    let fits = "x".repeat(2000);
    scene.put("f", format!("{}\r\n{fits}\r\n", "€".repeat(100_000)));
    let expected = format!("1\t{}… [298002 more bytes in this line]\n2\t{fits}", "€".repeat(666));
    let expected = expected + "\n[Line 1 goes on with offset 1 and column 1999.]";
    assert_eq!(scene.read("f").await.unwrap(), expected);
}

#[tokio::test]
async fn a_stop_ends_a_long_read() {
    let scene = Scene::new();
    let path = scene.put("f", "x".repeat(10_000));
    File::options().write(true).open(path).unwrap().set_len(1 << 36).unwrap();
    let (result, ()) = tokio::join!(scene.read("f"), async { scene.context.cancel.cancel() });
    assert_fails(result, "Interrupted");
}

#[tokio::test]
async fn a_folder_gives_its_entries_in_pages() {
    let scene = Scene::new();
    assert_eq!(scene.read(".").await.unwrap(), "[. is empty.]");
    for name in ["d\nd", "b/inner", ".a"] {
        scene.put(name, "");
    }
    scene.link("c", "b");
    assert_eq!(scene.read(".").await.unwrap(), ".a\nb/\nc@\nd␊d");
    let page = scene.call(&scene.read, json!({"path": ".", "offset": 2, "limit": 1})).await;
    assert_eq!(page.unwrap(), "b/\n[2 more entries: go on with offset 3.]");

    for index in 0..300 {
        fs::write(scene.path(&format!("b/{index:0199}")), "").unwrap();
    }
    let page = scene.read("b").await.unwrap();
    assert!(page.ends_with("099\n[201 more entries: go on with offset 101.]"));
}

#[tokio::test]
async fn a_missing_file_says_where_to_look() {
    let scene = Scene::new();
    scene.put("README.md", "");
    scene.put("source/main.rs", "");
    for (asked, meant) in [("readme.md", "README.md"), ("sources/main.rs", "source")] {
        let advice = format!("Did you mean {}?", scene.path(meant).display());
        assert_fails(scene.read(asked).await, &format!("{asked} does not exist. {advice}"));
    }
    assert_fails(scene.read("source/x/y").await, "ws/source to see what is there.");
    assert_fails(scene.read("").await, "it is empty");
}

#[tokio::test]
async fn what_is_not_text_is_refused_without_waiting() {
    let scene = Scene::new();
    scene.put("image.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    let first_line = scene.call(&scene.read, json!({"path": "image.png", "limit": 1})).await;
    assert_fails(first_line, "is an image, a binary file that your model cannot be shown");

    nix::unistd::mkfifo(&scene.path("pipe"), Mode::S_IRWXU).unwrap();
    let _socket = UnixListener::bind(scene.path("socket")).unwrap();
    assert_fails(scene.read("pipe").await, "is a pipe");
    assert_fails(scene.edit("pipe", "", "x").await, "is a pipe");
    assert_fails(scene.read("socket").await, "is a socket");
    assert_fails(scene.read("/dev/zero").await, "is a device");

    let (reader, _writer) = std::io::pipe().unwrap();
    let unnamed = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&reader));
    assert_fails(scene.read(&unnamed).await, "is a pipe");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_that_claims_to_be_empty_is_still_read() {
    assert!(Scene::new().read("/proc/self/status").await.unwrap().starts_with("1\tName:"));
}

#[tokio::test]
async fn all_of_a_long_line_can_be_read_by_following_the_notes() {
    let scene = Scene::new();
    let line: String = (0..9000).map(|number| format!("{number}é語")).collect();
    scene.put("f", format!("short\n{line}\r\nlast\n"));
    let (mut whole, mut column) = (String::new(), Some(1));
    while let Some(from) = column {
        let arguments = json!({"path": "f", "offset": 2, "column": from});
        let page = scene.call(&scene.read, arguments).await.unwrap();
        let mut rows = page.lines();
        let shown = rows.next().unwrap().strip_prefix("2\t").unwrap();
        let shown = shown.split_once("] …").map_or(shown, |(_, rest)| rest);
        whole += shown.split("… [").next().unwrap();
        assert_eq!(rows.next(), Some("3\tlast"));
        let note =
            rows.next().map(|note| note.strip_prefix("[Line 2 goes on with offset 2 and column "));
        column = note.map(|rest| rest.unwrap().trim_end_matches(".]").parse::<usize>().unwrap());
    }
    assert_eq!(whole, line);
}
