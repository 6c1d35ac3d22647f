//! posse's side of a connection, which hears that a server's tools or prompts have changed.

use std::sync::Arc;
use std::time::Duration;

use posse_core::time_limit::timeout_awake;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion, SubscriptionFilter};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::{ClientHandler, RoleClient};
use tokio::sync::Notify;

const SUBSCRIBE_LIMIT: Duration = Duration::from_secs(5);

/// Passes on a server's notice that its tools or its prompts have changed.
#[derive(Clone)]
pub(crate) struct ListListener(pub Arc<Notify>);

impl ClientHandler for ListListener {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("posse", env!("CARGO_PKG_VERSION"));
        // This goes into `initialize`, which the newest revision does not have.
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

/// Asks for notices of changes. A server of the newest revision sends none unasked.
pub(crate) async fn subscribe(service: &RunningService<RoleClient, ListListener>) {
    let Some(info) = service.peer_info() else { return };
    let mut filter = SubscriptionFilter::new();
    filter.tools_list_changed =
        info.capabilities.tools.as_ref().and_then(|tools| tools.list_changed);
    filter.prompts_list_changed =
        info.capabilities.prompts.as_ref().and_then(|prompts| prompts.list_changed);
    let may_change = [filter.tools_list_changed, filter.prompts_list_changed].contains(&Some(true));
    if info.protocol_version.has_initialize() || !may_change {
        return;
    }
    let Ok(Ok(mut notices)) = timeout_awake(SUBSCRIBE_LIMIT, service.listen(filter)).await else {
        return tracing::debug!("an MCP server refused to report changes");
    };
    let changed = service.service().0.clone();
    tokio::spawn(async move {
        while let Ok(Some(_)) = notices.next().await {
            changed.notify_one();
        }
    });
}
