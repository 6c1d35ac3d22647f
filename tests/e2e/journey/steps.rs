//! The steps of the journey, which the test and the benchmark share. [`Journey::run`] has the story.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse_testkit::MockServer;
use serde_json::Value;

use super::provider::{Counts, Outage, Provider, REVIEWED, TASK, Work};
use crate::pty::Tty;
use crate::rig::{Ran, Rig, assert_has, eventually, finish};

const CHECK: &str = r#"python3 -S -c 'import sys; compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")' {item}"#;
/// Prints the files that can be items. Each passes the check, and has two ends that are far apart.
const LIST_CANDIDATES: &str = r#"
import pathlib, re, sys
top = pathlib.Path(sys.argv[1])
for path in sorted(top.rglob("*.py")):
    name = str(path.relative_to(top))
    if path.is_symlink() or not re.fullmatch(r"\w[\w/.-]*", name):
        continue
    try:
        text = path.read_bytes().decode()
        compile(text, name, "exec")
    except (OSError, SyntaxError, ValueError):
        continue
    if text.count("\n") >= 10 and text.endswith("\n") and not re.search("\r|^={7}$", text, re.M):
        print(name)
"#;
const TRIAL_ITEMS: usize = 5;
/// The first budget runs out about seven eighths of the way, so posse has to enforce it.
const FIRST_BUDGET_PER_ITEM: f64 = 0.056;
const RAISED_BUDGET_PER_ITEM: f64 = 0.08;
/// An item of the trial. The user edits its file after it has landed, and at last reverts it.
const REVERTED: usize = 1;
/// A wait fails after this long without a request that the provider served.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Size {
    /// At least 40, so that each step has items of its own.
    pub items: usize,
    pub width: usize,
    /// The shortest time for which the provider fails.
    pub outage: Duration,
}

impl Size {
    fn outage_at(self) -> usize {
        self.items / 5
    }

    fn kill_at(self) -> usize {
        self.items * 2 / 5
    }

    fn attach_at(self) -> usize {
        self.items * 3 / 5
    }

    fn first_budget(self) -> f64 {
        (self.items as f64 * FIRST_BUDGET_PER_ITEM * 100.0).round() / 100.0
    }

    fn raised_budget(self) -> f64 {
        (self.items as f64 * RAISED_BUDGET_PER_ITEM * 100.0).round() / 100.0
    }
}

#[derive(Clone, Copy)]
enum Place {
    Top,
    /// The agents write there too, so an edit here can conflict.
    End,
}

pub struct Journey {
    pub rig: Rig,
    size: Size,
    provider: Arc<Mutex<Provider>>,
    items: Vec<String>,
    /// What each item's file must hold in the end, apart from its agent's line.
    expected: Vec<String>,
    /// The items whose files the user has edited.
    edited: BTreeSet<usize>,
    user_edits: usize,
}

impl Journey {
    /// Makes a repository of a copy of the Python project in `source`.
    pub fn prepare(source: &Path, size: Size) -> Self {
        let provider = Arc::new(Mutex::new(Provider::new(&[], Outage::Over, 0, 0)));
        let scripted = provider.clone();
        let server = MockServer::builder().forgetful();
        let rig = Rig::with(server.start(move |seen| scripted.lock().unwrap().respond(seen)));
        rig.set_models(Provider::models());
        let mut copy = rig.program("cp");
        finish(copy.arg("-R").arg(source.join(".")).arg(".").spawn().unwrap()).ends(0, &[]);
        rig.sh("rm -rf .git; git init -q; echo Plans >PLANS; git add --force .
                git -c gc.auto=0 commit -qm First; git tag first");

        let mut list = rig.program("python3");
        let listed = finish(list.args(["-I", "-c", LIST_CANDIDATES, "."]).spawn().unwrap());
        let candidates: Vec<_> = listed.ends(0, &[]).stdout.lines().collect();
        assert!(candidates.len() >= size.items, "only {} files can be items", candidates.len());
        let spread = |index| candidates[index * candidates.len() / size.items];
        let items: Vec<_> = (0..size.items).map(spread).map(str::to_owned).collect();
        let expected = items.iter().map(|item| rig.read(item)).collect();
        let outage = Outage::AheadAt(size.outage_at());
        *provider.lock().unwrap() = Provider::new(&items, outage, size.attach_at(), size.width / 2);
        Self { rig, size, provider, items, expected, edited: BTreeSet::new(), user_edits: 0 }
    }

    /// Panics at the first promise that posse breaks. `tell` gets each step and the figures.
    pub fn run(&mut self, tell: impl Fn(&str)) {
        tell("Trying a few items");
        self.leave_work_uncommitted();
        let go_on = self.try_a_few();

        tell("Detaching the rest");
        self.detach(&go_on);
        self.wait_until("the outage begins", |provider| {
            matches!(provider.outage, Outage::Since(_))
        });
        tell("The provider fails");
        self.sit_out_the_outage();

        tell("The provider is back");
        let kill_at = self.size.kill_at();
        self.wait_until("the work goes on", |provider| provider.counts.answered.contains(&kill_at));
        tell("Killing posse, and resuming");
        let resume = self.kill();
        self.detach(&resume);

        self.edit_files_of_items_at_work();
        tell("Attaching");
        self.watch_until_the_budget_is_spent(&tell);

        tell("Raising the budget, and finishing");
        self.detach(&format!("{resume} --budget {}", self.size.raised_budget()));
        let ended = self.wait_for_the_end();
        self.assert_each_item_is_reported(&ended);
        self.assert_files(None);

        tell("Reading the report, and reverting an item");
        self.read_the_report();
        let reverted = self.rig.run(&["revert", "last", &self.items[REVERTED]]);
        assert_has(&reverted.ends(0, &[]).stdout, &["1 file +0 -1"]);
        self.assert_files(Some(REVERTED));

        self.assert_nothing_is_left();
        self.check_the_bill(&tell);
        self.tell_counts(&tell);
    }

    fn leave_work_uncommitted(&mut self) {
        self.rig.sh("echo staged >>PLANS; git add PLANS; echo unstaged >>PLANS; echo new >IDEAS");
        self.edit(0, Place::Top);
    }

    /// Returns the command that posse gives for going on.
    fn try_a_few(&self) -> String {
        let Size { items, width, .. } = self.size;
        let budget = self.size.first_budget();
        let flags = format!(
            "map --mode auto --isolate -j {width} --budget {budget} --limit {TRIAL_ITEMS} --check"
        );
        let arguments: Vec<_> = flags.split(' ').chain([CHECK, TASK]).collect();
        let ran = self.rig.pipe(self.items.join("\n").as_bytes(), &arguments);
        ran.ends(0, &[&format!("the other {} will likely cost", items - TRIAL_ITEMS)]);
        let passed = ran.stdout.lines().filter(|line| line.starts_with("completed\t"));
        assert_eq!(passed.count(), TRIAL_ITEMS, "{ran:#?}");
        ran.stderr.rsplit_once("to resume: ").unwrap().1.trim().to_owned()
    }

    /// Runs a command line that posse has printed, in the background.
    fn detach(&self, line: &str) {
        let arguments: Vec<_> = line.split(' ').skip(1).chain(["--detach"]).collect();
        self.rig.run(&arguments).ends(0, &[]);
    }

    fn sit_out_the_outage(&mut self) {
        let Outage::Since(began) = self.provider().outage else { panic!("there is no outage") };
        self.wait_for_state("waiting");
        self.edit(REVERTED, Place::Top);
        self.edit(self.size.items - 1, Place::End);
        thread::sleep(self.size.outage.saturating_sub(began.elapsed()));
        self.wait_for_state("waiting");
        self.provider().outage = Outage::Over;
    }

    /// Returns the command that `posse ps` gives for going on.
    fn kill(&self) -> String {
        let mut processes = self.rig.processes();
        processes.retain(|(_, line)| line.contains("--detach"));
        assert!(!processes.is_empty(), "posse has ended by itself");
        for (id, _) in processes {
            // A child that has not yet started its own program looks the same, and may be gone.
            let _ = kill(Pid::from_raw(id.parse().unwrap()), Signal::SIGKILL);
        }
        eventually("the kill leaves no process", || self.rig.processes().is_empty());
        self.wait_for_state("interrupted");
        self.ps()[0]["resume"].as_str().unwrap().to_owned()
    }

    /// The provider holds the answers of these two items, so the user's edits come first.
    fn edit_files_of_items_at_work(&mut self) {
        let first = self.size.attach_at();
        self.wait_until("two answers are held", |provider| {
            provider.counts.answered.is_superset(&[first, first + 1].into())
        });
        self.edit(first, Place::End);
        self.edit(first + 1, Place::Top);
    }

    fn watch_until_the_budget_is_spent(&mut self, tell: impl Fn(&str)) {
        let first = self.size.attach_at();
        let terminal = Tty::start(&self.rig.command(&["attach"]), 160, 50);
        terminal.sees("Attached to").sees(&format!("/{} passed", self.size.items));
        self.provider().held_answers.open();
        self.wait_for_the_end().ends(3, &["budget"]);
        terminal.sees("The session has ended");

        let counts = self.provider().counts.clone();
        assert!(counts.conflicted.contains(&first), "an edit of the same lines is a conflict");
        assert!(!counts.conflicted.contains(&(first + 1)), "an edit of other lines is merged");
        let budget = self.size.first_budget();
        let bill = counts.bill_usd;
        let figures = format!("The budget has stopped the run at ${bill:.2} of ${budget:.2}");
        assert!(bill <= budget, "{figures}");
        tell(&figures);
    }

    fn wait_for_the_end(&mut self) -> Ran {
        let child = self.rig.command(&["wait", "last"]).spawn().unwrap();
        let waiting = thread::spawn(move || finish(child));
        self.wait_until("the run ends", |_| waiting.is_finished());
        waiting.join().unwrap()
    }

    fn assert_each_item_is_reported(&self, ended: &Ran) {
        let failed = self.broken_items().len();
        ended.ends(1, &[&format!("{} passed and {failed} failed", self.size.items - failed)]);
        let lines: Vec<_> = ended.stdout.lines().collect();
        assert_eq!(lines.len(), self.size.items, "{ended:#?}");
        for (index, (line, item)) in lines.iter().zip(&self.items).enumerate() {
            if Work::of(index) == Work::Broken {
                assert_has(line, &[&format!("check_failed\t{item}\t"), "SyntaxError"]);
                let branch = line.rsplit_once("on the branch ").unwrap().1;
                let branch = branch.split([']', ',', ' ']).next().unwrap();
                assert_has(&self.rig.sh(&format!("git show '{branch}:{item}'")), &[REVIEWED]);
            } else {
                assert_has(line, &[&format!("completed\t{item}\t")]);
            }
        }
    }

    /// Each item that passed is in its file once, and all else is as the user left it.
    fn assert_files(&self, reverted: Option<usize>) {
        let mut statuses = BTreeMap::from([("PLANS", "MM"), ("IDEAS", "??")]);
        let agents_line = format!("{REVIEWED}\n");
        for (index, item) in self.items.iter().enumerate() {
            let has_landed = Work::of(index) != Work::Broken && reverted != Some(index);
            let content = self.rig.read(item);
            let landings = content.matches(&agents_line).count();
            assert_eq!(landings, usize::from(has_landed), "{item}:\n{content}");
            assert_eq!(content.replace(&agents_line, ""), self.expected[index], "{item}");
            if has_landed || self.edited.contains(&index) {
                statuses.insert(item, " M");
            }
        }
        let status = self.rig.sh("git status --porcelain -z");
        let entries = status.split_terminator('\0').map(|entry| (&entry[3..], &entry[..2]));
        assert_eq!(entries.collect::<BTreeMap<_, _>>(), statuses);
        assert_eq!(self.rig.sh("git show :PLANS"), "Plans\nstaged\n");
        assert_eq!(self.rig.sh("cat PLANS IDEAS"), "Plans\nstaged\nunstaged\nnew\n");
        assert_eq!(self.rig.sh("git rev-parse HEAD"), self.rig.sh("git rev-parse first"));
    }

    fn read_the_report(&self) {
        let broken = self.broken_items();
        let passed = self.size.items - broken.len();
        let headline = format!("{passed} of {} items passed", self.size.items);
        let changes = format!("{passed} files +{passed} -0");
        let summary = self.rig.run(&["report", "--markdown"]);
        assert_has(&summary.ends(0, &[]).stdout, &[&headline, &changes, broken[0], "SyntaxError"]);

        let written = self.rig.run(&["report", "--no-open"]);
        let page = fs::read_to_string(written.ends(0, &[]).stdout.trim_end()).unwrap();
        for part in self.items.iter().chain([&headline]) {
            assert!(page.contains(part), "the page has no `{part}`");
        }

        let patch = self.rig.run(&["sessions", "show", "last", "--diff"]);
        let added = patch.ends(0, &[]).stdout.lines().filter(|line| line.starts_with("+# "));
        assert_eq!(added.collect::<Vec<_>>(), vec![format!("+{REVIEWED}"); passed]);
    }

    fn assert_nothing_is_left(&self) {
        eventually("no process is left", || self.rig.processes().is_empty());
        assert_eq!(self.ps(), [] as [Value; 0]);
        assert_eq!(self.rig.sh("git worktree list").lines().count(), 1);
        assert_eq!(self.rig.server.refusals(), [] as [String; 0]);
    }

    /// The bill is within the budget, and within the range that posse reports.
    fn check_the_bill(&self, tell: impl Fn(&str)) {
        const ROUNDING: f64 = 1e-6;
        let listed = self.rig.run(&["sessions", "--json"]);
        let sessions: Value = serde_json::from_str(&listed.ends(0, &[]).stdout).unwrap();
        let total = sessions[0]["cost_usd"].as_f64().unwrap();
        let unconfirmed = sessions[0]["unconfirmed_usd"].as_f64().unwrap();
        let confirmed = total - unconfirmed;
        let bill = self.provider().counts.bill_usd;
        let budget = self.size.raised_budget();
        let figures = format!(
            "The bill is ${bill:.2} of ${budget:.2}, and posse says ${confirmed:.2} + \
             ${unconfirmed:.2} unconfirmed"
        );
        assert!(bill <= budget, "{figures}");
        assert!((confirmed - ROUNDING..=total + ROUNDING).contains(&bill), "{figures}");
        tell(&figures);
    }

    fn tell_counts(&self, tell: impl Fn(&str)) {
        let Counts { served, rate_limited, failed_in_outage, conflicted, .. } =
            self.provider().counts.clone();
        let failed = self.broken_items().len();
        let passed = self.size.items - failed;
        tell(&format!("{passed} items landed once, and {failed} failed their check"));
        tell(&format!(
            "All {} edits of the user are kept, and {} items resolved a conflict with one",
            self.user_edits,
            conflicted.len()
        ));
        tell(&format!(
            "{served} requests were served, {rate_limited} were over the rate limit, and \
             {failed_in_outage} failed in the outage"
        ));
    }

    /// The user adds a line to the file of an item.
    fn edit(&mut self, index: usize, place: Place) {
        self.user_edits += 1;
        self.edited.insert(index);
        let line = format!("# The user's edit number {}.\n", self.user_edits);
        let item = &self.items[index];
        match place {
            Place::Top => {
                self.expected[index].insert_str(0, &line);
                self.rig.write(item, line + &self.rig.read(item));
            }
            Place::End => {
                self.expected[index].push_str(&line);
                let mut file = File::options().append(true).open(self.rig.path(item)).unwrap();
                file.write_all(line.as_bytes()).unwrap();
            }
        }
    }

    /// Meanwhile the user edits every tenth item's file, just when that item is about to land.
    #[track_caller]
    fn wait_until(&mut self, what: &str, holds: impl Fn(&Provider) -> bool) {
        let mut served = 0;
        let mut deadline = Instant::now() + PATIENCE;
        while !holds(&self.provider()) {
            let counts = self.provider().counts.clone();
            for &index in counts.answered.iter().filter(|index| *index % 10 == 9) {
                if !self.edited.contains(&index) {
                    self.edit(index, Place::End);
                }
            }
            if counts.served > served {
                served = counts.served;
                deadline = Instant::now() + PATIENCE;
            }
            assert!(Instant::now() < deadline, "never happened: {what}\n{:#?}", self.ps());
            thread::sleep(Duration::from_millis(150));
        }
    }

    #[track_caller]
    fn wait_for_state(&self, state: &str) {
        let deadline = Instant::now() + PATIENCE;
        while self.ps().first().is_none_or(|session| session["state"] != state) {
            assert!(Instant::now() < deadline, "it never was {state}: {:#?}", self.ps());
            thread::sleep(Duration::from_millis(250));
        }
    }

    fn ps(&self) -> Vec<Value> {
        serde_json::from_str(&self.rig.run(&["ps", "--json"]).ends(0, &[]).stdout).unwrap()
    }

    fn broken_items(&self) -> Vec<&str> {
        let indexes = (0..self.size.items).filter(|index| Work::of(*index) == Work::Broken);
        indexes.map(|index| self.items[index].as_str()).collect()
    }

    fn provider(&self) -> MutexGuard<'_, Provider> {
        self.provider.lock().unwrap()
    }
}

/// A journey that fails must not leave its session running.
impl Drop for Journey {
    fn drop(&mut self) {
        self.rig.run(&["stop", "last"]);
    }
}
