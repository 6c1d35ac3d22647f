//! Recognises well-known test runners and linters. Their arguments change with each call, so a rule
//! for the exact line would never be used again.

use crate::shell::{Word, file_name, is_listed};

/// A program is left out if its arguments can hold any command or code, as in `tox exec` and
/// `node --test --import`, or can name other tasks, as in `./gradlew test publish`.
const CHECKERS: &str = "ava bats biome black clang-format clang-tidy ctest eslint flake8 gofmt \
    golangci-lint hadolint isort jest markdownlint mocha mypy nox oxlint phpstan phpunit prettier \
    py.test pycodestyle pyflakes pylint pyright pytest rspec rubocop ruff rustfmt shellcheck \
    staticcheck stylelint tsc vitest vue-tsc yamllint";
/// Programs that do other things too, each with the subcommand that only tests.
const WITH_SUBCOMMAND: [(&str, &str); 4] =
    [("cypress", "run"), ("mix", "test"), ("playwright", "test"), ("swift", "test")];
/// Python's own checkers, which are run only with `-m`.
const MODULES: &str = "doctest unittest";

/// Programs that run the command which follows them.
const LAUNCHERS: &str = "bunx npx pnpm pnpx uvx yarn";
/// Programs that run the command which follows their `run` or `exec`. npm is left out, because it
/// takes its own options, such as `--package`, from after that command too.
const LAUNCHERS_WITH_SUBCOMMAND: &str = "bun bundle hatch pdm pipenv pnpm poetry uv yarn";
/// A launcher's options that take no value. After any other, the next word may not be the program.
const LAUNCHER_FLAGS: &str = "-- -q -y --all-extras --frozen --locked --no-install --no-sync \
    --offline --quiet --yes";

/// How many leading words name the checker, with whatever launches it. `None` if the command is no
/// checker.
pub(crate) fn prefix_length(words: &[Word]) -> Option<usize> {
    let literal = words.iter().take_while(|word| word.is_literal());
    let words: Vec<_> = literal.map(|word| word.text.as_str()).collect();
    let start = launcher_length(&words);
    let (program, arguments) = words[start..].split_first()?;
    // To a launcher, `someone/jest` is a stranger's package, and `--with=a/pytest` an option.
    if start > 0 && program.contains('/') {
        return None;
    }
    let program = file_name(program);
    let length = match arguments {
        _ if is_listed(CHECKERS, program) => 1,
        [subcommand, ..] if WITH_SUBCOMMAND.contains(&(program, subcommand)) => 2,
        ["-m", module, ..]
            if is_python(program)
                && (is_listed(CHECKERS, module) || is_listed(MODULES, module)) =>
        {
            3
        }
        _ => return None,
    };
    Some(start + length)
}

/// How many leading words belong to a launcher, such as `uv run --frozen`.
fn launcher_length(words: &[&str]) -> usize {
    let length = match words {
        [program, "run" | "exec", ..] if is_listed(LAUNCHERS_WITH_SUBCOMMAND, program) => 2,
        [program, ..] if is_listed(LAUNCHERS, program) => 1,
        _ => return 0,
    };
    length + words[length..].iter().take_while(|word| is_listed(LAUNCHER_FLAGS, word)).count()
}

fn is_python(program: &str) -> bool {
    program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python"
}
