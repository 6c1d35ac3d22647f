//! The methods that an editor can call.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol_schema::ProtocolVersion;
use posse_core::text::one_line;
use posse_core::time_limit::timeout_awake;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::task::{JoinSet, LocalSet};

use crate::buffers::EditorBuffers;
use crate::session::{Session, error_of};
use crate::wire::{self, Editor, Incoming, parse_params, to_json, with_cause};
use crate::{Host, Opening, acp, mcp_servers};

const SESSIONS_A_PAGE: usize = 100;
const LOGIN: &str = "login";
const HOW_TO_LOG_IN: &str = "Run `posse login` in a terminal, or give the editor a key's variable, such as ANTHROPIC_API_KEY";
/// How long the answers to an editor's last requests may take, once it has closed its end.
const LAST_ANSWERS_TIMEOUT: Duration = Duration::from_secs(1);

type Answer = Result<Value, acp::Error>;

/// What all sessions of one editor share.
pub(crate) struct Server {
    pub host: Box<dyn Host>,
    pub editor: Editor,
    pub capabilities: RefCell<acp::ClientCapabilities>,
    sessions: RefCell<HashMap<String, Rc<Session>>>,
}

/// Serves an editor until it goes away or `stop` ends. The sessions are then kept for later, and
/// none of their processes is left.
pub async fn serve(
    host: impl Host + 'static,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin + 'static,
    stop: impl Future<Output = ()>,
) {
    let (editor, writing) = Editor::new(output);
    let server = Rc::new(Server {
        host: Box::new(host),
        editor,
        capabilities: RefCell::default(),
        sessions: RefCell::default(),
    });
    let serving = async move {
        let mut writing = tokio::task::spawn_local(writing);
        let mut handlers = JoinSet::new();
        tokio::select! {
            () = server.read_all(input, &mut handlers) => {}
            _ = &mut writing => {}
            () = stop => {}
        }
        let mut closing = JoinSet::new();
        for session in server.sessions.take().into_values() {
            closing.spawn_local(async move { session.close().await });
        }
        closing.join_all().await;
        drop(server);
        let last_answers = async {
            while handlers.join_next().await.is_some() {}
            if !writing.is_finished() {
                let _ = writing.await;
            }
        };
        let _ = timeout_awake(LAST_ANSWERS_TIMEOUT, last_answers).await;
    };
    LocalSet::new().run_until(serving).await;
}

impl Server {
    /// Each call is a task of its own, and the tasks begin in the order of the calls.
    async fn read_all(self: &Rc<Self>, input: impl AsyncRead + Unpin, handlers: &mut JoinSet<()>) {
        let mut input = BufReader::new(input);
        while let Some(message) = wire::read(&mut input).await {
            match message {
                Incoming::Call { id, method, params } => {
                    handlers.spawn_local(self.clone().handle(id, method, params));
                }
                Incoming::Response { id, result } => self.editor.take_response(&id, result),
                Incoming::Invalid { id, error } => self.editor.respond(id, Err(error)).await,
            }
            while handlers.try_join_next().is_some() {}
        }
    }

    async fn handle(self: Rc<Self>, id: Option<Value>, method: String, params: Value) {
        let Some(id) = id else {
            if method == "session/cancel"
                && let Ok(cancel) = parse_params::<acp::CancelNotification>(params)
            {
                self.cancel(&cancel.session_id.0).await;
            }
            return;
        };
        let mut opened = None;
        let answer = self.answer(&method, params, &mut opened).await;
        self.editor.respond(id, answer).await;
        // An editor can place a session's updates only once it has heard of the session.
        if let Some(session) = opened {
            session.begin();
        }
    }

    async fn answer(
        self: &Rc<Self>,
        method: &str,
        params: Value,
        opened: &mut Option<Rc<Session>>,
    ) -> Answer {
        match method {
            "initialize" => Ok(self.initialize(parse_params(params)?)),
            "authenticate" if self.host.models().is_empty() => Err(with_cause(
                acp::Error::auth_required(),
                format!("there is no model yet. {HOW_TO_LOG_IN}"),
            )),
            "authenticate" => Ok(json!({})),
            "session/new" => {
                let request: acp::NewSessionRequest = parse_params(params)?;
                let session =
                    opened.insert(self.open(request.cwd, None, request.mcp_servers).await?);
                let response = acp::NewSessionResponse::new(session.id.clone());
                Ok(to_json(response.modes(session.modes()).config_options(session.options())))
            }
            "session/load" => {
                let request: acp::LoadSessionRequest = parse_params(params)?;
                let id = request.session_id.0.to_string();
                let session = self.open(request.cwd, Some(id), request.mcp_servers).await?;
                if let Err(error) = session.replay().await {
                    self.close(&session.id).await;
                    return Err(error);
                }
                let session = opened.insert(session);
                let response = acp::LoadSessionResponse::new();
                Ok(to_json(response.modes(session.modes()).config_options(session.options())))
            }
            "session/list" => self.list(parse_params(params)?),
            "session/close" => {
                let request: acp::CloseSessionRequest = parse_params(params)?;
                let session = self.session(&request.session_id)?;
                session.cancel().await;
                self.close(&session.id).await;
                Ok(json!({}))
            }
            "session/prompt" => {
                let request: acp::PromptRequest = parse_params(params)?;
                let reason = self.session(&request.session_id)?.prompt(request.prompt).await?;
                Ok(to_json(acp::PromptResponse::new(reason)))
            }
            "session/set_mode" => {
                let request: acp::SetSessionModeRequest = parse_params(params)?;
                self.session(&request.session_id)?.set_mode(&request.mode_id.0).await?;
                Ok(json!({}))
            }
            "session/set_config_option" => {
                let request: acp::SetSessionConfigOptionRequest = parse_params(params)?;
                let session = self.session(&request.session_id)?;
                session.set_option(&request.config_id.0, &request.value).await?;
                Ok(to_json(acp::SetSessionConfigOptionResponse::new(session.options())))
            }
            _ => {
                let cause = format!("posse has no method `{}`", one_line(method, 80));
                Err(with_cause(acp::Error::method_not_found(), cause))
            }
        }
    }

    fn initialize(&self, request: acp::InitializeRequest) -> Value {
        let login = if request.client_capabilities.auth.terminal {
            let method = acp::AuthMethodTerminal::new(LOGIN, "Save a provider's key");
            acp::AuthMethod::Terminal(method.args(vec!["--login".to_owned()]))
        } else {
            let method = acp::AuthMethodAgent::new(LOGIN, "Log in with `posse login`");
            acp::AuthMethod::Agent(method.description(HOW_TO_LOG_IN.to_owned()))
        };
        self.capabilities.replace(request.client_capabilities);
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .close(acp::SessionCloseCapabilities::new());
        let capabilities = acp::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(acp::McpCapabilities::new().http(true))
            .session_capabilities(sessions);
        let response = acp::InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .auth_methods(vec![login])
            .agent_info(acp::Implementation::new("posse", env!("CARGO_PKG_VERSION")));
        to_json(response)
    }

    fn session(&self, id: &acp::SessionId) -> Result<Rc<Session>, acp::Error> {
        let session = self.sessions.borrow().get(&*id.0).cloned();
        session.ok_or_else(|| not_found(&id.0, "is not open"))
    }

    async fn open(
        self: &Rc<Self>,
        folder: PathBuf,
        resume: Option<String>,
        servers: Vec<acp::McpServer>,
    ) -> Result<Rc<Session>, acp::Error> {
        if !folder.is_absolute() {
            return Err(with_cause(acp::Error::invalid_params(), "cwd must be an absolute path"));
        }
        let mut warnings = Vec::new();
        let mcp_servers = mcp_servers::settings_of(servers, &mut warnings);
        if let Some(id) = &resume {
            let Some(stored) = self.stored()?.into_iter().find(|stored| stored.id == *id) else {
                // A session is stored once it has had a prompt.
                let open = self.sessions.borrow().get(id).cloned();
                return open.ok_or_else(|| not_found(id, "has had no prompt, or is not stored"));
            };
            if folder.canonicalize().is_ok_and(|resolved| resolved != stored.workspace) {
                let began = stored.workspace.display();
                warnings.push(format!(
                    "This session began in {began}, and now works in {}.",
                    folder.display()
                ));
            }
            // A session has one writer, and the editor may now name other servers.
            self.close(id).await;
        }
        let can_read = self.capabilities.borrow().fs.read_text_file;
        let buffers = Arc::new(EditorBuffers::new(self.editor.clone(), &folder));
        let opening = Opening {
            workspace: folder.clone(),
            resume,
            mcp_servers,
            buffers: can_read.then(|| buffers.clone() as _),
        };
        let mut opened = self.host.open(opening).await.map_err(|error| match error {
            // With a usable model, the user has to choose one, and a login would not help.
            posse_protocol::Error::NoModel(cause) if self.host.models().is_empty() => {
                with_cause(acp::Error::auth_required(), format!("{cause}\n{HOW_TO_LOG_IN}"))
            }
            other => error_of(other),
        })?;
        opened.warnings.extend(warnings);
        let session = Session::new(self.clone(), opened, folder);
        buffers.serve(&session.id);
        self.sessions.borrow_mut().insert(session.id.clone(), session.clone());
        Ok(session)
    }

    async fn close(&self, id: &str) {
        let session = self.sessions.borrow_mut().remove(id);
        if let Some(session) = session {
            session.close().await;
        }
    }

    /// The id of a sub-agent's session is that of its parent's, a slash and the agent's own.
    async fn cancel(&self, id: &str) {
        let (id, agent) = id.split_once('/').map_or((id, None), |(id, agent)| (id, Some(agent)));
        let session = self.sessions.borrow().get(id).cloned();
        match (session, agent.map(str::parse)) {
            (Some(session), None) => session.cancel().await,
            (Some(session), Some(Ok(agent))) => session.stop(agent).await,
            _ => {}
        }
    }

    fn stored(&self) -> Result<Vec<crate::Stored>, acp::Error> {
        self.host.sessions().map_err(|cause| with_cause(acp::Error::internal_error(), cause))
    }

    fn list(&self, request: acp::ListSessionsRequest) -> Answer {
        let bad_cursor = |_| with_cause(acp::Error::invalid_params(), "the cursor is not valid");
        let start: usize =
            request.cursor.map_or(Ok(0), |cursor| cursor.parse()).map_err(bad_cursor)?;
        let mut stored = self.stored()?;
        if let Some(folder) = &request.cwd {
            let resolved = folder.canonicalize().ok();
            stored.retain(|session| Some(&session.workspace) == resolved.as_ref());
        }
        let end = start.saturating_add(SESSIONS_A_PAGE);
        let next = (end < stored.len()).then(|| end.to_string());
        let describe = |session: crate::Stored| {
            let folder: &Path = request.cwd.as_ref().unwrap_or(&session.workspace);
            let info = acp::SessionInfo::new(session.id, &*folder.to_string_lossy());
            info.title(session.task).updated_at(session.used)
        };
        let page = stored.into_iter().take(end).skip(start).map(describe).collect();
        Ok(to_json(acp::ListSessionsResponse::new(page).next_cursor(next)))
    }
}

fn not_found(id: &str, cause: &str) -> acp::Error {
    with_cause(
        acp::Error::resource_not_found(None),
        format!("the session {} {cause}", one_line(id, 80)),
    )
}
