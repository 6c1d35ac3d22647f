//! The well-known options that make a harmless program run another, or write a file.

use super::{Word, is_listed};

/// The risky options of some programs.
struct Risk {
    /// For git, a subcommand is written `git-rebase`.
    programs: &'static str,
    /// `-x` is a letter, which may be in a cluster such as `-vx`. `--long` may be abbreviated. Any
    /// other form must match exactly.
    options: &'static str,
    /// Other letters that take a value, after which a cluster holds no more options.
    with_value: &'static str,
}

const fn risk(programs: &'static str, options: &'static str, with_value: &'static str) -> Risk {
    Risk { programs, options, with_value }
}

const RISKS: &[Risk] = &[
    risk("[ test printf", "-v", ""),
    risk("awk gawk", "-i -l --include --load", "Fvf"),
    risk("base64 iconv shuf tree", "-o --output", "fintILP"),
    risk("cargo", "--config", ""),
    risk("compgen", "-C -F -W", ""),
    risk(
        "curl",
        "-c -o -D -K -O --config --cookie-jar --dump-header --etag-save --libcurl --output \
         --remote-name --remote-name-all --stderr --trace --trace-ascii",
        "bdemuwxAFHTX",
    ),
    risk("enable", "-f", ""),
    risk("env", "-C -P -S --chdir --split-string", "u"),
    risk("exec", "-a", ""),
    risk("fd fdfind", "-x -X --exec --exec-batch", "detE"),
    risk("find", "-delete -exec -execdir -fls -fprint -fprint0 -fprintf -ok -okdir", ""),
    risk("flock", "-c --command", "wE"),
    risk("git", "-c --config-env --exec-path", "C"),
    risk("git-archive git-format-patch", "-o --exec --output --output-directory", ""),
    risk("git-bisect", "run", ""),
    risk(
        "git-blame git-diff git-log git-reflog git-rev-list git-shortlog git-show",
        "--output",
        "",
    ),
    risk("git-diff-files git-diff-index git-diff-tree git-range-diff git-stash", "--output", ""),
    risk("git-clone", "-c -u --config --template --upload-pack", "bo"),
    risk("git-difftool git-rebase", "-x --exec --extcmd", "X"),
    risk("git-fetch git-ls-remote git-pull git-push", "--exec --receive-pack --upload-pack", ""),
    risk("git-grep", "-O --open-files-in-pager", "ef"),
    risk("git-submodule", "foreach", ""),
    risk("go", "-exec -toolexec -vettool --exec --toolexec --vettool", ""),
    risk("hash", "-p", ""),
    risk("jobs", "-x", ""),
    risk("less", "-o -O --log-file --LOG-FILE", ""),
    risk("make gmake", "-E --eval", "fCIj"),
    risk("man", "-H -P --html --pager", ""),
    risk("npm pnpm", "--node-options --script-shell", ""),
    risk("perl ruby", "-i", "eEIMmr"),
    risk("rg", "--hostname-bin --pre", ""),
    risk("rsync", "-e --rsh --rsync-path", ""),
    risk("scp sftp", "-o -F -S", "ilP"),
    risk("sed gsed yq", "-i --in-place --inplace", "ef"),
    risk("set", "-k keyword", ""),
    risk("sort", "-o --compress-program --output", "ktST"),
    risk("ssh", "-o -E -F", "ilp"),
    risk("strace ltrace time", "-o --output", "ef"),
    risk("sudo doas", "-e -i -s --edit --login --shell", "gu"),
    risk(
        "tar",
        "-F -I --checkpoint-action --info-script --new-volume-script --rsh-command --to-command \
         --use-compress-program",
        "fC",
    ),
    risk("wait", "-p", ""),
    risk("wget", "-e --execute --use-askpass", "oOP"),
    risk("xargs", "-i -I -J --process-slot-var --replace", "adnsELP"),
    risk("zip", "-TT --unzip-command", ""),
];

/// The first of `arguments` that is a risky option of `program`, or could turn into one.
pub(super) fn risky<'a>(program: &str, arguments: &'a [Word]) -> Option<&'a Word> {
    match program {
        "git" => {
            let texts: Vec<_> = arguments.iter().map(|word| word.text.as_str()).collect();
            let at = git_subcommand(&texts);
            let (own, rest) = arguments.split_at((at + 1).min(arguments.len()));
            first_risky("git", own)
                .or(arguments.get(at).filter(|subcommand| !subcommand.is_literal()))
                .or_else(|| first_risky(&format!("git-{}", texts.get(at)?), rest))
        }
        // The later arguments of `printf` are data.
        "printf" => first_risky(program, arguments.get(..1)?),
        _ => first_risky(program, arguments),
    }
}

fn first_risky<'a>(program: &str, arguments: &'a [Word]) -> Option<&'a Word> {
    let risk = RISKS.iter().find(|risk| is_listed(risk.programs, program))?;
    arguments.iter().find(|word| {
        // A glob can match a file that is named like an option.
        word.is_computed()
            || (!word.is_literal() && word.text.starts_with(['-', '*', '?', '[']))
            || risk
                .options
                .split_ascii_whitespace()
                .any(|option| risk.is_option(&word.text, option))
    })
}

impl Risk {
    /// Whether `argument` is a way to write `option`.
    fn is_option(&self, argument: &str, option: &str) -> bool {
        let name = argument.split('=').next().unwrap_or(argument);
        if option.starts_with("--") {
            return name.len() > 2 && option.starts_with(name);
        }
        let [b'-', letter] = option.as_bytes() else { return name == option };
        let cluster = argument.strip_prefix('-').filter(|rest| !rest.starts_with('-'));
        let letters = cluster.and_then(|rest| rest.split(|c| self.with_value.contains(c)).next());
        letters.is_some_and(|letters| letters.as_bytes().contains(letter))
    }
}

/// Where the subcommand stands among git's arguments, after options such as `-C folder`.
pub(crate) fn git_subcommand(arguments: &[&str]) -> usize {
    let with_value = "-c -C --attr-source --config-env --git-dir --namespace --work-tree";
    let mut at = 0;
    while let Some(option) = arguments.get(at).filter(|argument| argument.starts_with('-')) {
        at += 1 + usize::from(is_listed(with_value, option));
    }
    at.min(arguments.len())
}
