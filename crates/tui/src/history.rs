//! The prompts that the user has typed in a project, in this run and in earlier ones.
//!
//! The file has one line of JSON for each prompt. It is first read when the user asks for a prompt,
//! so its size costs the start nothing.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_PROMPTS: usize = 1000;
/// A file that grows past this is cut to its newer half.
const MAX_FILE_BYTES: u64 = 8 << 20;
/// A longer prompt is kept only for this run, as it would push out all the others.
const MAX_LINE_BYTES: usize = 2 << 20;
const LOCK_TRIES: usize = 50;
const LOCK_PAUSE: Duration = Duration::from_millis(5);

/// A prompt in parts, so that a long paste comes back as its mark. The parts at even places were
/// typed, and those between them were pasted.
pub(crate) type Parts = Vec<String>;

#[derive(Default)]
pub(crate) struct History {
    file: Option<PathBuf>,
    has_read_file: bool,
    /// The oldest is first.
    prompts: Vec<Parts>,
}

impl History {
    pub fn in_file(file: PathBuf) -> Self {
        Self { file: Some(file), ..Self::default() }
    }

    pub fn is_in(&self, file: &Path) -> bool {
        self.file.as_deref() == Some(file)
    }

    /// Every prompt once, oldest first. This run's come last, whatever another posse has added.
    pub fn prompts(&mut self) -> &[Parts] {
        if let Some(file) = self.file.as_ref().filter(|_| !self.has_read_file) {
            self.has_read_file = true;
            let lines = read_end(file, MAX_FILE_BYTES).unwrap_or_default();
            // A damaged line costs only its own prompt.
            let saved =
                lines.rsplit(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Parts>);
            let newest_first = self.prompts.drain(..).rev().chain(saved);
            let mut seen = HashSet::new();
            self.prompts =
                newest_first.filter(|parts| seen.insert(parts.clone())).take(MAX_PROMPTS).collect();
            self.prompts.reverse();
        }
        &self.prompts
    }

    /// Keeps `parts` for this run.
    pub fn add(&mut self, parts: Parts) {
        self.prompts.retain(|earlier| *earlier != parts);
        self.prompts.push(parts);
        self.prompts.drain(..self.prompts.len().saturating_sub(MAX_PROMPTS));
    }

    /// Keeps `parts` for later runs.
    pub fn save(&self, parts: &Parts) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        // The break comes first, so that a line which a crash has cut short spoils no other.
        let line = format!("\n{}", serde_json::to_string(parts)?);
        if line.len() > MAX_LINE_BYTES {
            return Ok(());
        }
        append(file, &line)
            .map_err(|error| io::Error::other(format!("{}: {error}", file.display())))
    }
}

fn append(path: &Path, line: &str) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = lock(folder);
    let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    file.write_all(line.as_bytes())?;
    if lock.is_some() && file.metadata()?.len() > MAX_FILE_BYTES {
        let newer = read_end(path, MAX_FILE_BYTES / 2)?;
        let first_break = newer.iter().position(|&byte| byte == b'\n').unwrap_or(newer.len());
        let mut shorter = tempfile::NamedTempFile::new_in(folder)?;
        shorter.write_all(&newer[first_break..])?;
        shorter.persist(path)?;
    }
    Ok(())
}

/// Keeps another posse from appending while this one cuts the file. It gives up soon, because the
/// other may have been stopped while it holds the lock.
fn lock(folder: &Path) -> Option<File> {
    let folder = File::open(folder).ok()?;
    for _ in 0..LOCK_TRIES {
        match folder.try_lock() {
            Ok(()) => return Some(folder),
            Err(fs::TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            Err(fs::TryLockError::Error(_)) => return None,
        }
    }
    None
}

fn read_end(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(max_bytes)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_full_file_keeps_its_newest_prompts_and_stays_private() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("history");
        let prompt = |number: usize| vec![number.to_string(), "x".repeat(1 << 20)];
        let history = History::in_file(file.clone());
        (0..9).for_each(|number| history.save(&prompt(number)).unwrap());
        history.save(&vec!["x".repeat(MAX_LINE_BYTES)]).unwrap();

        let metadata = file.metadata().unwrap();
        assert!(metadata.len() <= MAX_FILE_BYTES);
        assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
        assert!(History::in_file(file).prompts() == Vec::from_iter((5..9).map(prompt)));
    }
}
