//! Serving tools on stdin and stdout.

use std::pin::Pin;
use std::task::{Context, Poll};

use posse_core::{CancellationToken, ToolError, ToolOutput, ToolSpec, async_trait};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, ReadBuf};

/// Provides the tools that [`serve`] offers to an MCP client.
#[async_trait]
pub trait Lender: Send + Sync + 'static {
    /// The tools that the client may call.
    fn tools(&self) -> Vec<ToolSpec>;

    /// Calls the tool `name`. Dropping the future stops the call.
    ///
    /// # Errors
    ///
    /// An error reaches the client as a failed tool result, not as an error of the protocol.
    async fn call(&self, name: &str, arguments: Value) -> Result<ToolOutput, ToolError>;
}

/// Serves the tools of `lender` until the client closes stdin.
///
/// # Errors
///
/// Fails if the handshake fails, or if the task that serves the client panics. A client that leaves
/// before the handshake is not an error.
pub async fn serve(lender: impl Lender) -> Result<(), String> {
    let input_closed = CancellationToken::new();
    let input = WatchedStdin { stdin: tokio::io::stdin(), closed: input_closed.clone() };
    let handler = Handler { lender, input_closed: input_closed.clone() };
    match handler.serve((input, tokio::io::stdout())).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
        Err(_) if input_closed.is_cancelled() => Ok(()),
        Err(error) => Err(error.to_string()),
    }
}

struct Handler<L> {
    lender: L,
    input_closed: CancellationToken,
}

impl<L: Lender> ServerHandler for Handler<L> {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = Implementation::new("posse", env!("CARGO_PKG_VERSION"));
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.lender.tools().into_iter().map(|spec| {
            Tool::new(
                spec.name,
                spec.description,
                spec.parameters.as_object().cloned().unwrap_or_default(),
            )
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.lender.tools().iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool `{}`", request.name),
                None,
            ));
        }
        let arguments = request.arguments.unwrap_or_default().into();
        let called = tokio::select! {
            called = self.lender.call(&request.name, arguments) => called,
            () = context.ct.cancelled() => Err(ToolError::new("Cancelled.")),
            () = self.input_closed.cancelled() => Err(ToolError::new("Cancelled, as the input was closed.")),
        };
        let result = match called {
            Ok(output) => {
                let mut content = vec![ContentBlock::text(output.text)];
                for image in &output.images {
                    content.push(ContentBlock::image(&*image.base64, &image.media_type));
                }
                CallToolResult::success(content)
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}

/// Stdin, with a token that fires at the end of the input. The token stops the open calls, which
/// rmcp would let run on.
struct WatchedStdin {
    stdin: tokio::io::Stdin,
    closed: CancellationToken,
}

impl AsyncRead for WatchedStdin {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        let room = buffer.remaining();
        let polled = Pin::new(&mut self.stdin).poll_read(context, buffer);
        if polled.is_ready() && room > 0 && buffer.remaining() == room {
            self.closed.cancel();
        }
        polled
    }
}
