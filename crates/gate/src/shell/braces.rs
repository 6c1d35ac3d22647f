//! Brace expansion, by which `{rm,x}` is `rm x`.

use super::Unreadable;
use super::atom::Atom;
use super::syntax::Fuel;

const MAX_WORDS: usize = 256;

/// Expands the lists in braces in `word`, and returns the resulting words in order.
pub(super) fn expand<'a>(
    word: Vec<Atom<'a>>,
    fuel: &mut Fuel,
) -> Result<Vec<Vec<Atom<'a>>>, Unreadable> {
    let mut words = Vec::new();
    let mut pending = vec![word];
    while let Some(word) = pending.pop() {
        let Some(marks) = first_list(&word, fuel)? else {
            if !word.is_empty() {
                words.push(word);
            }
            continue;
        };
        let before = &word[..marks[0]];
        let after = &word[marks[marks.len() - 1] + 1..];
        for item in marks.windows(2).rev() {
            let next = [before, &word[item[0] + 1..item[1]], after].concat();
            fuel.spend(next.iter().map(bytes).sum::<usize>() + 1)?;
            pending.push(next);
        }
        if words.len() + pending.len() > MAX_WORDS {
            return Err(Unreadable);
        }
    }
    Ok(words)
}

fn bytes(atom: &Atom) -> usize {
    match atom {
        Atom::Expansion { source, .. } => source.len(),
        _ => 1,
    }
}

/// The positions of the first list's `{`, commas and `}`.
fn first_list(word: &[Atom], fuel: &mut Fuel) -> Result<Option<Vec<usize>>, Unreadable> {
    for open in (0..word.len()).filter(|&at| word[at] == Atom::Bare('{')) {
        fuel.spend(word.len() - open)?;
        let mut marks = vec![open];
        let mut depth = 0;
        for (at, atom) in word.iter().enumerate().skip(open + 1) {
            match atom {
                Atom::Bare('{') => depth += 1,
                Atom::Bare('}') if depth > 0 => depth -= 1,
                Atom::Bare(',') if depth == 0 => marks.push(at),
                Atom::Bare('}') if marks.len() > 1 => {
                    marks.push(at);
                    return Ok(Some(marks));
                }
                Atom::Bare('}') => {
                    // bash may look past this brace for a comma, and `{r..r}m` spells a name.
                    let lists = has_stray_comma(&word[at + 1..]);
                    if lists || is_letter_range(&word[open + 1..at]) {
                        return Err(Unreadable);
                    }
                    break;
                }
                _ => {}
            }
        }
    }
    Ok(None)
}

fn is_letter_range(inside: &[Atom]) -> bool {
    matches!(inside, [Atom::Bare(first), Atom::Bare('.'), Atom::Bare('.'), ..] if !first.is_ascii_digit())
}

/// Whether a comma outside any braces comes before a `}`.
fn has_stray_comma(rest: &[Atom]) -> bool {
    let mut depth = 0_usize;
    let comma = rest.iter().position(|atom| {
        match atom {
            Atom::Bare('{') => depth += 1,
            Atom::Bare('}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && *atom == Atom::Bare(',')
    });
    comma.is_some_and(|at| rest[at..].contains(&Atom::Bare('}')))
}
