//! One MCP server, and the calling of its tools. A call that may have arrived is never made again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use proviso_policy::value::{
    Address, Body, Outgoing, Place, Response, Service, Setting, clip, sha256, to_json_text,
};
use reqwest::Client;
use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientConfig, ErrorCode, Implementation, ProtocolVersion,
};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt,
    RunningService, ServiceError,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use serde_json::{Value as Json, json};
use tokio::time::{Instant, timeout_at};

use super::child::{self, Process};
use super::oauth::{self, Grant, Tokens};
use super::secrets::Secrets;
use super::{Failure, Pins, client};

/// How long a read trusts the list of tools. An effect asks for it each time.
const LIST_LASTS: Duration = Duration::from_secs(60);

/// A message may have the result twice, and the list of tools is a message too.
const LEAST_MESSAGE: usize = 4 << 20;

const MAX_LIST_PAGES: usize = 100;

/// A tool as its server describes it. None of this is trusted, or shown to the agent.
pub struct Tool {
    pub name: String,
    pub description: String,
    pub hints: Json,
    pub input: Json,
    /// Of the schemas of its input and its output.
    pub hash: String,
}

pub(super) struct Server {
    label: String,
    service: Service,
    /// Those of the lock file, and for any other tool, the hash that it had when it was first used.
    pins: Mutex<Pins>,
    /// By account. One call at a time opens each, and the others wait for it.
    sessions: Mutex<HashMap<Option<String>, Slot>>,
    client: OnceLock<Client>,
    tokens: Tokens,
}

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Session>>>>;

struct Session {
    running: RunningService<RoleClient, ClientConfig>,
    _process: Option<Process>,
    secrets: Secrets,
    token: Option<String>,
    /// The hashes of its tools, and when they were listed.
    listed: Mutex<Option<(Instant, Pins)>>,
}

impl Server {
    pub fn new(label: String, service: Service, pins: Pins) -> Self {
        let (sessions, client, tokens) = Default::default();
        Self { label, service, pins: Mutex::new(pins), sessions, client, tokens }
    }

    pub fn ready(&self, account: Option<&str>) -> Result<(), String> {
        let secrets = &mut Secrets::new(&self.label, &self.service, account);
        match &self.service.place {
            Place::Child(server) => child::environment(server, secrets).map(drop),
            Place::Mcp(address) | Place::Http(address) => {
                client::url(&address.url, false, secrets)
                    .and_then(|_| client::headers(address, secrets))?;
                address
                    .oauth2
                    .iter()
                    .try_for_each(|terms| oauth::credentials(terms, secrets).map(drop))
            }
        }
    }

    pub async fn tools(&self, account: Option<&str>) -> Result<Vec<Tool>, String> {
        let list = async { self.list(&*self.session(account, None).await?).await };
        tokio::time::timeout(self.service.timeout, list)
            .await
            .unwrap_or_else(|_| Err(self.too_slow()))
    }

    /// If the server has gone away meanwhile, it is made once more.
    pub async fn read(&self, request: &Outgoing) -> Result<Response, Failure> {
        let deadline = Instant::now() + self.service.timeout;
        match self.call(request, LIST_LASTS, deadline).await {
            Err(Failure::Unanswered(_)) if Instant::now() < deadline => {
                self.call(request, Duration::ZERO, deadline).await
            }
            other => other,
        }
    }

    pub async fn send(&self, request: &Outgoing) -> Result<Response, Failure> {
        self.call(request, Duration::ZERO, Instant::now() + self.service.timeout).await
    }

    async fn call(
        &self,
        request: &Outgoing,
        list_lasts: Duration,
        deadline: Instant,
    ) -> Result<Response, Failure> {
        let (account, tool) = (request.account.as_deref(), &request.path);
        let arguments = serde_json::from_str(request.body.as_ref().map_or("{}", Body::text));
        let arguments = arguments.map_err(|error| {
            Failure::NotSent(format!("the arguments of `{tool}` cannot be sent: {error}"))
        })?;
        let Ok(session) = timeout_at(deadline, self.vetted(account, tool, list_lasts)).await else {
            self.forget(account, None);
            return Err(Failure::NotSent(self.too_slow()));
        };
        let session = session.map_err(Failure::NotSent)?;
        let call = session
            .running
            .peer()
            .call_tool(CallToolRequestParams::new(tool.clone()).with_arguments(arguments));
        let (status, body) = match timeout_at(deadline, call).await {
            Ok(Ok(result)) => answer(result),
            Ok(Err(ServiceError::McpError(error))) => {
                let is_unserved =
                    [ErrorCode::INVALID_PARAMS, ErrorCode::METHOD_NOT_FOUND].contains(&error.code);
                (if is_unserved { 400 } else { 500 }, to_json_text(&error.message))
            }
            Ok(Err(error)) => {
                let why = session.secrets.scrub(client::cause(&error));
                return Err(Failure::Unanswered(format!(
                    "{} did not answer in full: {}",
                    self.label,
                    clip(&why, 200)
                )));
            }
            Err(_) => {
                self.forget(account, Some(&session));
                return Err(Failure::Unanswered(self.too_slow()));
            }
        };
        if body.len() > self.service.max_response {
            return Err(client::too_large(&self.service, &self.label));
        }
        Ok(Response { status, body: session.secrets.scrub(body), ..Response::default() })
    }

    /// A session whose server has `tool` as it is pinned.
    async fn vetted(
        &self,
        account: Option<&str>,
        tool: &str,
        list_lasts: Duration,
    ) -> Result<Arc<Session>, String> {
        let mut session = self.session(account, None).await?;
        let is_stale =
            locked(&session.listed).as_ref().is_none_or(|(at, _)| at.elapsed() >= list_lasts);
        if is_stale && self.list(&session).await.is_err() {
            // The process may have died, or the token may have been withdrawn.
            session = self.session(account, Some(&session)).await?;
            self.list(&session).await?;
        }
        let hash =
            locked(&session.listed).as_ref().and_then(|(_, hashes)| hashes.get(tool).cloned());
        let hash = hash.ok_or_else(|| format!("{} has no tool `{tool}`", self.label))?;
        if *locked(&self.pins).entry(tool.to_owned()).or_insert_with(|| hash.clone()) != hash {
            return Err(format!(
                "{} has changed the schema of `{tool}`: review it, run `proviso inspect --lock`, and load the manifest again",
                self.label
            ));
        }
        Ok(session)
    }

    async fn list(&self, session: &Session) -> Result<Vec<Tool>, String> {
        let listed = session.running.peer().list_all_tools_with_max_pages(MAX_LIST_PAGES).await;
        let listed = listed.map_err(|error| {
            format!(
                "{} did not list its tools: {}",
                self.label,
                clip(&session.secrets.scrub(client::cause(&error)), 200)
            )
        })?;
        let tools = Vec::from_iter(listed.items.into_iter().map(|tool| {
            let mut schemas = json!([tool.input_schema, tool.output_schema]);
            schemas.sort_all_objects();
            Tool {
                name: tool.name.into_owned(),
                description: tool.description.unwrap_or_default().into_owned(),
                hints: json!(tool.annotations),
                hash: sha256(schemas.to_string()),
                input: json!(tool.input_schema),
            }
        }));
        let hashes = tools.iter().map(|tool| (tool.name.clone(), tool.hash.clone())).collect();
        *locked(&session.listed) = Some((Instant::now(), hashes));
        Ok(tools)
    }

    /// The open one, unless that is `broken`, or has ended.
    async fn session(
        &self,
        account: Option<&str>,
        broken: Option<&Arc<Session>>,
    ) -> Result<Arc<Session>, String> {
        let slot = locked(&self.sessions).entry(account.map(str::to_owned)).or_default().clone();
        let mut slot = slot.lock().await;
        let is_good = |open: &Arc<Session>| {
            !open.running.peer().is_transport_closed()
                && broken.is_none_or(|broken| !Arc::ptr_eq(open, broken))
        };
        let session = match slot.take().filter(is_good) {
            Some(open) => open,
            None => Arc::new(
                self.open(account, broken.and_then(|broken| broken.token.as_deref())).await?,
            ),
        };
        Ok(slot.insert(session).clone())
    }

    /// A child that hangs is ended once the calls that it still has are over.
    fn forget(&self, account: Option<&str>, hung: Option<&Arc<Session>>) {
        let slot = locked(&self.sessions).get(&account.map(str::to_owned)).cloned();
        if let Some(Ok(mut slot)) = slot.as_ref().map(|slot| slot.try_lock()) {
            slot.take_if(|open| hung.is_none_or(|hung| Arc::ptr_eq(open, hung)));
        }
    }

    async fn open(&self, account: Option<&str>, refused: Option<&str>) -> Result<Session, String> {
        let mut secrets = Secrets::new(&self.label, &self.service, account);
        let most = self.service.max_response.saturating_mul(4).max(LEAST_MESSAGE);
        let (running, process, token) = match &self.service.place {
            Place::Child(server) => {
                let (process, output, input) =
                    Process::start(server, &self.service.folder, &mut secrets)?;
                let Ok(running) =
                    greet(AsyncRwTransport::new_client(output, input).with_max_line_length(most))
                        .await
                else {
                    let said = secrets.scrub(process.last_words().await);
                    return Err(format!(
                        "{} did not start as an MCP server. It has only the variables of `mcp.env` and `mcp.inherit`, and last said: {}",
                        self.label,
                        clip(&said, 300)
                    ));
                };
                (running, Some(process), None)
            }
            Place::Mcp(address) | Place::Http(address) => {
                let mut refused = refused.map(str::to_owned);
                loop {
                    let (transport, token) = self
                        .transport(address, account, refused.as_deref(), most, &mut secrets)
                        .await?;
                    match greet(transport).await {
                        Ok(running) => break (running, None, token),
                        Err(_) if token.is_some() && refused.is_none() => refused = token,
                        Err(error) => {
                            return Err(format!(
                                "{} cannot be reached: {}",
                                self.label,
                                clip(&secrets.scrub(client::cause(&*error)), 300)
                            ));
                        }
                    }
                }
            }
        };
        Ok(Session { running, _process: process, secrets, token, listed: Mutex::default() })
    }

    async fn transport(
        &self,
        address: &Address,
        account: Option<&str>,
        refused: Option<&str>,
        most: usize,
        secrets: &mut Secrets,
    ) -> Result<(StreamableHttpClientTransport<Client>, Option<String>), String> {
        let client = match self.client.get() {
            Some(client) => client,
            None => client::client(&self.service, address, secrets, |builder| builder)
                .map(|made| self.client.get_or_init(|| made))?,
        };
        let url = client::url(&address.url, false, secrets)?;
        if !matches!(address.url, Setting::Literal(_)) {
            // The transport quotes it in its errors.
            secrets.hide(url.as_str());
        }
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        (config.max_sse_event_size, config.max_json_response_size) = (most, most);
        let headers = client::headers(address, secrets)?;
        config.custom_headers =
            headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        if let Some(terms) = &address.oauth2 {
            let grant = Grant { terms, service: &self.service, client, account };
            config.auth_header = Some(self.tokens.get(grant, refused, secrets).await?);
        }
        let token = config.auth_header.clone();
        Ok((StreamableHttpClientTransport::with_client(client.clone(), config), token))
    }

    fn too_slow(&self) -> String {
        client::too_slow(&self.service, &self.label)
    }
}

/// Speaks the current revision if the server does, and else the one before. It offers the server nothing.
async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<RunningService<RoleClient, ClientConfig>, Box<ClientInitializeError>> {
    let us = ClientConfig::new(
        Default::default(),
        Implementation::new("proviso", env!("CARGO_PKG_VERSION")),
    );
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    };
    let running = us.serve_with_lifecycle(transport, lifecycle).await.map_err(Box::new)?;
    // Listing the tools is also how we learn that the server is still there.
    running.peer().set_response_cache_config(ClientCacheConfig::disabled()).await;
    Ok(running)
}

/// Its structured content, else its text as JSON, else its text.
fn answer(result: CallToolResult) -> (u16, String) {
    let status = if result.is_error == Some(true) { Response::TOOL_ERROR } else { 200 };
    if let Some(content) = result.structured_content {
        return (status, content.to_string());
    }
    let text =
        Vec::from_iter(result.content.iter().filter_map(|block| Some(&*block.as_text()?.text)))
            .join("\n");
    (
        status,
        if serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok() {
            text
        } else {
            to_json_text(&text)
        },
    )
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
