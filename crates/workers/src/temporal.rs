//! Temporal's standalone activities, as requests that get one reply.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{self, Code, IntoRequest};
use temporalio_client::{ClientOptions, Connection, RetryOptions};
use temporalio_common::protos::temporal::api::activity::v1::activity_execution_outcome::Value as Outcome;
use temporalio_common::protos::temporal::api::common::v1::{
    ActivityType, Payload, Payloads, RetryPolicy,
};
use temporalio_common::protos::temporal::api::enums::v1::{
    ActivityIdConflictPolicy, ActivityIdReusePolicy, TaskQueueKind, TaskQueueType,
};
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1 as api;

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// An outage that has lasted this long is told to the user.
const LONG_OUTAGE: Duration = Duration::from_secs(5);

/// A request or a reply.
#[derive(Clone, Default)]
pub struct Message {
    /// What is said.
    pub json: Vec<u8>,
    /// Git objects that come with it.
    pub attachment: Vec<u8>,
}

/// A request to start.
pub struct Activity<'a> {
    /// An id is run once, however often it is started.
    pub id: &'a str,
    /// The task queue.
    pub queue: &'a str,
    /// What Temporal's own screens call it.
    pub kind: &'a str,
    /// The request.
    pub input: &'a Message,
    /// With no reply for this long, the request is delivered again.
    pub redelivery: Duration,
    /// With no reply for this long, it is given up.
    pub deadline: Duration,
}

/// A request that has been delivered.
pub struct Delivery {
    pub id: String,
    pub input: Message,
    pub token: Vec<u8>,
}

/// What Temporal has of an activity that has ended.
pub(crate) enum Ended {
    Replied(Message),
    /// Its deadline passed, or it was terminated.
    Unanswered,
    /// Temporal does not know the activity.
    Unknown,
}

/// A connection to one namespace. Each operation waits for as long as the server is down.
#[derive(Clone)]
pub struct Temporal {
    connection: Connection,
    namespace: String,
    identity: String,
    health: Arc<Health>,
}

struct Health {
    outage: Mutex<Outage>,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

#[derive(Default)]
struct Outage {
    began: Option<Instant>,
    is_told: bool,
    last_failure: Option<Instant>,
}

impl Temporal {
    /// Connects as Temporal's variables and profile say. `warn` is told of long outages.
    ///
    /// # Errors
    ///
    /// Fails at once if the server cannot be reached, refuses the client, or cannot serve posse.
    pub async fn connect(
        identity: &str,
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let (mut options, client) =
            ClientOptions::load_from_config(Default::default()).map_err(|error| {
                Error(format!("Temporal's settings cannot be used: {}", root_cause(&error)))
            })?;
        let target = &options.target;
        let port = target.port().map(|port| format!(":{port}")).unwrap_or_default();
        let address = format!("{}{port}", target.host_str().unwrap_or_default());
        identity.clone_into(&mut options.identity);
        options.retry_options = RetryOptions::no_retries();
        options.connect_timeout = Some(CONNECT_TIMEOUT);
        let unreachable = |cause: String| {
            Error(format!(
                "cannot reach Temporal at {address}: {cause}. Start a server with `temporal server start-dev`, or set TEMPORAL_ADDRESS"
            ))
        };
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, Connection::connect(options)).await;
        let connected = connecting.map_err(|_| unreachable("it does not answer".to_owned()))?;
        let temporal = Self {
            connection: connected.map_err(|error| unreachable(root_cause(&error)))?,
            namespace: client.namespace,
            identity: identity.to_owned(),
            health: Arc::new(Health { outage: Mutex::default(), warn: Box::new(warn) }),
        };
        temporal.require_standalone_activities(&address).await?;
        Ok(temporal)
    }

    async fn require_standalone_activities(&self, address: &str) -> Result<(), Error> {
        let namespace = &self.namespace;
        let request =
            api::DescribeNamespaceRequest { namespace: namespace.clone(), ..Default::default() };
        let described = self.connection.clone().describe_namespace(request.into_request()).await;
        let described = described.map_err(|status| {
            Error(format!(
                "cannot use the namespace {namespace} at {address}: {}",
                status.message()
            ))
        })?;
        let capabilities = described.into_inner().namespace_info.and_then(|info| info.capabilities);
        if capabilities.is_some_and(|capabilities| capabilities.standalone_activities) {
            return Ok(());
        }
        Err(Error(format!(
            "the namespace {namespace} at {address} has no standalone activities. They need Temporal Server 1.31, with activity.enableStandalone set"
        )))
    }

    /// How long the server has been reached without a failure, unless it never failed.
    pub(crate) fn healthy_for(&self) -> Duration {
        self.health.outage.lock().last_failure.map_or(Duration::MAX, |failure| failure.elapsed())
    }

    /// Repeats `request` for as long as its failure may pass.
    async fn persist<T>(
        &self,
        request: impl for<'a> Fn(&'a mut Connection) -> Reply<'a, T>,
    ) -> Result<T, tonic::Status> {
        let mut connection = self.connection.clone();
        loop {
            match request(&mut connection).await {
                Err(status) if may_pass(&status) => self.health.note_failure(&status),
                answer => {
                    self.health.note_answer();
                    return answer.map(tonic::Response::into_inner);
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Starts `activity`, and waits for its reply. It gives `None` if none has come by its deadline.
    ///
    /// # Errors
    ///
    /// Fails if the server refuses the request.
    pub async fn request(&self, activity: Activity<'_>) -> Result<Option<Message>, Error> {
        let start = api::StartActivityExecutionRequest {
            namespace: self.namespace.clone(),
            identity: self.identity.clone(),
            request_id: crate::random_name(),
            activity_id: activity.id.to_owned(),
            activity_type: Some(ActivityType { name: activity.kind.to_owned() }),
            task_queue: Some(task_queue(activity.queue)),
            start_to_close_timeout: activity.redelivery.try_into().ok(),
            schedule_to_close_timeout: activity.deadline.try_into().ok(),
            retry_policy: Some(RetryPolicy {
                initial_interval: Duration::from_millis(10).try_into().ok(),
                backoff_coefficient: 1.0,
                ..Default::default()
            }),
            input: Some(payloads_of(activity.input)),
            id_reuse_policy: ActivityIdReusePolicy::RejectDuplicate.into(),
            id_conflict_policy: ActivityIdConflictPolicy::UseExisting.into(),
            ..Default::default()
        };
        loop {
            match self
                .persist(|server| server.start_activity_execution(start.clone().into_request()))
                .await
            {
                Err(status) if status.code() != Code::AlreadyExists => {
                    return Err(refused(&status));
                }
                _ => {}
            }
            match self.outcome(activity.id).await? {
                Ended::Replied(reply) => return Ok(Some(reply)),
                Ended::Unanswered => return Ok(None),
                // A development server keeps nothing over a restart, unless it is given a file.
                Ended::Unknown => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// Waits for the end of the activity `id`.
    pub(crate) async fn outcome(&self, id: &str) -> Result<Ended, Error> {
        let request = api::PollActivityExecutionRequest {
            namespace: self.namespace.clone(),
            activity_id: id.to_owned(),
            ..Default::default()
        };
        loop {
            match self
                .persist(|server| server.poll_activity_execution(request.clone().into_request()))
                .await
            {
                Ok(polled) => match polled.outcome.and_then(|outcome| outcome.value) {
                    Some(Outcome::Result(payloads)) => {
                        return Ok(Ended::Replied(message_of(payloads)));
                    }
                    Some(Outcome::Failure(_)) => return Ok(Ended::Unanswered),
                    None => {}
                },
                Err(status) if status.code() == Code::NotFound => return Ok(Ended::Unknown),
                Err(status) => return Err(refused(&status)),
            }
        }
    }

    /// Keeps the activity `id` from being delivered any more.
    pub(crate) async fn terminate(&self, id: &str) {
        let request = api::TerminateActivityExecutionRequest {
            namespace: self.namespace.clone(),
            activity_id: id.to_owned(),
            identity: self.identity.clone(),
            request_id: crate::random_name(),
            ..Default::default()
        };
        let terminating = self
            .persist(|server| server.terminate_activity_execution(request.clone().into_request()));
        if let Err(status) = terminating.await {
            tracing::debug!(id, %status, "an activity could not be terminated");
        }
    }

    /// Waits for the next request on `queue`.
    ///
    /// # Errors
    ///
    /// Fails if the server refuses the client.
    pub async fn next(&self, queue: &str) -> Result<Delivery, Error> {
        let request = api::PollActivityTaskQueueRequest {
            namespace: self.namespace.clone(),
            task_queue: Some(task_queue(queue)),
            identity: self.identity.clone(),
            ..Default::default()
        };
        loop {
            let polled = self
                .persist(|server| server.poll_activity_task_queue(request.clone().into_request()));
            let task = polled.await.map_err(|status| refused(&status))?;
            if !task.task_token.is_empty() {
                let input = task.input.map(message_of).unwrap_or_default();
                return Ok(Delivery { id: task.activity_id, input, token: task.task_token });
            }
        }
    }

    /// Returns whether the server has taken the reply. It does not if it has since delivered the
    /// request again.
    pub async fn reply(&self, token: &[u8], reply: &Message) -> bool {
        let request = api::RespondActivityTaskCompletedRequest {
            namespace: self.namespace.clone(),
            identity: self.identity.clone(),
            task_token: token.to_owned(),
            result: Some(payloads_of(reply)),
            ..Default::default()
        };
        self.persist(|server| {
            server.respond_activity_task_completed(request.clone().into_request())
        })
        .await
        .is_ok()
    }

    /// The identities of all who have polled `queue` in the last few minutes, the latest first.
    pub(crate) async fn pollers(&self, queue: &str) -> Result<Vec<String>, Error> {
        let request = api::DescribeTaskQueueRequest {
            namespace: self.namespace.clone(),
            task_queue: Some(task_queue(queue)),
            task_queue_type: TaskQueueType::Activity.into(),
            ..Default::default()
        };
        let described =
            self.persist(|server| server.describe_task_queue(request.clone().into_request()));
        let mut pollers = described.await.map_err(|status| refused(&status))?.pollers;
        pollers.sort_by_key(|poller| {
            poller.last_access_time.as_ref().map(|time| (time.seconds, time.nanos))
        });
        Ok(pollers.into_iter().rev().map(|poller| poller.identity).collect())
    }
}

type Reply<'a, T> = futures_util::future::BoxFuture<'a, Result<tonic::Response<T>, tonic::Status>>;

impl Health {
    fn note_failure(&self, status: &tonic::Status) {
        // A long poll ends like this when nothing has happened, and a busy server is still there.
        if matches!(status.code(), Code::DeadlineExceeded | Code::ResourceExhausted) {
            return;
        }
        let mut outage = self.outage.lock();
        outage.last_failure = Some(Instant::now());
        if outage.began.get_or_insert_with(Instant::now).elapsed() > LONG_OUTAGE && !outage.is_told
        {
            outage.is_told = true;
            (self.warn)(&format!(
                "waiting for Temporal, which cannot be reached: {}",
                status.message()
            ));
        }
    }

    fn note_answer(&self) {
        let mut outage = self.outage.lock();
        outage.began = None;
        if std::mem::take(&mut outage.is_told) {
            (self.warn)("Temporal is back");
        }
    }
}

fn may_pass(status: &tonic::Status) -> bool {
    use Code::*;
    matches!(
        status.code(),
        Unavailable
            | DeadlineExceeded
            | ResourceExhausted
            | Cancelled
            | Aborted
            | Internal
            | Unknown
    )
}

fn refused(status: &tonic::Status) -> Error {
    Error(format!("Temporal refused a request: {}", status.message()))
}

/// The message of the innermost cause of `error`, which says the most.
fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

fn task_queue(name: &str) -> TaskQueue {
    TaskQueue { name: name.to_owned(), kind: TaskQueueKind::Normal.into(), ..Default::default() }
}

fn payloads_of(message: &Message) -> Payloads {
    let payload = |encoding: &str, data: &[u8]| Payload {
        metadata: [("encoding".to_owned(), encoding.into())].into(),
        data: data.to_owned(),
        ..Default::default()
    };
    Payloads {
        payloads: vec![
            payload("json/plain", &message.json),
            payload("binary/plain", &message.attachment),
        ],
    }
}

fn message_of(payloads: Payloads) -> Message {
    let mut parts = payloads.payloads.into_iter().map(|payload| payload.data);
    let json = parts.next().unwrap_or_default();
    Message { json, attachment: parts.next().unwrap_or_default() }
}
