//! One attempt at a request: wait in the model's queue, reserve a share of the budget, and send.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::poll_immediate;
use posse_core::{
    Claim, Ending, EventKind, Grant, Memo, Message, Model, ModelError, Reply, Request, Step,
    Thinking, Usage, tags,
};

use crate::head_start::HeadStartGuard;
use crate::notes::noting_wait;
use crate::streaming::{Chunks, Listeners};
use crate::task::Task;
use crate::traffic::{PacedRequest, SendPermit};
use crate::{prompts, size, streaming};

/// The output limit under a budget, for a model that states none. Every known server accepts it.
const USUAL_OUTPUT: u64 = 8192;
/// Most replies fit in this many tokens, not counting their thinking.
const MIN_OUTPUT: u64 = 4096;
/// Providers do not cache a prefix that is shorter than this.
const MIN_CACHED_TOKENS: u64 = 1024;

/// What a request is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// The next reply in the conversation.
    Turn,
    /// A summary of the message. The number is the output limit in tokens.
    Summary(&'a Message, u64),
}

/// An attempt that the pacer and the budget have let through.
pub(crate) struct Admitted<'a> {
    pub permit: SendPermit<'a>,
    pub grant: Grant,
    pub claim: Claim,
    pub head_start: HeadStartGuard,
}

impl Admitted<'_> {
    /// The attempt's output limit in tokens. It is either sent with the request or left to the
    /// model.
    pub fn output_limit(&self) -> u64 {
        self.grant.reserved.map_or(self.claim.output_tokens, |reserved| reserved.output_tokens)
    }
}

impl Task<'_> {
    /// Waits for the pacer and then for the budget. In this order, a request holds no part of the
    /// budget while it is queued.
    pub(crate) async fn wait_for_admission<'a>(
        &mut self,
        paced: &mut PacedRequest<'a>,
        purpose: Purpose<'_>,
    ) -> Result<Admitted<'a>, Ending> {
        loop {
            let (permit, head_start) = self.wait_in_queue(paced, purpose).await?;
            self.use_model(&permit.model);
            self.record_switches(paced);
            let claim = self.claim(purpose);
            let grant = self.link.reserve(self.conversation.take_unrecorded(), claim).await?;
            // The wait for the budget may have been long. If the provider refused or failed another
            // request meanwhile, this one frees its reservation and queues again.
            if grant.reserved.is_some() && permit.is_stale() {
                self.conversation.push(Step::Spent(Usage::default()));
                continue;
            }
            // An item is never told to wrap up, because it would then count as done. An item that
            // the budget cuts short is left for a resume.
            let may_wrap_up =
                matches!(purpose, Purpose::Turn) && self.assignment.kind().map().is_none();
            if grant.is_near_end && may_wrap_up && !self.notices.has_told_of_budget {
                self.notices.has_told_of_budget = true;
                self.conversation.add_user_message(tags::notice(prompts::BUDGET_ENDS), Vec::new());
                self.link.commit(self.conversation.take_unrecorded()).await?;
            }
            return Ok(Admitted { permit, grant, claim, head_start });
        }
    }

    /// Waits until the request may be sent. An item's first request may also wait for its map's
    /// head start.
    async fn wait_in_queue<'a>(
        &mut self,
        paced: &mut PacedRequest<'a>,
        purpose: Purpose<'_>,
    ) -> Result<(SendPermit<'a>, HeadStartGuard), Ending> {
        let token_counter = &self.conversation.token_counter;
        let (tokens, cached) = match purpose {
            Purpose::Turn => (token_counter.estimate(), token_counter.cached()),
            Purpose::Summary(message, _) => (size::of_message(message) / size::BYTES_PER_TOKEN, 0),
        };
        let is_cacheable = self.kit.model.info().has_prompt_cache && tokens >= MIN_CACHED_TOKENS;
        let is_first_turn = self.assignment.turns == 0;
        let map = if is_cacheable && is_first_turn { self.assignment.kind().map() } else { None };
        let head_starts = &self.shared.head_starts;
        let mut admission = pin!(async {
            let head_start = match map {
                Some(map) => head_starts.wait(map).await,
                None => HeadStartGuard::default(),
            };
            // Anthropic's rate limit does not count cache reads. If another provider counts them,
            // its next report of its limits corrects the pacer.
            paced.admit(tokens.saturating_sub(cached)).await.map(|permit| (permit, head_start))
        });
        let admitted = match poll_immediate(&mut admission).await {
            Some(admitted) => admitted,
            None => {
                // The wait may take hours. Commit first, so that a kill loses no tool result.
                self.commit_unrecorded().await?;
                noting_wait(&*self.link, admission).await
            }
        };
        admitted.map_err(|give_up| self.outage(give_up))
    }

    /// Records each switch to or from a fallback model as a step.
    pub(crate) fn record_switches(&mut self, paced: &mut PacedRequest<'_>) {
        for switch in paced.take_switches() {
            self.conversation.push(Step::Switched(switch));
        }
    }

    fn use_model(&mut self, model: &Arc<dyn Model>) {
        if model.info().id != self.kit.model.info().id {
            self.kit.model = model.clone();
            self.output_limit.accepted = None;
            self.output_limit.lack_of_credit = None;
            self.conversation.change_model();
        }
    }

    /// Computes the most that the attempt can use, which is what it asks the budget for.
    fn claim(&self, purpose: Purpose<'_>) -> Claim {
        let info = self.kit.model.info();
        let (input, output) = match purpose {
            Purpose::Turn => {
                let temporary_message =
                    self.prompt.temporary_message.as_ref().map_or(0, size::of_message);
                (
                    self.conversation.token_counter.bound() + temporary_message,
                    info.max_output.unwrap_or(USUAL_OUTPUT),
                )
            }
            Purpose::Summary(message, limit) => (
                prompts::SUMMARISER.len() as u64 + size::of_message(message) + size::OVERHEAD,
                limit.min(info.max_output.unwrap_or(limit)),
            ),
        };
        let output = output.min(self.output_limit.accepted.unwrap_or(output));
        let mut claim = Claim::new(input, output, info.dearest_price(input));
        if matches!(purpose, Purpose::Turn) {
            let usual = MIN_OUTPUT + self.kit.thinking.map_or(0, Thinking::tokens);
            claim.least_output = Some(usual.max(self.output_limit.needed).min(output));
        }
        claim
    }

    /// Builds the request, sends it once, and streams the reply's text to hosts and hooks.
    pub(crate) async fn attempt(
        &mut self,
        purpose: Purpose<'_>,
        admitted: &Admitted<'_>,
    ) -> Result<Reply, ModelError> {
        let kit = &self.kit;
        let conversation = &mut self.conversation;
        let mut no_memo = Memo::default();
        let mut request;
        let lengthened;
        match purpose {
            Purpose::Turn => {
                let (messages, memo) = match &self.prompt.temporary_message {
                    Some(last) => {
                        lengthened =
                            [&conversation.messages[..], std::slice::from_ref(last)].concat();
                        (&lengthened, &mut no_memo)
                    }
                    None => (&conversation.messages, &mut conversation.memo),
                };
                request = Request::new(&self.prompt.system, kit.tools.specs(), messages, memo);
                request.thinking = kit.thinking;
                request.last_is_temporary = self.prompt.temporary_message.is_some();
            }
            Purpose::Summary(message, _) => {
                let messages = std::slice::from_ref(message);
                request = Request::new(prompts::SUMMARISER, &[], messages, &mut no_memo);
                request.thinking = kit.thinking.min(Some(Thinking::Low));
            }
        }
        let link = &self.link;
        let is_turn = matches!(purpose, Purpose::Turn);
        if !is_turn || admitted.grant.reserved.is_some() || self.output_limit.accepted.is_some() {
            request.max_output = Some(admitted.output_limit());
        }
        let context = &self.context;
        let chunks = Chunks::default();
        let publish = |event| {
            match &event {
                EventKind::Text { .. } | EventKind::Reasoning { .. } if !is_turn => return,
                EventKind::Text { text } if !kit.hooks.is_empty() => chunks.add(text),
                _ => {}
            }
            link.publish(event);
        };
        let listeners = Listeners {
            publish: &publish,
            permit: &admitted.permit,
            head_start: &admitted.head_start,
        };
        let attempt = streaming::attempt(request, listeners, self.shared.parts.traffic.stall());
        if kit.hooks.is_empty() {
            return attempt.await;
        }
        let streamed = attempt.inspect(|_| chunks.close());
        let run_chunk_hooks = async {
            while let Some(chunk) = chunks.next().await {
                for hooks in kit.hooks.iter() {
                    hooks.after_chunk(context, &chunk).await;
                }
            }
        };
        tokio::join!(streamed, run_chunk_hooks).0
    }
}
