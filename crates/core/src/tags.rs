//! The tags in which posse itself speaks to a model.

use std::fmt::Write;

use crate::{AgentResult, Batch, JobEnd, JobEnding, JobKind, JobLabel, text};

const OWN_TAGS: [&str; 4] = ["agent_result", "attached_file", "monitor", "posse_notice"];
const ATTACHMENT_START: &str = "\n\n<attached_file path=\"";

/// Makes `text` unable to open or close one of posse's own tags, and leaves the rest as it is.
pub fn escape_body(text: &str) -> String {
    let mut parts = text.split('<');
    let mut escaped = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        escaped.push_str(if names_own_tag(part) { "&lt;" } else { "<" });
        escaped.push_str(part);
    }
    escaped
}

/// A model may read `< / Tag` as a tag too, so white space hides nothing.
fn names_own_tag(after_bracket: &str) -> bool {
    let rest = after_bracket.trim_start_matches(|c: char| c == '/' || c.is_whitespace());
    let end = rest.find(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '-'));
    let name = &rest[..end.unwrap_or(rest.len())];
    OWN_TAGS.iter().any(|tag| tag.eq_ignore_ascii_case(name))
}

fn escape_attribute(value: &str) -> String {
    let value = value.replace('&', "&amp;").replace('"', "&quot;");
    value.replace('<', "&lt;").replace('>', "&gt;").replace('\n', "&#10;")
}

/// A remark of the runtime's own, such as the warning to wrap up.
pub fn notice(text: &str) -> String {
    format!("<posse_notice>{}</posse_notice>", escape_body(text))
}

/// What is added to a prompt for a file that it names.
#[doc(hidden)]
pub fn attached_file(path: &str, content: &str) -> String {
    let path = escape_attribute(path);
    format!("{ATTACHMENT_START}{path}\">\n{}\n</attached_file>", escape_body(content.trim_end()))
}

/// A prompt as the user wrote it, without the files that were added to it.
#[doc(hidden)]
pub fn without_attachments(prompt: &str) -> &str {
    prompt.split_once(ATTACHMENT_START).map_or(prompt, |(written, _)| written)
}

/// What the user wrote of a message, which is all that is outside posse's own tags.
#[doc(hidden)]
pub fn without_own_tags(message: &str) -> String {
    let mut written = message.to_owned();
    for tag in OWN_TAGS {
        let end_tag = format!("</{tag}>");
        while let Some(start) = written.find(&format!("<{tag}"))
            && let Some(length) = written[start..].find(&end_tag)
        {
            written.replace_range(start..start + length + end_tag.len(), "");
        }
    }
    written.trim().to_owned()
}

/// Whether a task's text ends with a notice of posse's, as a schedule's does. Such a task is not
/// the user's.
#[doc(hidden)]
pub fn is_signed(text: &str) -> bool {
    text.ends_with("</posse_notice>")
}

/// A child's result, with at most `max_body` bytes of its answer.
pub fn agent_result(result: &AgentResult, max_body: usize) -> String {
    let AgentResult { agent, status, turns, tokens, .. } = result;
    let shown = text::head(&result.body, max_body);
    let mut body = String::new();
    if let Some(error) = &result.error {
        let _ = writeln!(body, "[No answer: {}]", text::head(error, 2000));
        if result.full_length > 0 {
            body.push_str("Its last words:\n");
        }
    } else if result.body.trim().is_empty() {
        body.push_str("[The answer was empty.]\n");
    }
    if !shown.is_empty() {
        let _ = writeln!(body, "{}", shown.trim_end());
    }
    let missing = result.full_length - shown.len();
    if missing > 0 {
        let offset = shown.len();
        let _ = writeln!(body, "[{missing} more bytes: ask for the result with offset {offset}.]");
    }
    if let Some(changes) = &result.changes {
        let _ = writeln!(body, "[{changes}]");
    }
    format!(
        "<agent_result id=\"{}\" name=\"{}\" type=\"{}\" status=\"{status}\" turns=\"{turns}\" \
         tokens=\"{tokens}\">\n{}</agent_result>",
        agent.id,
        escape_attribute(&agent.name),
        escape_attribute(&agent.agent_type),
        escape_body(&body),
    )
}

/// A batch of a monitor's lines.
#[doc(hidden)]
pub fn monitor_output(job: &JobLabel, batch: &Batch) -> String {
    monitor(job, "event=\"output\"", &batch.to_string())
}

/// The end of a job.
#[doc(hidden)]
pub fn job_ended(job: &JobLabel, ending: &JobEnding) -> String {
    let JobEnding { event, code, error, unmatched } = ending;
    let mut body = match (error, event) {
        (Some(error), _) => format!("It ended: {}.", text::head(error, 2000)),
        (_, JobEnd::Exit) => "The command ended.".into(),
        (_, JobEnd::Deadline) => "The command was ended at its deadline.".into(),
        (_, JobEnd::Expired) => "It has expired. Make it again if it is still needed.".into(),
        _ => "It was stopped.".into(),
    };
    if job.kind == JobKind::Schedule {
        return notice(&format!("The schedule {} ({}): {body}", job.id, job.name));
    }
    if *unmatched > 0 {
        let _ = write!(body, "\n[Lines that did not match: {unmatched}.]");
    }
    let code = code.map(|code| format!(" code=\"{code}\"")).unwrap_or_default();
    monitor(job, &format!("event=\"{event}\"{code}"), &(body + "\n"))
}

fn monitor(job: &JobLabel, attributes: &str, body: &str) -> String {
    let id = job.id;
    let name = escape_attribute(&job.name);
    let body = escape_body(body);
    format!("<monitor id=\"{id}\" name=\"{name}\" {attributes}>\n{body}</monitor>")
}

/// A schedule's prompt, when `missed` earlier times have merged into this one.
#[doc(hidden)]
pub fn due(job: &JobLabel, prompt: &str, missed: u64) -> String {
    let mut remark = format!("This task comes from the schedule {} ({}).", job.id, job.name);
    if missed > 0 {
        let _ = write!(remark, " Earlier fires that were missed: {missed}.");
    }
    format!("{}\n\n{}", escape_body(prompt), notice(&remark))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{AgentId, AgentLabel, AgentSpec, Outcome, Status};

    fn result(name: &str, answer: &str) -> AgentResult {
        let label = AgentLabel::new(AgentId::new(1), &AgentSpec::new(name));
        AgentResult::new(label, &Outcome::new(Status::Completed, answer))
    }

    #[test]
    fn only_our_own_tags_are_escaped() {
        assert_eq!(
            escape_body("a<b </Agent_Result>< / monitor x><monitors><div>&<monitor"),
            "a<b &lt;/Agent_Result>&lt; / monitor x><monitors><div>&&lt;monitor"
        );
    }

    #[test]
    fn a_cut_says_what_is_missing_and_where_to_go_on() {
        assert_eq!(
            agent_result(&result("a\"<b>", "añbc"), 2),
            "<agent_result id=\"a1\" name=\"a&quot;&lt;b&gt;\" type=\"general-purpose\" \
             status=\"completed\" turns=\"0\" tokens=\"0\">\n\
             a\n[4 more bytes: ask for the result with offset 1.]\n</agent_result>"
        );
    }

    #[test]
    fn an_empty_answer_is_said_to_be_empty() {
        assert!(agent_result(&result("a", ""), 99).contains(">\n[The answer was empty.]\n</"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_name_answer_or_cut_forges_a_tag(
            text in "(<|/|>|\"| |é|agent_result|AGENT_RESULT|</agent_result>){0,12}",
            max_body in 0..80_usize,
        ) {
            let tag = agent_result(&result(&text, &text), max_body).to_lowercase();
            for ending in [">", " ", "\n", "/"] {
                let opening = tag.matches(&format!("<agent_result{ending}")).count();
                let closing = tag.matches(&format!("</agent_result{ending}")).count();
                prop_assert_eq!((opening, closing), (usize::from(ending == " "), usize::from(ending == ">")));
            }
        }
    }
}
