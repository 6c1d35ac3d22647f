//! Browser contexts whose `localhost` is that of an agent's sandbox.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Browser;

/// Every host except the loopback is reached directly. A later rule overrides an earlier one.
const PROXY_BYPASS_RULES: &str = "*;<-loopback>";

#[derive(Default)]
pub(super) struct Contexts(Mutex<Vec<Weak<Context>>>);

/// A browser context. The tabs that hold one share their cookies. Dropping this value closes the
/// context in the browser.
pub(super) struct Context {
    pub id: Value,
    pub proxy: SocketAddr,
    browser: Weak<Browser>,
}

impl Contexts {
    /// The context that sends its requests for `localhost` to `proxy`.
    pub async fn for_proxy(
        &self,
        proxy: SocketAddr,
        browser: &Arc<Browser>,
    ) -> Result<Arc<Context>, String> {
        let mut open = self.0.lock().await;
        open.retain(|context| context.strong_count() > 0);
        if let Some(known) = open.iter().filter_map(Weak::upgrade).find(|one| one.proxy == proxy) {
            return Ok(known);
        }
        let options =
            json!({"proxyServer": proxy.to_string(), "proxyBypassList": PROXY_BYPASS_RULES});
        let mut created =
            browser.connection.call(None, "Target.createBrowserContext", options).await?;
        let id = created["browserContextId"].take();
        let no_downloads = json!({"behavior": "deny", "browserContextId": id});
        browser.connection.notify(None, "Browser.setDownloadBehavior", no_downloads);
        let context = Arc::new(Context { id, proxy, browser: Arc::downgrade(browser) });
        open.push(Arc::downgrade(&context));
        Ok(context)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(browser) = self.browser.upgrade() {
            let params = json!({"browserContextId": self.id});
            browser.connection.notify(None, "Target.disposeBrowserContext", params);
        }
    }
}
