use posse_core::{tags, text};

/// A list for a prompt, and what did not fit into it.
pub(crate) struct Listing {
    pub text: String,
    pub has_descriptions: bool,
    /// How many entries are not even named.
    pub left_out: usize,
}

/// Lists each name with its description, one a line, in at most `max_bytes`. To fit, descriptions
/// are shortened and then dropped, before any name is dropped.
pub(crate) fn listing(entries: &[(String, &str)], max_bytes: usize) -> Listing {
    let mut lines = Vec::new();
    for width in [300, 160, 80, 40, 20, 0] {
        let line = |(name, description): &(String, &str)| {
            let name = text::one_line(name, 400);
            let is_bare = width == 0 || *description == name;
            let rest = format!(": {}", text::one_line(description, width));
            tags::escape_body(&format!("- {name}{}", if is_bare { "" } else { &rest }))
        };
        let mut size = 0;
        let fits = |line: &String| {
            size += line.len() + 1;
            size <= max_bytes
        };
        lines = entries.iter().map(line).take_while(fits).collect();
        if lines.len() == entries.len() {
            return Listing { text: lines.join("\n"), has_descriptions: width > 0, left_out: 0 };
        }
    }
    let left_out = entries.len() - lines.len();
    let text = format!("{}\n[{left_out} more are not shown.]", lines.join("\n"));
    Listing { text, has_descriptions: false, left_out }
}
