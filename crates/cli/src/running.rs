//! The commands for sessions that run in other processes: `ps`, `wait`, `send` and `stop`.

mod ps;
mod wait;

use std::path::Path;
use std::time::Duration;

use posse::AgentId;
use posse_config::Home;
use posse_protocol::{Client, Error};
use posse_report::Transcripts;
use posse_store::Store;
use tokio::io::AsyncReadExt;

pub use self::ps::ps;
pub use self::wait::wait;
use crate::arguments::{Send, Target};
use crate::background::{self, Address, Purpose};
use crate::review::Stored;
use crate::setup::{CommandResult, Failure, home};

/// How often a session is looked at that cannot tell of its own end.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A session takes its lock a moment before it has an address, and gives both up as it ends.
const ADDRESS_TRIES: u32 = 60;

/// A session, which may be running.
pub struct Found {
    home: Home,
    id: String,
}

impl Found {
    pub fn of(id: &str, here: &Path) -> Result<Self, Failure> {
        let home = home()?;
        // The store does not list a session that has had no task, but that session has its lock.
        if id != "last" && Store::has_writer(&home.sessions_dir(), id) {
            return Ok(Self { home, id: id.to_owned() });
        }
        Ok(Self { home, id: Stored::find(id, here)?.summary.id })
    }

    /// The only session that runs in the folder `here`, or else the only one that runs at all.
    pub fn only_running(here: &Path) -> Result<Self, Failure> {
        let home = home()?;
        let mut ids: Vec<_> =
            Address::all(&home).into_iter().map(|address| address.session).collect();
        ids.retain(|id| Store::has_writer(&home.sessions_dir(), id));
        let workspace = here.canonicalize().ok();
        let is_here = |id: &String| {
            Stored::find(id, here).is_ok_and(|stored| Some(stored.summary.workspace) == workspace)
        };
        if ids.len() > 1 && ids.iter().any(is_here) {
            ids.retain(is_here);
        }
        ids.sort();
        match &ids[..] {
            [] => {
                Err("no session is running; `posse resume` goes back to one that has ended".into())
            }
            [id] => Ok(Self { home, id: id.clone() }),
            several => {
                Err(format!("several sessions run; name one of {}", several.join(", ")).into())
            }
        }
    }

    /// Connects to the session for the time that `requests` takes.
    pub fn ask<T>(
        &self,
        requests: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let address = self.address()?;
        let asking = async {
            let client = background::connect(&address, Purpose::Ask).await?.client;
            requests(&client).await.map_err(|error| error.to_string())
        };
        block_on(asking)?.map_err(Failure::of_work)
    }

    /// Only the session's lock says whether it runs.
    fn is_running(&self) -> bool {
        Store::has_writer(&self.home.sessions_dir(), &self.id)
    }

    pub fn address(&self) -> Result<Address, Failure> {
        let id = &self.id;
        for _ in 0..ADDRESS_TRIES {
            if !self.is_running() {
                let cause = format!(
                    "the session {id} is not running; `posse sessions show {id}` has its results"
                );
                return Err(Failure::of_work(cause));
            }
            if let Some(address) = Address::of(&self.home, id) {
                return Ok(address);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Err(Failure::of_work(format!(
            "the session {id} runs in a program that takes no connections"
        )))
    }
}

pub fn send(arguments: &Send) -> CommandResult {
    let Send { target: Target { id, place }, message, agent } = arguments;
    if message.trim().is_empty() {
        return Err("the message is empty".into());
    }
    let session = Found::of(id, &place.workspace)?;
    let receiver = match agent {
        None => AgentId::MAIN,
        Some(name) => {
            let review =
                Stored::find(&session.id, &place.workspace)?.review(Transcripts::LeftOut)?;
            review.find(name)?.id.ok_or_else(|| format!("the item `{name}` has not begun"))?
        }
    };
    session.ask(async |client| deliver(client, receiver, message).await)?;
    Ok(format!("Sent to {receiver} in {}.", session.id))
}

async fn deliver(client: &Client, receiver: AgentId, message: &str) -> Result<(), Error> {
    client.steer(receiver, message.to_owned()).await?;
    if client.is_suspended().await? {
        // Going on waits for the task's end, so the answer to a later request says that it was heard.
        tokio::select! {
            biased;
            _ = client.go_on() => {}
            _ = client.is_suspended() => {}
        }
    }
    Ok(())
}

pub fn stop(Target { id, place }: &Target) -> CommandResult {
    let session = Found::of(id, &place.workspace)?;
    let stopped = session.address().and_then(|address| {
        let stopping = async {
            let mut stream = background::greet(&address, Purpose::Stop).await?;
            // Whether it is closed or reset, the socket ends only with the session's process.
            let _ = stream.read_to_end(&mut Vec::new()).await;
            Ok(())
        };
        block_on(stopping)?.map_err(Failure::of_work)
    });
    let id = &session.id;
    match stopped {
        Ok(()) => Ok(format!("Stopped {id}. It can be resumed.")),
        Err(_) if !session.is_running() => Ok(format!("The session {id} is not running.")),
        Err(failure) => Err(failure),
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work))
}
