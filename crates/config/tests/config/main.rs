//! The configuration, read from real files.
#![cfg(test)]

mod agent_files;
mod commands;
mod home;
mod instructions;
mod json;
mod settings;

use std::fs;
use std::path::PathBuf;

use posse_config::Home;

/// A scratch folder with a home, `home`, and pi's folder, `pi`.
struct Scratch {
    dir: tempfile::TempDir,
    home: Home,
}

impl Scratch {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path().join("home"), dir.path().join("pi"));
        Self { dir, home }
    }

    /// The path of `name`, whose folder is made.
    fn path(&self, name: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn link(&self, name: &str, target: impl AsRef<std::path::Path>) -> PathBuf {
        let path = self.path(name);
        std::os::unix::fs::symlink(target, &path).unwrap();
        path
    }

    fn pipe(&self, name: &str) -> PathBuf {
        let path = self.path(name);
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
        path
    }

    /// A message without the scratch folder's own path.
    fn short(&self, message: impl ToString) -> String {
        message.to_string().replace(&format!("{}/", self.dir.path().display()), "")
    }
}

/// `text` in the forms that editors and shells save it in.
fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.into(),
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{text}").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ]
}
