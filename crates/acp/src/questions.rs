//! A session's questions, as requests for permission.

use std::cell::Cell;
use std::rc::Rc;

use posse_core::stored::{Approval, Choice, Detail, RecordedAnswer, RecordedQuestion};
use posse_core::text;
use posse_protocol::OpenQuestion;

use crate::acp::{self, PermissionOptionKind as Kind};
use crate::calls;
use crate::view::View;

/// One thing that the user can choose: its words, how the editor draws it, and what it means.
type Offer<T> = (String, Kind, T);

/// The card under which the editor shows `question`.
pub(crate) fn card(view: &View, id: String, question: &RecordedQuestion) -> acp::ToolCall {
    match question {
        RecordedQuestion::Approval(Approval { summary, detail, .. }) => {
            let card = acp::ToolCall::new(id, text::one_line(summary, 300));
            match detail {
                Detail::Nothing => card,
                Detail::Text(line) => {
                    let title = format!("{}: {}", card.title, text::one_line(line, 120));
                    // What the user approves must not be cut.
                    let mut card =
                        card.kind(acp::ToolKind::Execute).content(vec![calls::in_code_block(line)]);
                    card.title = title;
                    card
                }
                Detail::Diff(diff) => {
                    let (content, locations) = calls::diffs(&view.folder, diff);
                    card.kind(acp::ToolKind::Edit).content(content).locations(locations)
                }
            }
        }
        RecordedQuestion::Choices(_) => acp::ToolCall::new(id, "A question"),
        RecordedQuestion::Plan { text, .. } => acp::ToolCall::new(id, "Carry out this plan?")
            .kind(acp::ToolKind::SwitchMode)
            .content(vec![text::printable(text).into()]),
    }
}

/// Asks the user in the editor's `session`, and gives the session the answer. `is_accepted` is set
/// before that, as the question may then close at any moment.
pub(crate) async fn ask(
    view: Rc<View>,
    session: String,
    card: acp::ToolCall,
    open: OpenQuestion,
    is_accepted: Rc<Cell<bool>>,
) {
    let asker = Asker { view: &view, session, card };
    let refused = || RecordedAnswer::Refuse(String::new());
    let answer = match &*open.question {
        RecordedQuestion::Approval(approval) => {
            asker.choose(None, approvals(approval)).await.unwrap_or_else(refused)
        }
        RecordedQuestion::Plan { offers_modes, .. } => {
            asker.choose(None, plan_approvals(*offers_modes)).await.unwrap_or_else(refused)
        }
        RecordedQuestion::Choices(choices) => {
            let mut answers = Vec::new();
            for choice in choices {
                answers.push(
                    asker.choose(Some(&choice.text), answers_to(choice)).await.unwrap_or_default(),
                );
            }
            RecordedAnswer::Chosen(answers)
        }
    };
    is_accepted.set(!matches!(answer, RecordedAnswer::Refuse(_)));
    // Another client may have answered first.
    let _ = view.client.answer(open.id, answer).await;
}

struct Asker<'a> {
    view: &'a View,
    session: String,
    card: acp::ToolCall,
}

impl Asker<'_> {
    /// Gives `None` if the editor cancels the request, or answers with nothing that was offered.
    async fn choose<T>(&self, title: Option<&str>, offers: Vec<Offer<T>>) -> Option<T> {
        let mut fields = calls::fields_of(self.card.clone()).content(self.card.content.clone());
        if let Some(title) = title {
            fields = fields.title(text::printable(title));
        }
        let option = |(position, (words, kind, _)): (usize, &Offer<T>)| {
            acp::PermissionOption::new(position.to_string(), text::printable(words), *kind)
        };
        let request = acp::RequestPermissionRequest::new(
            self.session.clone(),
            acp::ToolCallUpdate::new(self.card.tool_call_id.clone(), fields),
            offers.iter().enumerate().map(option).collect(),
        );
        let editor = &self.view.server.editor;
        let response: acp::RequestPermissionResponse =
            editor.request("session/request_permission", request).await?;
        let acp::RequestPermissionOutcome::Selected(selected) = response.outcome else {
            return None;
        };
        let (_, _, meaning) = offers.into_iter().nth(selected.option_id.0.parse().ok()?)?;
        Some(meaning)
    }
}

fn approvals(approval: &Approval) -> Vec<Offer<RecordedAnswer>> {
    let mut offers = vec![("Allow once".to_owned(), Kind::AllowOnce, RecordedAnswer::AllowOnce)];
    if !approval.proposed_rules.is_empty() {
        let rules = approval.proposed_rules.join(", ");
        offers.push((
            format!("Allow {rules} in this session"),
            Kind::AllowAlways,
            RecordedAnswer::AllowForSession,
        ));
        offers.push((
            format!("Allow {rules} in this project"),
            Kind::AllowAlways,
            RecordedAnswer::AllowForProject,
        ));
    }
    if approval.offers_all_edits {
        offers.push((
            "Allow all edits in this session".to_owned(),
            Kind::AllowAlways,
            RecordedAnswer::AllowAllEdits,
        ));
    }
    offers.push(("Refuse".to_owned(), Kind::RejectOnce, RecordedAnswer::Refuse(String::new())));
    offers
}

fn plan_approvals(offers_modes: bool) -> Vec<Offer<RecordedAnswer>> {
    let mut offers = if offers_modes {
        vec![
            (
                "Yes, and ask before edits and commands".to_owned(),
                Kind::AllowOnce,
                RecordedAnswer::ApproveIntoDefault,
            ),
            (
                "Yes, in the mode auto".to_owned(),
                Kind::AllowAlways,
                RecordedAnswer::ApproveIntoAuto,
            ),
        ]
    } else {
        vec![("Yes".to_owned(), Kind::AllowOnce, RecordedAnswer::Approve)]
    };
    offers.push(("No".to_owned(), Kind::RejectOnce, RecordedAnswer::Refuse(String::new())));
    offers
}

/// An empty answer skips the question.
fn answers_to(choice: &Choice) -> Vec<Offer<String>> {
    let offered =
        choice.options.iter().map(|option| (option.clone(), Kind::AllowOnce, option.clone()));
    offered.chain([("Skip".to_owned(), Kind::RejectOnce, String::new())]).collect()
}
