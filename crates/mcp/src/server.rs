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

/// Has tools for a client.
#[async_trait]
pub trait Lender: Send + Sync + 'static {
    /// The tools.
    fn tools(&self) -> Vec<ToolSpec>;

    /// Calls one. Dropping the future stops the call.
    async fn call(&self, name: &str, arguments: Value) -> Result<ToolOutput, ToolError>;
}

/// Serves until the client hangs up. An error is a failed handshake.
pub async fn serve(lender: impl Lender) -> Result<(), String> {
    let hung_up = CancellationToken::new();
    let input = Watched(tokio::io::stdin(), hung_up.clone());
    match Handler(lender, hung_up.clone()).serve((input, tokio::io::stdout())).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
        Err(_) if hung_up.is_cancelled() => Ok(()),
        Err(error) => Err(error.to_string()),
    }
}

/// With the token that says that the client has hung up.
struct Handler<L>(L, CancellationToken);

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
        let tools = self.0.tools().into_iter().map(|spec| {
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
        if !self.0.tools().iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool `{}`", request.name),
                None,
            ));
        }
        let called = tokio::select! {
            called = self.0.call(&request.name, request.arguments.unwrap_or_default().into()) => called,
            () = context.ct.cancelled() => Err(ToolError::new("Cancelled.")),
            () = self.1.cancelled() => Err(ToolError::new("Cancelled, as the input was closed.")),
        };
        Ok(match called {
            Ok(output) => {
                let images = output
                    .images
                    .iter()
                    .map(|image| ContentBlock::image(&*image.base64, &image.media_type));
                CallToolResult::success(
                    [ContentBlock::text(output.text)].into_iter().chain(images).collect(),
                )
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        }
        .into())
    }
}

/// Fires its token at the end of the input, where rmcp would let calls run on.
struct Watched(tokio::io::Stdin, CancellationToken);

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        let room = buffer.remaining();
        let polled = Pin::new(&mut self.0).poll_read(context, buffer);
        if polled.is_ready() && room > 0 && buffer.remaining() == room {
            self.1.cancel();
        }
        polled
    }
}
