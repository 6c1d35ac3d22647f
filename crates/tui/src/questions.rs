//! Shows a session's questions, and finds out the user's answers.

use posse_core::stored::{Approval, Choice, Detail, RecordedAnswer, RecordedQuestion};
use posse_core::{Arguments, BuiltInTool, ToolCall};
use posse_protocol::OpenQuestion;

use crate::blocks::{self, WHOLE};
use crate::cells::{ACCENT, BOLD, Paragraph, WARN, span};
use crate::commands::is_terminal_command;
use crate::dialog::{Dialog, Selection, Typing};
use crate::stream;
use crate::ui::{Ui, UiMessage};

/// Longer rules may not fit into an option on a screen of 80 columns.
const MAX_RULE_BYTES_IN_OPTION: usize = 35;
const APPROVALS_INTO_MODES: &[(&str, RecordedAnswer)] = &[
    ("Yes, and ask me before edits and commands (default)", RecordedAnswer::ApproveIntoDefault),
    ("Yes; edits are free, and commands run in a sandbox (auto)", RecordedAnswer::ApproveIntoAuto),
];
const PLAIN_APPROVAL: &[(&str, RecordedAnswer)] = &[("Yes", RecordedAnswer::Approve)];

/// Dropping the future takes the question off the screen.
pub(crate) async fn show(ui: Ui, open: OpenQuestion) {
    let answer = match &*open.question {
        RecordedQuestion::Approval(approval) => approve(&ui, approval).await,
        RecordedQuestion::Choices(choices) => choose(&ui, choices).await,
        RecordedQuestion::Plan { text, offers_modes } => {
            let offers = if *offers_modes { APPROVALS_INTO_MODES } else { PLAIN_APPROVAL };
            judge_plan(&ui, text, offers).await
        }
    };
    ui.send(UiMessage::Answer(open.id, answer));
}

async fn approve(ui: &Ui, approval: &Approval) -> RecordedAnswer {
    let Approval { summary, detail, proposed_rules, offers_all_edits } = approval;
    let mut offers = vec![("Yes".to_owned(), RecordedAnswer::AllowOnce)];
    let rules = proposed_rules.join(", ");
    if !rules.is_empty() {
        let for_session = format!("Yes, and for this session allow {rules}");
        let for_project = format!("Yes, and in this project always allow {rules}");
        offers.push((for_session, RecordedAnswer::AllowForSession));
        offers.push((for_project, RecordedAnswer::AllowForProject));
    }
    if *offers_all_edits {
        let label = "Yes, and allow all edits in this session".to_owned();
        offers.push((label, RecordedAnswer::AllowAllEdits));
    }
    let body = match detail {
        Detail::Nothing => Vec::new(),
        Detail::Text(text) => blocks::lines(text, WHOLE),
        Detail::Diff(diff) => blocks::diff(diff, WHOLE),
    };
    let options = offers.iter().map(|(label, _)| label.as_str()).chain(["No"]);
    let mut details = blocks::boxed(WARN, vec![span(summary, BOLD)], body);
    // An option is cut at the screen's edge, and nobody should allow what they cannot read.
    if rules.len() > MAX_RULE_BYTES_IN_OPTION {
        details.extend(blocks::note(&format!("The rules on offer: {rules}")));
    }
    let dialog = || Dialog {
        details: details.clone(),
        typing: Typing::Row("No, and say why"),
        takes_yes_or_no: true,
        is_unprompted: true,
        ..Dialog::new(format!("{summary}?"), options.clone())
    };
    let selection = ask_past_commands(ui, dialog).await;
    let Some((_, allowed)) = selection.options.first().and_then(|&index| offers.get(index)) else {
        return RecordedAnswer::Refuse(selection.typed);
    };
    if let Detail::Diff(diff) = detail {
        ui.send(UiMessage::DiffShown(diff.clone()));
    }
    allowed.clone()
}

/// A command such as `/diff` that is typed at a question is run, and is not the reason for a refusal.
async fn ask_past_commands(ui: &Ui, dialog: impl Fn() -> Dialog) -> Selection {
    loop {
        let selection = ui.ask(dialog()).await.unwrap_or_default();
        if !is_terminal_command(&selection.typed) {
            return selection;
        }
        ui.send(UiMessage::CommandAtQuestion(selection.typed));
    }
}

/// The plan that `call` presents, if it presents one.
pub(crate) fn plan_in(call: &ToolCall) -> Option<&str> {
    match &call.arguments {
        Arguments::Parsed(fields) if call.name == BuiltInTool::Ask.name() => {
            fields.get("plan")?.as_str()
        }
        _ => None,
    }
}

pub(crate) fn boxed_plan(plan: &str) -> Vec<Paragraph> {
    let body = stream::whole(plan).into_iter().skip(1).collect();
    blocks::boxed(ACCENT, vec![span("Plan", BOLD)], body)
}

/// `offers` are the ways to approve the plan.
async fn judge_plan(ui: &Ui, plan: &str, offers: &[(&str, RecordedAnswer)]) -> RecordedAnswer {
    let options: Vec<_> = offers.iter().map(|(label, _)| *label).chain(["No"]).collect();
    let dialog = || Dialog {
        details: boxed_plan(plan),
        typing: Typing::Row("No, and say what to change"),
        takes_yes_or_no: true,
        digits_are_text: true,
        is_unprompted: true,
        ..Dialog::new("Carry out this plan?", options.iter().copied())
    };
    let selection = ask_past_commands(ui, dialog).await;
    if let [chosen] = selection.options[..] {
        ui.note(options[chosen]);
        if let Some((_, approval)) = offers.get(chosen) {
            return approval.clone();
        }
    }
    if !selection.typed.is_empty() {
        ui.print(blocks::prompt(&selection.typed, WHOLE));
    }
    RecordedAnswer::Refuse(selection.typed)
}

async fn choose(ui: &Ui, choices: &[Choice]) -> RecordedAnswer {
    let mut answers = Vec::new();
    for Choice { text, options, is_multiple } in choices {
        let title = if *is_multiple { "Choose any" } else { "Choose one" };
        let dialog = Dialog {
            details: blocks::gap(blocks::lines(text, WHOLE)),
            typing: Typing::Row("Something else"),
            is_multiple: *is_multiple,
            is_unprompted: answers.is_empty(),
            is_follow_up: !answers.is_empty(),
            ..Dialog::new(title, options)
        };
        let selection = ui.ask(dialog).await.unwrap_or_default();
        let mut parts: Vec<_> = selection.options.iter().map(|&index| &*options[index]).collect();
        parts.push(&selection.typed);
        parts.retain(|part| !part.is_empty());
        let answer = parts.join("; ");
        ui.note(if answer.is_empty() { Choice::UNANSWERED } else { &answer });
        answers.push(answer);
    }
    RecordedAnswer::Chosen(answers)
}
