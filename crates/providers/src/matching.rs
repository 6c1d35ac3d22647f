//! Finds a model by a part of its name.

use std::cmp::Reverse;

/// The names of one model.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub provider: &'a str,
    pub id: &'a str,
    pub name: &'a str,
}

/// How well a query fits a model. The best fit comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Id,
    PartOfId,
    PartOfName,
    AllWords,
}

impl Candidate<'_> {
    pub fn full_id(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    /// How well `query`, which must be in lower case, fits this model.
    fn fit(&self, query: &str) -> Option<Fit> {
        let (id, name) = (self.id.to_lowercase(), self.name.to_lowercase());
        if id == query {
            return Some(Fit::Id);
        }
        if is_free_variant(&id) && !query.contains("free") {
            return None;
        }
        if id.contains(query) {
            return Some(Fit::PartOfId);
        }
        if name.contains(query) {
            return Some(Fit::PartOfName);
        }
        let known = format!("{} {id} {name}", self.provider.to_lowercase());
        let mut wanted = words(query).peekable();
        // A number must match as a whole, so that the 5 of `sonnet 5` does not match inside a date.
        let found = |word: &str| match word.parse::<u64>() {
            Ok(_) => known.split(|c: char| !c.is_ascii_digit()).any(|number| number == word),
            Err(_) => known.contains(word),
        };
        (wanted.peek().is_some() && wanted.all(found)).then_some(Fit::AllWords)
    }
}

/// OpenRouter's free variants have low limits, and their providers may keep what they are sent.
pub(crate) fn is_free_variant(id: &str) -> bool {
    id.ends_with(":free")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// The models that fit `query`, sorted by how well they fit, then with the parent's provider first,
/// then with the newest first.
pub(crate) fn ranked<'a>(
    candidates: &[Candidate<'a>],
    query: &str,
    parent_provider: Option<&str>,
) -> Vec<Candidate<'a>> {
    if query.is_empty() {
        return Vec::new();
    }
    let query = query.to_lowercase();
    let mut found: Vec<_> = candidates.iter().filter_map(|c| Some((c.fit(&query)?, *c))).collect();
    found.sort_by_cached_key(|(fit, candidate)| {
        (*fit, Some(candidate.provider) != parent_provider, Reverse(version_and_date(candidate.id)))
    });
    found.into_iter().map(|(_, candidate)| candidate).collect()
}

/// The version numbers and the dates in an id. A newer model's result compares as greater.
pub(crate) fn version_and_date(id: &str) -> (Vec<u64>, Vec<u64>) {
    let mut version = Vec::new();
    let mut date = Vec::new();
    let runs = words(id).filter(|word| !is_size(word)).flat_map(|w| w.split(char::is_alphabetic));
    for digits in runs {
        let part = if digits.len() >= 4 || !date.is_empty() { &mut date } else { &mut version };
        if let Ok(number) = digits.parse::<u64>() {
            part.push(number);
        }
    }
    (version, date)
}

/// Whether `word` is a size, such as `120b` parameters or a `32k` context, and so not a version.
fn is_size(word: &str) -> bool {
    let number = word.strip_suffix(['b', 'B', 'k', 'K', 'm', 'M']);
    number.is_some_and(|number| number.ends_with(|c: char| c.is_ascii_digit()))
}

/// Sorts `candidates` so that the names most similar to `query` come first.
pub(crate) fn by_similarity<'a>(candidates: &[Candidate<'a>], query: &str) -> Vec<Candidate<'a>> {
    let query = posse_core::text::head(query, 200).to_lowercase();
    let similarity = |candidate: &Candidate<'_>| {
        let (id, full_id) = (candidate.id.to_lowercase(), candidate.full_id().to_lowercase());
        let names = words(&id).chain([id.as_str(), full_id.as_str()]);
        names.map(|name| strsim::jaro_winkler(&query, name)).fold(0.0, f64::max)
    };
    let mut scored: Vec<_> = candidates.iter().map(|c| (similarity(c), *c)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().map(|(_, candidate)| candidate).collect()
}
