//! What one command's words would run.

use posse_core::text::one_line;

use super::expansion::EVALUATES;
use super::wrappers::{Shape, options_length};
use super::{Nested, Reader, Step, Word, Wrapper, file_name, listed, loosen, options, quote};

const MAX_WRAPPERS: usize = 16;
const SHELLS: &str = "ash bash csh dash fish ksh mksh rbash sh tcsh zsh";
const RUNS_TEXT: &str = "runs text as commands";

impl Reader {
    /// Records a command, and what it would run in turn.
    pub(super) fn step(&mut self, mut words: Vec<Word>) {
        if words.is_empty() {
            return;
        }
        let mut wrappers = Vec::new();
        let mut start = 0;
        while let Some((wrapper, next)) = self.wrapper(&words, start) {
            if wrappers.len() == MAX_WRAPPERS {
                self.unreadable();
                break;
            }
            if file_name(&words[start].text) == "xargs" {
                words.push(Word::from_input());
            }
            wrappers.push(wrapper);
            start = next;
        }
        self.program(&words[start], &words[start + 1..]);
        self.reading.steps.push(Step { words, wrappers, start });
    }

    /// If the word at `start` wraps a command, that wrapper and where the command starts.
    fn wrapper(&mut self, words: &[Word], start: usize) -> Option<(Wrapper, usize)> {
        let (program, arguments) = words[start..].split_first()?;
        let name = file_name(&program.text);
        let shape = Shape::of(name)?;
        let mut length = shape.own_arguments(arguments);
        let options = &arguments[..length];
        if name == "command" && options.iter().any(|word| word.text.contains(['v', 'V'])) {
            return None;
        }
        // Such an option may hold the command itself, as that of `env -S` does.
        if self.check_options(name, options) {
            self.in_doubt |= name != "xargs";
        }
        while listed("env sudo time", name)
            && let Some((variable, _)) = arguments.get(length).and_then(|w| w.text.split_once('='))
        {
            self.assigns(variable);
            length += 1;
        }
        if !words[start..=start + length].iter().all(Word::is_literal) {
            self.hazard("gives a wrapper arguments that are known only when it runs");
        }
        // The `-c` of `flock` comes after its operand, and a `!` may follow `time`.
        if arguments.get(length)?.text.starts_with(['-', '!']) {
            self.unreadable();
        }
        // `./env` could be any program.
        let harmless = shape.harmless && name == program.text;
        Some((Wrapper { start, harmless }, start + 1 + length))
    }

    fn program(&mut self, program: &Word, arguments: &[Word]) {
        if !program.is_literal() {
            self.doubt("runs a program whose name is known only when it runs");
        }
        // The parser misses the assignment in `! time a=1 b`, where bash finds one.
        if program.text.contains('=') {
            self.unreadable();
        }
        let name = file_name(&program.text);
        let risky = self.check_options(name, arguments);
        match name {
            "eval" => self.run_joined(&arguments[options_length("", arguments)..]),
            "watch" => self.run_joined(&arguments[options_length("-n --interval", arguments)..]),
            "trap" => arguments.iter().for_each(|word| self.run_text(&word.text)),
            "alias" | "fc" | "mapfile" | "parallel" | "readarray" | "runuser" | "script" | "su" => {
                self.doubt(RUNS_TEXT);
            }
            "source" | "." if arguments.first().is_none_or(is_stream) => self.doubt(RUNS_TEXT),
            "let" => self.hazard(EVALUATES),
            "declare" | "export" | "getopts" | "local" | "read" | "readonly" | "typeset"
            | "unset" => self.declaration(name, arguments),
            "find" => self.run_after("-exec -execdir -ok -okdir", arguments),
            "fd" | "fdfind" => self.run_after("-x -X --exec --exec-batch", arguments),
            _ if listed(SHELLS, name) => self.shell(arguments),
            // The value of the option may be a command.
            "env" | "git" | "rg" | "tar" if risky => self.search_arguments(arguments),
            _ => {}
        }
    }

    fn check_options(&mut self, program: &str, arguments: &[Word]) -> bool {
        let Some(word) = options::risky(program, arguments) else { return false };
        let (program, option) = (one_line(program, 60), one_line(&word.text, 60));
        let is = if word.is_literal() { "can" } else { "may turn into an option that can" };
        self.hazard(format!(
            "gives `{program}` the argument `{option}`, which {is} run a program or write a file"
        ));
        true
    }

    /// Lets deny rules see a command that is, or starts, one of `arguments`.
    fn search_arguments(&mut self, arguments: &[Word]) {
        if arguments.iter().all(Word::is_literal) {
            let texts: Vec<_> = arguments.iter().map(|word| word.text.as_str()).collect();
            self.reading.loose.push(loosen(&texts.join(" ")));
        }
    }

    fn run_text(&mut self, script: &str) {
        self.hazard(RUNS_TEXT);
        match self.fuel.spend(script.len()) {
            Ok(()) => self.queue.push_back(Nested::Script(script.to_owned())),
            Err(_) => self.unreadable(),
        }
    }

    fn run_joined(&mut self, words: &[Word]) {
        self.run_text(&words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" "));
    }

    /// Queues each command that follows one of `options`, up to its `;` or `+`.
    fn run_after(&mut self, options: &str, arguments: &[Word]) {
        for part in arguments.split(|word| word.text == ";" || word.text == "+") {
            if let Some(at) = part.iter().position(|word| listed(options, &word.text)) {
                let words: Vec<_> = part[at + 1..].iter().map(|word| quote(&word.text)).collect();
                self.run_text(&words.join(" "));
            }
        }
    }

    fn shell(&mut self, arguments: &[Word]) {
        let mut letters = String::new();
        let mut rest = arguments.iter();
        let operand = loop {
            let Some(word) = rest.next() else { break None };
            let text = word.text.as_str();
            if listed("--version --help", text) {
                return;
            } else if listed("--rcfile --init-file --command", text) {
                return self.doubt(RUNS_TEXT);
            } else if !text.starts_with(['-', '+']) {
                break Some(word);
            } else if !word.is_literal() {
                self.doubt(RUNS_TEXT);
            } else if !text.starts_with("--") {
                letters.push_str(text);
                if text.contains(['o', 'O']) && rest.next().is_some_and(|v| !v.is_literal()) {
                    self.doubt(RUNS_TEXT);
                }
            }
        };
        match operand {
            Some(script) if letters.contains('c') => self.run_text(&script.text),
            Some(file) if !letters.contains('s') && !is_stream(file) => {}
            // The commands come from a pipe or a here-document.
            _ => self.doubt(RUNS_TEXT),
        }
    }

    /// Builtins whose arguments name variables to set.
    fn declaration(&mut self, builtin: &str, arguments: &[Word]) {
        for word in arguments {
            if !word.text.starts_with(['-', '+']) {
                let name = word.text.split('=').next().unwrap_or_default();
                self.assigns(name.trim_end_matches('+'));
                // An array's value is expanded again.
                if word.text.contains("=(") || (word.is_computed() && builtin != "export") {
                    self.hazard(EVALUATES);
                }
            } else if !listed("-r -x -p --", &word.text) {
                self.hazard(EVALUATES);
            }
        }
    }
}

/// Whether a script's name may really stand for the standard input, or for an option.
fn is_stream(file: &Word) -> bool {
    file.is_computed() || file.text.contains("/dev/") || file.text.contains("/proc/")
}
