//! One attempt at a request: its place in line, its share of the budget, and the sending.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::poll_immediate;
use posse_core::{
    Claim, Ending, EventKind, Grant, Memo, Model, ModelError, Reply, Request, Step, Thinking,
    Usage, tags,
};

use crate::head_start::Lead;
use crate::request::Purpose;
use crate::streaming::{Chunks, Listeners};
use crate::task::Task;
use crate::traffic::{Pass, Seat};
use crate::{prompts, size, streaming};

/// The output limit under a budget, for a model that states none. Every known server takes it.
const USUAL_OUTPUT: u64 = 8192;
/// Most replies fit in this, beside their thinking.
const LEAST_OUTPUT: u64 = 4096;
/// Providers cache no shorter start than this.
const LEAST_CACHED_TOKENS: u64 = 1024;

/// What an agent has learnt of the output limit that its requests need and may have.
#[derive(Default)]
pub(crate) struct OutputLimit {
    /// A reply was cut off at a lower limit than this.
    pub needed: u64,
    /// Whether the budget lowered the limit of the last request.
    pub was_lowered: bool,
    /// The provider refused a higher limit than this.
    pub accepted: Option<u64>,
    /// The provider's message, if it refused for lack of credit.
    pub lack_of_credit: Option<String>,
}

/// An attempt that the pacer and the budget have let through.
pub(crate) struct Admitted<'a> {
    pub pass: Pass<'a>,
    pub grant: Grant,
    pub claim: Claim,
    pub lead: Lead,
}

impl Admitted<'_> {
    /// The output limit that the attempt is sent with, or that it leaves to the model.
    pub fn output_limit(&self) -> u64 {
        self.grant.reserved.map_or(self.claim.output_tokens, |reserved| reserved.output_tokens)
    }
}

impl Task<'_> {
    /// Waits for the pacer and then for the budget, so that nothing is set aside while in line.
    pub(crate) async fn wait_for_admission<'a>(
        &mut self,
        seat: &mut Seat<'a>,
        purpose: Purpose<'_>,
    ) -> Result<Admitted<'a>, Ending> {
        loop {
            let (pass, lead) = self.wait_in_line(seat, purpose).await?;
            self.use_model(&pass.model);
            self.record_switches(seat);
            let claim = self.claim(purpose);
            let grant = self.link.reserve(self.conversation.take_unrecorded(), claim).await?;
            // The wait for the budget may have been long, and may have ended with a refusal.
            if grant.reserved.is_some() && pass.is_stale() {
                self.conversation.push(Step::Spent(Usage::default()));
                continue;
            }
            // An item that gave up would count as done. One that is cut short is left for a resume.
            let may_wrap_up =
                matches!(purpose, Purpose::Turn) && self.assignment.kind().map().is_none();
            if grant.is_near_end && may_wrap_up && !self.notices.has_told_of_budget {
                self.notices.has_told_of_budget = true;
                self.conversation.hear(tags::notice(prompts::BUDGET_ENDS), Vec::new());
                self.link.commit(self.conversation.take_unrecorded()).await?;
            }
            return Ok(Admitted { pass, grant, claim, lead });
        }
    }

    async fn wait_in_line<'a>(
        &mut self,
        seat: &mut Seat<'a>,
        purpose: Purpose<'_>,
    ) -> Result<(Pass<'a>, Lead), Ending> {
        let gauge = &self.conversation.gauge;
        let (tokens, cached) = match purpose {
            Purpose::Turn => (gauge.estimate(), gauge.cached()),
            Purpose::Summary(message, _) => (size::of_message(message) / size::BYTES_A_TOKEN, 0),
        };
        let is_cacheable = self.kit.model.info().has_prompt_cache && tokens >= LEAST_CACHED_TOKENS;
        let map =
            self.assignment.kind().map().filter(|_| is_cacheable && self.assignment.turns == 0);
        let head_starts = &self.shared.head_starts;
        let mut admission = pin!(async {
            let lead = match map {
                Some(map) => head_starts.wait(map).await,
                None => Lead::default(),
            };
            // Anthropic's limit leaves out cache reads. Where they count, the next report shows it.
            seat.admit(tokens.saturating_sub(cached)).await.map(|pass| (pass, lead))
        });
        let admitted = match poll_immediate(&mut admission).await {
            Some(admitted) => admitted,
            None => {
                // The wait may take hours, and a kill in it must lose no result of a call.
                self.commit_unrecorded().await?;
                admission.await
            }
        };
        admitted.map_err(|give_up| self.outage(give_up))
    }

    pub(crate) fn record_switches(&mut self, seat: &mut Seat<'_>) {
        for switch in seat.take_switches() {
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

    fn claim(&self, purpose: Purpose<'_>) -> Claim {
        let info = self.kit.model.info();
        let (input, output) = match purpose {
            Purpose::Turn => {
                let last_words = self.prompt.last_words.as_ref().map_or(0, size::of_message);
                (
                    self.conversation.gauge.bound() + last_words,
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
            let usual = LEAST_OUTPUT + self.kit.thinking.map_or(0, Thinking::tokens);
            claim.least_output = Some(usual.max(self.output_limit.needed).min(output));
        }
        claim
    }

    pub(crate) async fn attempt(
        &mut self,
        purpose: Purpose<'_>,
        admitted: &Admitted<'_>,
    ) -> Result<Reply, ModelError> {
        let (kit, conversation, mut no_memo) = (&self.kit, &mut self.conversation, Memo::default());
        let (mut request, lengthened);
        match purpose {
            Purpose::Turn => {
                let (messages, memo) = match &self.prompt.last_words {
                    Some(last) => {
                        lengthened =
                            [&conversation.messages[..], std::slice::from_ref(last)].concat();
                        (&lengthened, &mut no_memo)
                    }
                    None => (&conversation.messages, &mut conversation.memo),
                };
                request = Request::new(&self.prompt.system, kit.tools.specs(), messages, memo);
                request.thinking = kit.thinking;
                request.last_is_temporary = self.prompt.last_words.is_some();
            }
            Purpose::Summary(message, _) => {
                let messages = std::slice::from_ref(message);
                request = Request::new(prompts::SUMMARISER, &[], messages, &mut no_memo);
                request.thinking = kit.thinking.min(Some(Thinking::Low));
            }
        }
        let (link, is_turn) = (&self.link, matches!(purpose, Purpose::Turn));
        if !is_turn || admitted.grant.reserved.is_some() || self.output_limit.accepted.is_some() {
            request.max_output = Some(admitted.output_limit());
        }
        let (context, chunks) = (&self.context, Chunks::default());
        let tell = |event| {
            match &event {
                EventKind::Text { .. } if !is_turn => return,
                EventKind::Text { text } if !kit.hooks.is_empty() => chunks.add(text),
                _ => {}
            }
            link.publish(event);
        };
        let listeners = Listeners { tell: &tell, pass: &admitted.pass, lead: &admitted.lead };
        let attempt = streaming::attempt(request, listeners, self.shared.parts.traffic.stall());
        if kit.hooks.is_empty() {
            return attempt.await;
        }
        let streamed = attempt.inspect(|_| chunks.close());
        let heard = async {
            while let Some(chunk) = chunks.next().await {
                for hooks in kit.hooks.iter() {
                    hooks.after_chunk(context, &chunk).await;
                }
            }
        };
        tokio::join!(streamed, heard).0
    }
}
