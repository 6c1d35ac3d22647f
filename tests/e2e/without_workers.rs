//! A build without the feature `workers`.

use posse_testkit::Response;

use crate::rig::Rig;

#[test]
fn each_flag_says_how_to_get_workers() {
    let rig = Rig::new(|_| Response::text("Done."));
    let commands: [&[&str]; 3] =
        [&["map", "--workers", "q", "{item}", "a"], &["worker", "--queue", "q"], &["workers", "q"]];
    for arguments in commands {
        rig.run(arguments).ends(2, &["--features workers"]);
    }
    assert!(rig.server.requests().is_empty());
}
