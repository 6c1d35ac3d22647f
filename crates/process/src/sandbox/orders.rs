//! The messages between the host and a sandbox's keeper.

use serde::{Deserialize, Serialize};

use super::rules::{Overlay, Rules};

/// What a host tells a keeper.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Enter new namespaces, and mount what the sandbox has of its own.
    EnterNamespaces { rules: Rules, overlays: Vec<Overlay> },
    /// Make the overlays show their folders as those are now. Only an unconfined keeper can.
    Refresh(Vec<Overlay>),
    /// Confine yourself by all rules except those on files.
    Isolate { rules: Rules, has_namespaces: bool },
    /// Confine yourself by the rules on files too. An attached terminal can still be opened.
    RestrictFiles(Rules),
    /// Fork. The child takes its orders from the attached socket. There is no reply.
    Fork,
    /// Send a new TCP socket, which belongs to the sandbox's network, and quit.
    SendSocket { is_ipv6: bool },
    /// Become a watchdog.
    Supervise,
}

/// What a keeper answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The order has been carried out.
    Done,
    /// The keeper has entered the namespaces, and could mount these overlays.
    Entered(Vec<Overlay>),
    /// The keeper is now the watchdog with this process id.
    Supervising(i32),
    /// The system refused namespaces, for this reason. The keeper quits.
    NoNamespaces(String),
    /// The order failed, for this reason. The keeper quits.
    Failed(String),
}
