//! Patterns over paths.

use std::path::Path;

use posse_gate::Call;

use crate::Kind::{Allow, Deny};
use crate::{allowing, denying, edit, judge, kind, read};

#[test]
fn an_allow_pattern_covers_what_it_spells() {
    let table: [(&str, &[&str], &[&str]); 10] = [
        ("src/**", &["src/a.rs", "src/x/.y"], &["src2/a", "x/src/a", "SRC/a", "/src/a"]),
        ("./src/", &["src/x/a.rs"], &["a.rs"]),
        ("src", &["src"], &["src/a.rs"]),
        ("*.md", &["a.md", ".b.md"], &["docs/a.md", "a.mdx"]),
        ("**/*.md", &["a.md", "docs/x/a.md"], &["/home/u/a.md"]),
        ("{src,tests}/?.rs", &["src/a.rs", "tests/b.rs"], &["src/ab.rs"]),
        ("my notes/é.txt", &["my notes/é.txt"], &["my"]),
        ("**", &["a", "x/y"], &["/home/u/project2/a", "/etc/a"]),
        ("../lib/**", &["/home/u/lib/a"], &["lib/a"]),
        ("/home/u/project/src/**", &["src/a"], &["home/u/project/src/a"]),
    ];
    for (pattern, covered, others) in table {
        let gate = allowing(&[&format!("edit({pattern})")]);
        let allows = |path: &&str| kind(&judge(&gate, "edit", &edit(path))) == Allow;
        assert_eq!(covered.iter().find(|path| !allows(path)), None, "{pattern}");
        assert_eq!(others.iter().find(|path| allows(path)), None, "{pattern}");
    }
}

#[test]
fn a_deny_pattern_covers_a_folder_with_its_contents() {
    let table: [(&str, &[&str], &[&str]); 5] = [
        ("secrets", &["secrets", "secrets/x/key"], &["secrets2", "x/secrets"]),
        ("secrets/**", &["secrets", "secrets/key"], &["", "a"]),
        (".env", &[".env"], &["app/.env", ".envrc"]),
        ("**/.env", &[".env", "app/.env", "/srv/.env"], &[".envrc"]),
        ("/home/u/.ssh", &["/home/u/.ssh/id"], &[".ssh/id"]),
    ];
    for (pattern, covered, others) in table {
        let gate = denying(&[&format!("read({pattern})"), &format!("edit({pattern})")]);
        for (paths, expected) in [(covered, Deny), (others, Allow)] {
            for path in paths {
                let calls = [judge(&gate, "read", &read(path)), judge(&gate, "edit", &edit(path))];
                assert_eq!(calls.each_ref().map(kind), [expected; 2], "{pattern} on {path}");
            }
        }
    }
}

#[test]
fn a_pattern_starts_in_the_callers_workspace_whatever_that_is_called() {
    let call = Call { tool: "edit", action: &edit("/[a]*/src/x"), workspace: Path::new("/[a]*") };
    assert_eq!(kind(&allowing(&["edit(src/**)"]).judge(&call)), Allow);
    assert_eq!(kind(&denying(&["edit(src/**)"]).judge(&call)), Deny);
}
