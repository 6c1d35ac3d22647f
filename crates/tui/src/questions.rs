//! Shows a session's questions, and finds out the user's answers.

use posse_core::stored::{Approval, Choice, Detail, RecordedAnswer, RecordedQuestion};
use posse_protocol::OpenQuestion;

use crate::blocks::{self, WHOLE};
use crate::cells::{ACCENT, BOLD, WARN, span};
use crate::commands::COMMANDS;
use crate::dialog::{Dialog, Selection, Typing};
use crate::stream;
use crate::ui::{Ui, UiMessage};

/// Longer rules may not fit into an option on a screen of 80 columns.
const MAX_RULE_BYTES_IN_OPTION: usize = 35;

/// Dropping the future takes the question off the screen.
pub(crate) async fn show(ui: Ui, open: OpenQuestion) {
    let answer = match &*open.question {
        RecordedQuestion::Approval(approval) => approve(&ui, approval).await,
        RecordedQuestion::Choices(choices) => choose(&ui, choices).await,
        RecordedQuestion::Plan(plan) => judge_plan(&ui, plan).await,
    };
    ui.send(UiMessage::Answer(open.id, answer));
}

async fn approve(ui: &Ui, approval: &Approval) -> RecordedAnswer {
    let Approval { summary, detail, proposed_rules } = approval;
    let mut offers = vec![("Yes".to_owned(), RecordedAnswer::AllowOnce)];
    let rules = proposed_rules.join(", ");
    if !rules.is_empty() {
        let for_session = format!("Yes, and for this session allow {rules}");
        let for_project = format!("Yes, and in this project always allow {rules}");
        offers.push((for_session, RecordedAnswer::AllowForSession));
        offers.push((for_project, RecordedAnswer::AllowForProject));
    }
    if matches!(detail, Detail::Diff(_)) {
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
        let first_word = selection.typed.split_whitespace().next();
        if !COMMANDS.iter().any(|(name, _)| Some(*name) == first_word) {
            return selection;
        }
        ui.send(UiMessage::CommandAtQuestion(selection.typed));
    }
}

async fn judge_plan(ui: &Ui, plan: &str) -> RecordedAnswer {
    let options = [
        "Yes, and ask me before edits and commands (default)",
        "Yes; edits are free, and commands run in a sandbox (auto)",
        "No",
    ];
    let body: Vec<_> = stream::whole(plan).into_iter().skip(1).collect();
    let dialog = || Dialog {
        details: blocks::boxed(ACCENT, vec![span("Plan", BOLD)], body.clone()),
        typing: Typing::Row("No, and say what to change"),
        takes_yes_or_no: true,
        is_unprompted: true,
        ..Dialog::new("Carry out this plan?", options)
    };
    let selection = ask_past_commands(ui, dialog).await;
    if let [chosen] = selection.options[..] {
        ui.note(options[chosen]);
    }
    match selection.options[..] {
        [0] => RecordedAnswer::ApproveIntoDefault,
        [1] => RecordedAnswer::ApproveIntoAuto,
        _ if selection.typed.is_empty() => RecordedAnswer::Refuse(String::new()),
        _ => {
            ui.print(blocks::prompt(&selection.typed, WHOLE));
            RecordedAnswer::Refuse(selection.typed)
        }
    }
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
