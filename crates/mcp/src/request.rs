//! One request to a server: its time limit, its cancellation, and what a failure costs.

use std::sync::Arc;
use std::time::Duration;

use posse_core::text;
use posse_core::time_limit::timeout_awake;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam,
    ClientRequest, PingRequest, RequestId, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::time::timeout;

use crate::connect::Connection;
use crate::remote_server::RemoteServer;

const DEFAULT_TIMEOUT_SECONDS: u32 = 120;
/// Progress extends a call's time, but not beyond this or the server's own limit.
const LONGEST_CALL: Duration = Duration::from_secs(3600);
const PING_LIMIT: Duration = Duration::from_secs(2);
/// How often a server may ask for a call to be sent again with the state that it has returned.
const MAX_ROUNDS: usize = 10;

impl RemoteServer {
    /// Calls a tool. Each report of progress starts the time limit again.
    pub async fn call_tool(&self, call: CallToolRequestParams) -> Result<CallToolResult, String> {
        let connection = self.connection().await?;
        let called = call_in_rounds(connection.service.peer(), call, self.time_limit()).await;
        self.explain(&connection, called).await
    }

    /// Makes any other `request`, within the time limit.
    pub async fn ask<T, F: Future<Output = Result<T, ServiceError>>>(
        &self,
        request: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<T, String> {
        let connection = self.connection().await?;
        let limit = self.time_limit();
        let answered = timeout(limit, request(connection.clone())).await;
        let answered = answered.unwrap_or(Err(ServiceError::Timeout { timeout: limit }));
        self.explain(&connection, answered).await
    }

    fn time_limit(&self) -> Duration {
        let seconds = self.config.timeout_seconds.filter(|&seconds| seconds > 0);
        Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into())
    }

    /// Puts a failure into words, and gives up a connection that no longer works.
    async fn explain<T>(
        &self,
        connection: &Arc<Connection>,
        outcome: Result<T, ServiceError>,
    ) -> Result<T, String> {
        let cause = match outcome {
            Ok(result) => return Ok(result),
            Err(ServiceError::McpError(error)) => return Err(text::one_line(&error.message, 2000)),
            Err(ServiceError::TransportClosed) => {
                "it ended, or sent over 32 MiB or 200,000 values, so the call's effect is unknown"
                    .to_owned()
            }
            Err(ServiceError::Timeout { timeout: limit }) => {
                let seconds = limit.as_secs();
                let cause = format!(
                    "it did not answer within {seconds} s, so the call's effect is unknown"
                );
                // A server that answers a ping keeps its connection: perhaps only this call is
                // stuck, and the server may hold state that other calls need.
                let ping = ClientRequest::PingRequest(PingRequest::default());
                if timeout_awake(PING_LIMIT, connection.service.send_request(ping)).await.is_ok() {
                    return Err(cause);
                }
                cause
            }
            Err(error) => self.cause_of(&error),
        };
        self.discard(connection).await;
        Err(format!("{}. The next call connects afresh", connection.last_words.after(&cause)))
    }
}

/// rmcp's own `call_tool` takes no options, so progress could not extend its time.
async fn call_in_rounds(
    peer: &Peer<RoleClient>,
    mut call: CallToolRequestParams,
    limit: Duration,
) -> Result<CallToolResult, ServiceError> {
    for _ in 0..MAX_ROUNDS {
        let options = PeerRequestOptions::with_timeout(limit)
            .reset_timeout_on_progress()
            .with_max_total_timeout(limit.max(LONGEST_CALL));
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(call.clone()));
        let sent = peer.send_request_with_option(request, options).await?;
        let mut guard = CancelGuard { peer, unanswered: Some(sent.id.clone()) };
        let answer = sent.await_response().await;
        guard.unanswered = None;
        match answer? {
            ServerResult::CallToolResult(result) => return Ok(result),
            ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
                return Ok(CallToolResult::default());
            }
            // posse declares no way to give input, so a server can only hand back its state.
            ServerResult::InputRequiredResult(more)
                if more.input_requests.as_ref().is_none_or(|requests| requests.is_empty()) =>
            {
                call.request_state = more.request_state;
            }
            _ => return Err(ServiceError::UnexpectedResponse),
        }
    }
    Err(ServiceError::InputRequiredRoundsExceeded { max_rounds: MAX_ROUNDS })
}

/// Tells the server to stop a call that is dropped before its answer.
struct CancelGuard<'a> {
    peer: &'a Peer<RoleClient>,
    unanswered: Option<RequestId>,
}

impl Drop for CancelGuard<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.unanswered.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let peer = self.peer.clone();
            let notice = CancelledNotificationParam::new(Some(id), None);
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}
