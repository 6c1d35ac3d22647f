//! Colours code a line at a time, from the terminal's own palette.

use std::sync::LazyLock;

use ratatui_core::style::{Color, Style};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

use crate::cells::{ACCENT, BAD, DIM, GOOD, JOB, PLAIN, Row, span};

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);
/// The grammars are slow on longer lines, which are data more often than code.
const LONGEST_LINE: usize = 400;

const STYLES: [(&str, Style); 9] = [
    ("comment", DIM),
    ("string", GOOD),
    ("keyword.operator", PLAIN),
    ("keyword", JOB),
    ("storage", JOB),
    ("constant", ACCENT),
    ("entity.name", Style::new().fg(Color::Blue)),
    ("markup.inserted", GOOD),
    ("markup.deleted", BAD),
];

pub(crate) struct Highlighter(Option<(ParseState, ScopeStack)>);

impl Highlighter {
    pub fn new(language: &str) -> Self {
        let token = match language {
            "" => return Self(None),
            "ts" | "tsx" | "typescript" | "jsx" => "js",
            "shell" | "console" => "sh",
            other => other,
        };
        Self(
            SYNTAXES
                .find_syntax_by_token(token)
                .map(|syntax| (ParseState::new(syntax), ScopeStack::new())),
        )
    }

    pub fn line(&mut self, text: &str) -> Row {
        self.coloured(text).unwrap_or_else(|| span(text, PLAIN).into())
    }

    fn coloured(&mut self, text: &str) -> Option<Row> {
        let (parser, scopes) = self.0.as_mut().filter(|_| text.len() <= LONGEST_LINE)?;
        let line = format!("{text}\n");
        let changes = parser.parse_line(&line, &SYNTAXES).ok()?;
        let mut row = Row::default();
        for (part, change) in ScopeRegionIterator::new(&changes, &line) {
            scopes.apply(change).ok()?;
            let mut names = scopes.scopes.iter().rev().map(|scope| scope.build_string());
            let style =
                names.find_map(|name| STYLES.iter().find(|(scope, _)| name.starts_with(scope)));
            row.push_span(span(
                part.trim_end_matches('\n'),
                style.map_or(PLAIN, |(_, style)| *style),
            ));
        }
        Some(row)
    }
}
