//! Shows a session's questions, and finds out the user's answers.

use posse_core::stored::{Approval, Choice, Detail, RecordedAnswer, RecordedQuestion};
use posse_protocol::OpenQuestion;

use crate::blocks::{self, WHOLE};
use crate::cells::{ACCENT, BOLD, WARN, span};
use crate::dialog::{Dialog, Typing};
use crate::stream;
use crate::ui::{Ui, UiMessage};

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
    if !proposed_rules.is_empty() {
        let rules = proposed_rules.join(", ");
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
    let dialog = Dialog {
        details: blocks::boxed(WARN, vec![span(summary, BOLD)], body),
        typing: Typing::Row("No, and say why"),
        takes_yes_or_no: true,
        is_unprompted: true,
        ..Dialog::new(format!("{summary}?"), options)
    };
    let selection = ui.ask(dialog).await.unwrap_or_default();
    let Some((_, allowed)) = selection.options.first().and_then(|&index| offers.get(index)) else {
        return RecordedAnswer::Refuse(selection.typed);
    };
    if let Detail::Diff(diff) = detail {
        ui.send(UiMessage::DiffShown(diff.clone()));
    }
    allowed.clone()
}

async fn judge_plan(ui: &Ui, plan: &str) -> RecordedAnswer {
    let options = [
        "Yes, and ask me before edits and commands (default)",
        "Yes; edits are free, and commands run in a sandbox (auto)",
        "No",
    ];
    let body = stream::whole(plan).into_iter().skip(1).collect();
    let dialog = Dialog {
        details: blocks::boxed(ACCENT, vec![span("Plan", BOLD)], body),
        typing: Typing::Row("No, and say what to change"),
        takes_yes_or_no: true,
        is_unprompted: true,
        ..Dialog::new("Carry out this plan?", options)
    };
    let selection = ui.ask(dialog).await.unwrap_or_default();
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
