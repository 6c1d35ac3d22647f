//! Calls the shell parser within limits. The parser recurses and backtracks without bound and
//! cannot be interrupted, so its cost is estimated before it runs.

use std::panic;

use brush_parser::ast::Program;
use brush_parser::{ParserOptions, Token};

use super::Unreadable;
use super::variables::name_length;

const MAX_BYTES: usize = 64 << 10;
const MAX_TOKENS: usize = 4096;
// These two limits count openings and not depth, because a quoted bracket can fake a closing.
// Each level of `$(` takes over 8 KiB of stack in a debug build.
const MAX_EXPANSIONS: usize = 64;
const MAX_BLOCKS: usize = 32;
/// The fuel that one token costs. One byte costs 1.
const TOKEN_COST: usize = 8;

/// The work that one command line may still cause.
pub(super) struct Fuel(usize);

impl Default for Fuel {
    fn default() -> Self {
        Self(8 * MAX_BYTES)
    }
}

impl Fuel {
    pub fn spend(&mut self, amount: usize) -> Result<(), Unreadable> {
        self.0 = self.0.checked_sub(amount).ok_or(Unreadable)?;
        Ok(())
    }
}

/// Parses `text`. `Ok(None)` means a syntax error, and `Err` means that a limit was exceeded.
pub(super) fn parse(text: &str, fuel: &mut Fuel) -> Result<Option<Program>, Unreadable> {
    fuel.spend(text.len() + TOKEN_COST)?;
    let expansions = || ["$(", "${", "$["].iter().map(|s| text.matches(s).count()).sum::<usize>();
    if text.len() > MAX_BYTES || text.contains('\0') || expansions() > MAX_EXPANSIONS {
        return Err(Unreadable);
    }
    if text.ends_with('\\') {
        return Ok(None);
    }
    // Extended globbing is off as in `bash -c`, where `!(a)` runs `a`.
    let options = ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() };
    // The tokenizer never returns from a text that ends on the line of a `<<''`.
    let text = format!("{text}\n\n#");
    let tokenize = || brush_parser::uncached_tokenize_str(&text, &options.tokenizer_options());
    let Ok(tokens) = panic::catch_unwind(tokenize).map_err(|_| Unreadable)? else {
        return Ok(None);
    };
    fuel.spend(parsing_cost(&tokens)?)?;
    let parsed = panic::catch_unwind(|| brush_parser::parse_tokens(&tokens, &options));
    Ok(parsed.map_err(|_| Unreadable)?.ok())
}

/// Each `case`, and each `(` that is open at once, can double the parser's work.
fn parsing_cost(tokens: &[Token]) -> Result<usize, Unreadable> {
    // `parse` has added two line breaks.
    if tokens.len() > MAX_TOKENS + 2 {
        return Err(Unreadable);
    }
    let mut blocks = 0;
    let mut cases = 0;
    let mut open = 0_usize;
    let mut deepest = 0;
    let mut subscripts = 0;
    for (at, token) in tokens.iter().enumerate() {
        let text = token.to_str();
        match text {
            "(" => open += 1,
            ")" => open = open.saturating_sub(1),
            "case" => cases += 1,
            _ => {}
        }
        deepest = deepest.max(open);
        if matches!(text, "(" | "{" | "!" | "if" | "case" | "for" | "while" | "until" | "coproc") {
            blocks += 1;
        }
        subscripts += subscript_cost(text)?;
        let redirects = tokens.get(at + 1).is_some_and(|t| t.to_str().starts_with(['<', '>']));
        // The parser panics on a descriptor that is too large.
        if redirects && text.len() > 9 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Unreadable);
        }
    }
    if blocks > MAX_BLOCKS || cases + deepest > 12 {
        return Err(Unreadable);
    }
    Ok((tokens.len() * TOKEN_COST + subscripts).saturating_mul(1 << (cases + deepest)))
}

/// A word that starts as `name[` is tried as an assignment, many times over for each bracket in it.
fn subscript_cost(word: &str) -> Result<usize, Unreadable> {
    let name = name_length(word);
    if name == 0 || !word[name..].starts_with('[') {
        return Ok(0);
    }
    match word.matches(['[', '(', '{']).count() {
        0..=2 => Ok(word.len() * TOKEN_COST),
        _ => Err(Unreadable),
    }
}
