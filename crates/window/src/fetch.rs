//! `fetch`: reads a web page as text, with no browser and no tab.
//!
//! `download` gets the bytes from the one host that the gate has judged, `content` and `markdown`
//! make them text, and `document` gives that text a page at a time.

mod content;
mod document;
mod download;
mod markdown;
pub(crate) mod recorded;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{Action, AgentId, CallContext, Prepared, ToolError, ToolOutput, tags, text};
use tokio::sync::oneshot;
use url::Url;

use self::document::Document;
use self::download::{Clients, Download};
use crate::request::Request;
use crate::{Options, Window};

/// How much text is kept for later pages, for all agents together.
const MAX_KEPT_BYTES: usize = 32 << 20;
/// The conversion to Markdown is recursive. This is ample for the depth that it goes to.
const CONVERSION_STACK_BYTES: usize = 32 << 20;

/// A session's connections, and the documents whose later pages may still be asked for.
#[derive(Default)]
pub(crate) struct Fetcher {
    clients: Clients,
    /// The oldest document comes first.
    kept: Mutex<VecDeque<Kept>>,
}

struct Kept {
    agent: AgentId,
    /// The address that the agent gave, before any redirect.
    url: Url,
    document: Arc<Document>,
}

/// Plans the fetch of `url`. The first page is always downloaded afresh. A later page comes from
/// that download, and so needs no approval of its own.
pub(crate) fn prepare(
    window: Arc<Window>,
    url: Url,
    request: &Request,
    context: &CallContext,
) -> Prepared {
    let agent = context.agent;
    let page = request.page.max(1);
    if page > 1
        && let Some(document) = window.fetcher.find(agent, &url)
    {
        return Prepared::new(
            Action::Internal,
            move |_| async move { for_model(document.page(page)) },
        );
    }
    let action = Action::Fetch {
        url: url.to_string(),
        host: url.host_str().unwrap_or_default().to_owned(),
        port: url.port_or_known_default().unwrap_or_default(),
    };
    let limit = request.timeout();
    let cancel = context.cancel.clone();
    Prepared::new(action, move |_| async move {
        let work = tokio::time::timeout(limit, window.fetcher.load(&window.options, agent, &url));
        for_model(match cancel.run_until_cancelled(work).await {
            Some(Ok(document)) => document.and_then(|document| document.page(page)),
            Some(Err(_)) => Err(format!(
                "{url} was not read within {} ms. Give a larger `timeout_ms`, or go on without it.",
                limit.as_millis()
            )),
            None => Err("Interrupted.".to_owned()),
        })
    })
}

/// A server wrote most of this text, errors too, so it must pass for nothing that posse says.
fn for_model(outcome: Result<String, String>) -> Result<ToolOutput, ToolError> {
    let as_text = |said: String| tags::escape_body(&text::printable(&said));
    outcome.map(|page| as_text(page).into()).map_err(|cause| ToolError::new(as_text(cause)))
}

impl Fetcher {
    async fn load(
        &self,
        options: &Options,
        agent: AgentId,
        url: &Url,
    ) -> Result<Arc<Document>, String> {
        let download = self.clients.download(options, agent, url).await?;
        let status = download.status;
        let address = download.url.clone();
        let document = convert(download).await;
        if !status.is_success() {
            let excerpt = document.map(|document| document.excerpt()).unwrap_or_default();
            return Err(format!("{address} answered {status}.\n{excerpt}").trim_end().to_owned());
        }
        let document = Arc::new(document.map_err(|cause| format!("{address} {cause}."))?);
        self.keep(Kept { agent, url: url.clone(), document: document.clone() });
        Ok(document)
    }

    fn find(&self, agent: AgentId, url: &Url) -> Option<Arc<Document>> {
        let all = self.kept.lock();
        let found = all.iter().find(|kept| kept.agent == agent && kept.url == *url);
        found.map(|kept| kept.document.clone())
    }

    fn keep(&self, new: Kept) {
        let mut all = self.kept.lock();
        all.retain(|kept| kept.agent != new.agent || kept.url != new.url);
        if new.document.page_count() > 1 {
            all.push_back(new);
        }
        while all.iter().map(|kept| kept.document.size()).sum::<usize>() > MAX_KEPT_BYTES {
            all.pop_front();
        }
    }

    /// Forgets the documents of `agent`.
    pub fn release(&self, agent: AgentId) {
        self.kept.lock().retain(|kept| kept.agent != agent);
    }
}

/// Makes a download into a document. The error follows the page's address in a sentence.
///
/// A parser cannot be interrupted, so it gets a thread of its own. On one of tokio's, a slow page
/// would hold up file work and the end of the session.
async fn convert(download: Download) -> Result<Document, String> {
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new()
        .stack_size(CONVERSION_STACK_BYTES)
        .spawn(move || drop(sender.send(content::read(download))))
        .map_err(|error| format!("could not be read: {error}"))?;
    receiver.await.unwrap_or_else(|_| Err("could not be read: the parser crashed".to_owned()))
}
