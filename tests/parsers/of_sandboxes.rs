//! What must hold for anything that a sandbox reads from the system and from its commands.

#[path = "../../crates/process/src/sandbox/linux/mount_table.rs"]
mod mounts;

use std::os::unix::ffi::OsStrExt;

use posse_core::Sandbox;
use posse_core::text::printable;

/// Any table can be read. And if `bytes` are folders with a zero byte between them, each is read
/// back from the row that the kernel would write for it.
pub fn mount_table(bytes: &[u8]) {
    assert!(mounts::mount_points(bytes).len() <= bytes.split(|byte| *byte == b'\n').count());

    let folders = Vec::from_iter(bytes.split(|byte| *byte == 0));
    let mut table = Vec::new();
    for folder in &folders {
        table.extend(b"a\\040device ");
        for byte in *folder {
            if b" \t\n\\".contains(byte) {
                table.extend(format!("\\{byte:03o}").bytes());
            } else {
                table.push(*byte);
            }
        }
        table.extend(b" ext4 rw 0 0\n");
    }
    let points = mounts::mount_points(&table);
    assert_eq!(Vec::from_iter(points.iter().map(|point| point.as_os_str().as_bytes())), folders);
}

/// An upstream proxy gets the request line as it was written. So the line must name the very host
/// and port that were checked.
pub fn proxy_request(bytes: &[u8]) {
    let line = String::from_utf8_lossy(bytes);
    let mut words = line.split(' ');
    let (Some(method), Some(target)) = (words.next(), words.next()) else { return };
    let Some((host, port)) = posse_process::read_recorded_destination(method, target) else {
        return;
    };
    let is_tunnel = method == "CONNECT";
    let mut address = target;
    if !is_tunnel {
        assert!(target[..7].eq_ignore_ascii_case("http://"), "{target}");
        address = target[7..].split(['/', '?', '#']).next().unwrap();
    }
    let after_login = address.rsplit('@').next().unwrap();
    match after_login.strip_prefix(&host).unwrap() {
        "" | ":" => assert!(port == 80 && !is_tunnel, "{target}"),
        written => assert_eq!(written.trim_start_matches(':').parse(), Ok(port), "{target}"),
    }
}

/// Whatever a command prints, the note is one short line of plain text. It names only a path that
/// was printed, and a read-only agent is never told to ask for more.
pub fn note(bytes: &[u8]) {
    let stderr = String::from_utf8_lossy(bytes);
    let mut sandbox = Sandbox::default();
    sandbox.hidden = vec!["/home/keys".into()];
    let if_read_only = posse::recorded_sandbox_note(&sandbox, &stderr);
    assert!(!if_read_only.as_ref().is_some_and(|note| note.contains("`escalate: true`")));

    sandbox.writable = vec!["/work".into()];
    sandbox.other_checkout = Some("/checkout".into());
    let note = posse::recorded_sandbox_note(&sandbox, &stderr);
    assert_eq!(note.is_some(), if_read_only.is_some());
    assert!(note.is_some() || !stderr.contains("Permission denied"));
    let Some(note) = note else { return };
    assert!(note.chars().count() < 500 && !note.contains(char::is_control), "{note}");
    if let Some(rest) = note.strip_prefix("It ran in a sandbox, which may have blocked ") {
        let path = rest.split_once("; ").unwrap().0.trim_end_matches('…');
        assert!(printable(&stderr).contains(path), "{note}");
    }
}
