//! Works out what the words of one command would run.

use posse_core::text::one_line;

use super::expansion::EVALUATES;
use super::wrappers::{WrapperSyntax, options_length};
use super::{
    Analyzer, Invocation, Nested, Word, Wrapper, file_name, is_listed, options, quote, strip_syntax,
};

const MAX_WRAPPERS: usize = 16;
const SHELLS: &str = "ash bash csh dash fish ksh mksh rbash sh tcsh zsh";
const RUNS_TEXT: &str = "runs text as commands";

impl Analyzer {
    /// Records a command, and what it would run in turn.
    pub(super) fn invocation(&mut self, mut words: Vec<Word>) {
        if words.is_empty() {
            return;
        }
        let mut wrappers = Vec::new();
        let mut start = 0;
        while let Some((wrapper, next)) = self.wrapper(&words, start) {
            if wrappers.len() == MAX_WRAPPERS {
                self.note_unreadable();
                break;
            }
            if file_name(&words[start].text) == "xargs" {
                words.push(Word::from_input());
            }
            wrappers.push(wrapper);
            start = next;
        }
        self.program(&words[start], &words[start + 1..]);
        self.analysis.invocations.push(Invocation { words, wrappers, start });
    }

    /// If the word at `start` is a wrapper, returns the wrapper and the index of the command in it.
    fn wrapper(&mut self, words: &[Word], start: usize) -> Option<(Wrapper, usize)> {
        let (program, arguments) = words[start..].split_first()?;
        let name = file_name(&program.text);
        let syntax = WrapperSyntax::of(name)?;
        let mut length = syntax.own_arguments(arguments);
        let options = &arguments[..length];
        if name == "command" && options.iter().any(|word| word.text.contains(['v', 'V'])) {
            return None;
        }
        // A risky option may hold the command itself, as in `env -S`.
        if self.check_options(name, options) && name != "xargs" {
            self.may_hide_command = true;
        }
        while is_listed("env sudo time", name)
            && let Some((variable, _)) = arguments.get(length).and_then(|w| w.text.split_once('='))
        {
            self.check_assignment(variable);
            length += 1;
        }
        if !words[start..=start + length].iter().all(Word::is_literal) {
            self.note_hazard("gives a wrapper arguments that are known only when it runs");
        }
        // The `-c` of `flock` comes after its operand, and a `!` may follow `time`.
        if arguments.get(length)?.text.starts_with(['-', '!']) {
            self.note_unreadable();
        }
        // `./env` could be any program.
        let harmless = syntax.harmless && name == program.text;
        Some((Wrapper { start, harmless }, start + 1 + length))
    }

    /// Checks the innermost command, and queues any text that it would run as commands.
    fn program(&mut self, program: &Word, arguments: &[Word]) {
        if !program.is_literal() {
            self.note_hidden_command("runs a program whose name is known only when it runs");
        }
        // The parser misses the assignment in `! time a=1 b`, where bash finds one.
        if program.text.contains('=') {
            self.note_unreadable();
        }
        let name = file_name(&program.text);
        let risky = self.check_options(name, arguments);
        match name {
            "eval" => self.run_joined(&arguments[options_length("", arguments)..]),
            "watch" => self.run_joined(&arguments[options_length("-n --interval", arguments)..]),
            "trap" => {
                for word in arguments {
                    self.run_text(&word.text);
                }
            }
            "alias" | "fc" | "mapfile" | "parallel" | "readarray" | "runuser" | "script" | "su" => {
                self.note_hidden_command(RUNS_TEXT);
            }
            "source" | "." if arguments.first().is_none_or(is_stream) => {
                self.note_hidden_command(RUNS_TEXT)
            }
            "let" => self.note_hazard(EVALUATES),
            "declare" | "export" | "getopts" | "local" | "read" | "readonly" | "typeset"
            | "unset" => self.declaration(name, arguments),
            "find" => self.run_after("-exec -execdir -ok -okdir", arguments),
            "fd" | "fdfind" => self.run_after("-x -X --exec --exec-batch", arguments),
            _ if is_listed(SHELLS, name) => self.shell(arguments),
            // The value of the option may be a command.
            "env" | "git" | "rg" | "tar" if risky => self.search_arguments(arguments),
            _ => {}
        }
    }

    /// Records a hazard if one of `arguments` is a risky option, and returns whether one is.
    fn check_options(&mut self, program: &str, arguments: &[Word]) -> bool {
        let Some(word) = options::risky(program, arguments) else { return false };
        let (program, option) = (one_line(program, 60), one_line(&word.text, 60));
        let is = if word.is_literal() { "can" } else { "may turn into an option that can" };
        self.note_hazard(format!(
            "gives `{program}` the argument `{option}`, which {is} run a program or write a file"
        ));
        true
    }

    /// Lets deny rules see a command that is, or starts, one of `arguments`.
    fn search_arguments(&mut self, arguments: &[Word]) {
        if arguments.iter().all(Word::is_literal) {
            let texts: Vec<_> = arguments.iter().map(|word| word.text.as_str()).collect();
            self.analysis.uncertain_text.push(strip_syntax(&texts.join(" ")));
        }
    }

    fn run_text(&mut self, script: &str) {
        self.note_hazard(RUNS_TEXT);
        match self.fuel.spend(script.len()) {
            Ok(()) => self.queue.push_back(Nested::Script(script.to_owned())),
            Err(_) => self.note_unreadable(),
        }
    }

    fn run_joined(&mut self, words: &[Word]) {
        self.run_text(&words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" "));
    }

    /// Queues each command that follows one of `options`, up to its `;` or `+`.
    fn run_after(&mut self, options: &str, arguments: &[Word]) {
        for part in arguments.split(|word| word.text == ";" || word.text == "+") {
            if let Some(at) = part.iter().position(|word| is_listed(options, &word.text)) {
                let words: Vec<_> = part[at + 1..].iter().map(|word| quote(&word.text)).collect();
                self.run_text(&words.join(" "));
            }
        }
    }

    /// Checks a call of a shell, such as `bash -c SCRIPT`.
    fn shell(&mut self, arguments: &[Word]) {
        let mut letters = String::new();
        let mut rest = arguments.iter();
        let operand = loop {
            let Some(word) = rest.next() else { break None };
            let text = word.text.as_str();
            if is_listed("--version --help", text) {
                return;
            } else if is_listed("--rcfile --init-file --command", text) {
                self.note_hidden_command(RUNS_TEXT);
                return;
            } else if !text.starts_with(['-', '+']) {
                break Some(word);
            } else if !word.is_literal() {
                self.note_hidden_command(RUNS_TEXT);
            } else if !text.starts_with("--") {
                letters.push_str(text);
                if text.contains(['o', 'O']) && rest.next().is_some_and(|v| !v.is_literal()) {
                    self.note_hidden_command(RUNS_TEXT);
                }
            }
        };
        match operand {
            Some(script) if letters.contains('c') => self.run_text(&script.text),
            Some(file) if !letters.contains('s') && !is_stream(file) => {}
            // The commands come from a pipe or a here-document.
            _ => self.note_hidden_command(RUNS_TEXT),
        }
    }

    /// Checks a builtin whose arguments name variables to set.
    fn declaration(&mut self, builtin: &str, arguments: &[Word]) {
        for word in arguments {
            if !word.text.starts_with(['-', '+']) {
                let name = word.text.split('=').next().unwrap_or_default();
                self.check_assignment(name.trim_end_matches('+'));
                // An array's value is expanded again.
                if word.text.contains("=(") || (word.is_computed() && builtin != "export") {
                    self.note_hazard(EVALUATES);
                }
            } else if !is_listed("-r -x -p --", &word.text) {
                self.note_hazard(EVALUATES);
            }
        }
    }
}

/// Whether a script's name may really stand for the standard input, or for an option.
fn is_stream(file: &Word) -> bool {
    file.is_computed() || file.text.contains("/dev/") || file.text.contains("/proc/")
}
