//! The worktrees and refs that release 0.1.0 left when it was killed.

use super::*;

/// What that release had on disk for the fixture's session: the merge of `merging` had written one
/// of its three files and emptied the next, and `working` had changed a file in its worktree.
const LEFT_ON_DISK: &str = r#"
    merging=merging-a2-KEY working=working-a3-KEY
    git switch -qc posse/$merging; echo merged | tee M N O; git add .; git commit -qm Work; git switch -q main
    git update-ref refs/posse/$merging/base main
    before=$(git commit-tree -m Before -p main main^{tree})
    git update-ref refs/posse/$merging/plan $(git commit-tree -m After -p $before posse/$merging^{tree})
    echo merged >M; touch N

    folder=~/.posse/worktrees/$working
    git worktree add -qb posse/$working $folder; git update-ref refs/posse/$working/base main
    cp .git/worktrees/$working/index $folder.index; touch $folder.ready; echo begun >$folder/W
"#;

#[test]
fn its_map_goes_on_from_the_middle_of_a_merge_and_of_a_task() {
    let rig = Rig::new(|seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "cat N >L"})),
        _ => Response::text("OK"),
    });
    let rig = committed(rig, "echo a >a");
    rig.write(
        "~/.posse/sessions/sessions.db",
        include_bytes!("../../fixtures/format-1-worktrees.db"),
    );
    let exported = rig.run(&["sessions", "export", "fixture"]).stdout;
    assert_eq!(exported, include_str!("../../fixtures/format-1-worktrees.jsonl"));
    rig.sh(&LEFT_ON_DISK.replace("KEY", "isdggr"));

    let ran = rig.run(&["map", "-y", "--resume", "fixture", "-C", ".", "-m", "mock/coder", "-j1"]);
    assert_eq!(statuses(ran.ends(0, &[])), ["completed"; 3]);
    assert_eq!(rig.sh("cat M N O W L"), "merged\nmerged\nmerged\nbegun\nmerged\n");
    assert!(rig.server.requests().iter().all(|seen| !seen.task().contains("merging")));
    assert_nothing_is_left(&rig);
    assert_eq!(rig.sh("ls ~/.posse/worktrees"), "");
}
