//! Temporary files with the output that was too long for the model.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tempfile::{NamedTempFile, TempPath};

const MAX_FILE: u64 = 10 << 20;
const MAX_TOTAL: u64 = 200 << 20;

/// The files of one `bash` tool. The oldest are removed to make room for new ones, and the rest
/// when the store is dropped.
#[derive(Default)]
pub(super) struct OutputStore {
    /// Where the files are. The default is the system's temporary folder.
    folder: Option<PathBuf>,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    /// The finished files and their sizes, oldest first.
    finished: VecDeque<(TempPath, u64)>,
    /// The size of all files, including those that are still being written.
    bytes: u64,
}

impl OutputStore {
    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder: Some(folder), contents: Mutex::default() }
    }

    fn reserve(&self, bytes: u64) -> io::Result<()> {
        loop {
            let mut contents = self.contents();
            if contents.bytes + bytes <= MAX_TOTAL {
                contents.bytes += bytes;
                return Ok(());
            }
            let Some((oldest, size)) = contents.finished.pop_front() else {
                return Err(io::Error::other("too many commands have long output at once"));
            };
            contents.bytes -= size;
            // The lock is released first, so that nobody waits while the file is removed.
            drop(contents);
            drop(oldest);
        }
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }
}

/// The start of one stream, or why it could not be saved.
pub(super) struct SavedOutput(io::Result<OpenFile>);

impl SavedOutput {
    pub fn new(store: Arc<OutputStore>) -> Self {
        Self(Ok(OpenFile { store, file: None, size: 0 }))
    }

    pub async fn append(&mut self, bytes: Vec<u8>) {
        if !self.0.as_ref().is_ok_and(|open_file| open_file.size < MAX_FILE) || bytes.is_empty() {
            return;
        }
        let open_file = std::mem::replace(&mut self.0, Err(io::ErrorKind::Interrupted.into()));
        let written = tokio::task::spawn_blocking(move || open_file?.append(&bytes)).await;
        self.0 = written.unwrap_or_else(|error| Err(error.into()));
    }

    /// Hands the file to the store, and says where a stream of `total` bytes can be read.
    pub fn keep(self, total: u64) -> String {
        let kept = self.0.and_then(|mut open_file| {
            let path = open_file.file.take().ok_or(io::ErrorKind::NotFound)?.into_temp_path();
            let name = path.display().to_string();
            let size = std::mem::take(&mut open_file.size);
            open_file.store.contents().finished.push_back((path, size));
            Ok((name, size))
        });
        match kept {
            Ok((name, size)) if size == total => format!("All of it is in {name}"),
            Ok((name, size)) => format!("The first {} MiB is in {name}", size >> 20),
            Err(error) => format!("It could not be saved: {error}."),
        }
    }
}

/// A file that is being written. Dropping it removes the file and frees its room.
struct OpenFile {
    store: Arc<OutputStore>,
    file: Option<NamedTempFile>,
    size: u64,
}

impl OpenFile {
    fn append(mut self, bytes: &[u8]) -> io::Result<Self> {
        let bytes = &bytes[..bytes.len().min((MAX_FILE - self.size) as usize)];
        self.store.reserve(bytes.len() as u64)?;
        self.size += bytes.len() as u64;
        let mut file = match self.file.take() {
            Some(file) => file,
            None => tempfile::Builder::new()
                .prefix(&posse_core::text::temporary_prefix())
                .suffix(".txt")
                .tempfile_in(self.store.folder.clone().unwrap_or_else(std::env::temp_dir))?,
        };
        file.write_all(bytes)?;
        self.file = Some(file);
        Ok(self)
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.store.contents().bytes -= self.size;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn save(store: &Arc<OutputStore>, size: usize) -> String {
        let mut saved = SavedOutput::new(store.clone());
        saved.append(vec![b'x'; size]).await;
        saved.keep(size as u64)
    }

    #[tokio::test]
    async fn the_oldest_file_makes_room() {
        let store = Arc::new(OutputStore::default());
        store.reserve(MAX_TOTAL - 25).unwrap();
        let mut files = Vec::new();
        for _ in 0..3 {
            let note = save(&store, 10).await;
            files.push(PathBuf::from(note.strip_prefix("All of it is in ").unwrap()));
        }
        assert_eq!(files.iter().map(|file| file.exists()).collect::<Vec<_>>(), [false, true, true]);
    }

    #[tokio::test]
    async fn unfinished_files_hold_their_room_until_they_are_dropped() {
        let store = Arc::new(OutputStore::default());
        store.reserve(MAX_TOTAL - 15).unwrap();
        let mut unfinished = SavedOutput::new(store.clone());
        unfinished.append(vec![b'x'; 10]).await;
        assert!(save(&store, 10).await.starts_with("It could not be saved: too many commands"));
        drop(unfinished);
        assert!(save(&store, 10).await.starts_with("All of it is in "));
    }
}
