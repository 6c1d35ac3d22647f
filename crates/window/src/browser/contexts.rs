//! Browser contexts whose `localhost` is that of an agent's sandbox.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Browser;

/// A later rule overrides an earlier one: every host is reached directly, but for the loopback.
const NOT_BY_PROXY: &str = "*;<-loopback>";

#[derive(Default)]
pub(super) struct Contexts(Mutex<Vec<Weak<Context>>>);

/// The tabs that hold it share their cookies. Dropping it closes it in the browser.
pub(super) struct Context {
    pub id: Value,
    pub proxy: SocketAddr,
    browser: Weak<Browser>,
}

impl Contexts {
    /// The context that sends its requests for `localhost` to `proxy`.
    pub async fn behind(
        &self,
        proxy: SocketAddr,
        browser: &Arc<Browser>,
    ) -> Result<Arc<Context>, String> {
        let mut open = self.0.lock().await;
        open.retain(|context| context.strong_count() > 0);
        if let Some(known) = open.iter().filter_map(Weak::upgrade).find(|one| one.proxy == proxy) {
            return Ok(known);
        }
        let options = json!({"proxyServer": proxy.to_string(), "proxyBypassList": NOT_BY_PROXY});
        let mut made =
            browser.connection.call(None, "Target.createBrowserContext", options).await?;
        let id = made["browserContextId"].take();
        let no_downloads = json!({"behavior": "deny", "browserContextId": id});
        browser.connection.tell(None, "Browser.setDownloadBehavior", no_downloads);
        let context = Arc::new(Context { id, proxy, browser: Arc::downgrade(browser) });
        open.push(Arc::downgrade(&context));
        Ok(context)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(browser) = self.browser.upgrade() {
            let which = json!({"browserContextId": self.id});
            browser.connection.tell(None, "Target.disposeBrowserContext", which);
        }
    }
}
