//! How a running session is found: a socket, and a file beside it that says whose it is.
//!
//! Both are in the folder of the store, which agents and their sandboxed commands cannot read. Each
//! run has names of its own, so removing those of a dead run can never hit a live one. Every release
//! must be able to read these files, in order to stop the sessions of others.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use posse_config::Home;
use serde::{Deserialize, Serialize};
use tokio::net::{UnixListener, UnixStream};

#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub session: String,
    /// A client proves with this that it can read the file. Some sandboxes can reach a socket in a
    /// folder that they cannot read.
    pub token: String,
    #[serde(skip)]
    file: PathBuf,
}

impl Address {
    /// Every address, also those that dead runs have left.
    pub fn all(home: &Home) -> Vec<Self> {
        let files = fs::read_dir(folder(home)).into_iter().flatten().flatten();
        let read = |file: PathBuf| {
            let address = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
            Some(Self { file, ..address })
        };
        let paths = files.map(|file| file.path());
        paths.filter(|path| path.extension() == Some("json".as_ref())).filter_map(read).collect()
    }

    pub fn of(home: &Home, session: &str) -> Option<Self> {
        Self::all(home).into_iter().find(|address| address.session == session)
    }

    /// Gives `session` an address in place of any that it had. The caller must be its writer.
    pub fn bind(home: &Home, session: &str) -> io::Result<(Self, UnixListener)> {
        Self::remove_all_of(home, session);
        let folder = folder(home);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let random = random_hex()?;
        let (name, token) = random.split_at(12);
        let file = folder.join(name).with_extension("json");
        let address = Self { session: session.to_owned(), token: token.to_owned(), file };
        // The file comes first, as it is what leads to a socket that a kill leaves behind.
        fs::write(&address.file, serde_json::to_vec(&address)?)?;
        match address.short_socket_path().and_then(|(_folder, path)| UnixListener::bind(path)) {
            Ok(listener) => Ok((address, listener)),
            Err(error) => {
                address.remove();
                Err(error)
            }
        }
    }

    pub async fn connect(&self) -> io::Result<UnixStream> {
        let (_folder, path) = self.short_socket_path()?;
        UnixStream::connect(path).await
    }

    pub fn remove_all_of(home: &Home, session: &str) {
        for address in Self::all(home).iter().filter(|address| address.session == session) {
            address.remove();
        }
    }

    pub fn remove(&self) {
        self.remove_socket();
        let _ = fs::remove_file(&self.file);
    }

    pub fn remove_socket(&self) {
        let _ = fs::remove_file(self.socket());
    }

    fn socket(&self) -> PathBuf {
        self.file.with_extension("sock")
    }

    /// A socket's path can have only about 100 bytes. On Linux this one leads through the open
    /// folder, and so it works only while that is kept.
    fn short_socket_path(&self) -> io::Result<(File, PathBuf)> {
        let socket = self.socket();
        let folder = File::open(socket.parent().unwrap_or(Path::new("/")))?;
        let path = match socket.file_name().filter(|_| cfg!(target_os = "linux")) {
            Some(name) => {
                Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name)
            }
            None => socket,
        };
        Ok((folder, path))
    }
}

fn folder(home: &Home) -> PathBuf {
    home.sessions_dir().join("running")
}

fn random_hex() -> io::Result<String> {
    let mut bytes = [0; 24];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}
