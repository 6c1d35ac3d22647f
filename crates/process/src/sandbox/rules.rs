//! What the system is to enforce.

use std::ffi::OsString;
use std::path::PathBuf;

use posse_core::Sandbox;
use serde::{Deserialize, Serialize};

/// A [`Sandbox`] with the folders that posse adds to it. The fields mean what they mean in
/// [`Sandbox`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rules {
    #[serde(with = "as_bytes")]
    pub writable: Vec<PathBuf>,
    #[serde(with = "as_bytes")]
    pub hidden: Vec<PathBuf>,
    /// In these folders, only what is `readable` or `writable` can be read.
    #[serde(with = "as_bytes")]
    pub other_checkouts: Vec<PathBuf>,
    #[serde(with = "as_bytes")]
    pub readable: Vec<PathBuf>,
    #[serde(with = "as_bytes")]
    pub sockets: Vec<PathBuf>,
    pub network: bool,
    /// The ports of the machine's own loopback that can be used without `network`. Only macOS can
    /// grant them. `None` stands for every port.
    pub local_ports: Vec<Option<u16>>,
}

/// A folder that shows the same files as outside the sandbox, while all changes to it go to another
/// folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Overlay {
    pub folder: OsString,
    /// The folder that holds the changes. No command may be able to write to it directly. With
    /// none, they are held in memory.
    pub layer: Option<OsString>,
}

impl Rules {
    pub fn of(sandbox: &Sandbox) -> Self {
        Self {
            writable: sandbox.writable.clone(),
            hidden: sandbox.hidden.clone(),
            other_checkouts: sandbox.other_checkout.iter().cloned().collect(),
            readable: sandbox.readable.clone(),
            sockets: sandbox.sockets.clone(),
            network: sandbox.network,
            local_ports: Vec::new(),
        }
    }

    /// The paths that cannot be read.
    pub fn unreadable(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden.iter().chain(&self.other_checkouts)
    }
}

/// serde writes a path only if it is UTF-8, but an `OsString` whatever its bytes.
mod as_bytes {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(paths: &[PathBuf], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(paths.iter().map(|path| path.as_os_str()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
        Ok(Vec::<OsString>::deserialize(from)?.into_iter().map(PathBuf::from).collect())
    }
}
