//! The names that a server's tools and prompts have in posse.

use std::collections::HashSet;

use posse_core::text;

/// The longest tool name that every provider accepts.
const MAX_NAME_BYTES: usize = 64;

/// What the names of a server's tools begin with.
pub(crate) fn prefix(server: &str) -> String {
    plain(&format!("mcp__{server}__"))
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// A name for a server's tool or prompt that every provider accepts. A name that is too long, or is `taken`
/// already, gets a hash at its end.
pub(crate) fn unique_name(server: &str, tool: &str, taken: &mut HashSet<String>) -> String {
    let whole = format!("mcp__{server}__{tool}");
    let plain = plain(&whole);
    if plain.len() <= MAX_NAME_BYTES && taken.insert(plain.clone()) {
        return plain;
    }
    // Users' rules contain the name, so the hash must not change with the release of Rust, as the
    // standard hasher may.
    let hash =
        whole.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{}_{hash:08x}", text::head(&plain, MAX_NAME_BYTES - 9))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fit_every_provider_and_stay_apart() {
        let (mut taken, long) = (HashSet::new(), "x".repeat(80));
        let names = ["a.b", "a_b", &format!("{long}a"), &format!("{long}b")]
            .map(|tool| unique_name("my.db", tool, &mut taken));
        assert_eq!(
            (&*names[0], names[2].len(), HashSet::from(names.clone()).len()),
            ("mcp__my_db__a_b", 64, 4)
        );
        assert!(
            ["mcp__my.db", "mcp__my_db__a.b"].iter().all(|rule| text::names_tool(rule, &names[0]))
        );
    }
}
