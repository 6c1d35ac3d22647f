//! Visits every command, word and redirect of a script.

use brush_parser::ast::{
    AssignmentName, AssignmentValue, BinaryPredicate, Command, CommandPrefixOrSuffixItem as Item,
    CompoundCommand, CompoundList, ExtendedTestExpr, IoFileRedirectKind, IoFileRedirectTarget,
    IoHereDocument, IoRedirect, RedirectList, SimpleCommand, UnaryPredicate, Word as RawWord,
};

use super::expansion::{EVALUATES, SUBSTITUTES, is_constant};
use super::variables::is_name;
use super::{Analyzer, Nested, Unreadable, Word, is_listed, syntax};

impl Analyzer {
    pub(super) fn script(&mut self, text: &str) -> Result<(), Unreadable> {
        let program = syntax::parse(text, &mut self.fuel)?.ok_or(Unreadable)?;
        for list in &program.complete_commands {
            self.list(list);
        }
        Ok(())
    }

    fn list(&mut self, list: &CompoundList) {
        for item in &list.0 {
            for (_, pipeline) in &item.0 {
                for command in &pipeline.seq {
                    self.command(command);
                }
            }
        }
    }

    fn command(&mut self, command: &Command) {
        match command {
            Command::Simple(simple) => self.simple(simple),
            Command::Compound(compound, redirects) => {
                self.compound(compound);
                self.redirects(redirects.as_ref());
            }
            Command::Function(function) => {
                self.note_hazard("defines a function");
                self.compound(&function.body.0);
                self.redirects(function.body.1.as_ref());
            }
            Command::ExtendedTest(test, redirects) => {
                self.test(&test.expr);
                self.redirects(redirects.as_ref());
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        match compound {
            // The parser takes the two subshells of `( (a) )` for arithmetic too.
            CompoundCommand::Arithmetic(arithmetic) => {
                self.note_hidden_command(EVALUATES);
                self.queue.push_back(Nested::Script(arithmetic.expr.value.clone()));
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                self.note_hazard(EVALUATES);
                let parts = [&clause.initializer, &clause.condition, &clause.updater];
                let texts = parts.into_iter().flatten().map(|part| part.value.clone());
                self.queue.extend(texts.map(Nested::Text));
                self.list(&clause.body.list);
            }
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::ForClause(clause) => {
                self.check_assignment(&clause.variable_name);
                for value in clause.values.iter().flatten() {
                    self.word(&value.value);
                }
                self.list(&clause.body.list);
            }
            CompoundCommand::CaseClause(clause) => {
                self.word(&clause.value.value);
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.word(&pattern.value);
                    }
                    if let Some(list) = &case.cmd {
                        self.list(list);
                    }
                }
            }
            CompoundCommand::IfClause(clause) => {
                self.list(&clause.condition);
                self.list(&clause.then);
                for branch in clause.elses.iter().flatten() {
                    if let Some(condition) = &branch.condition {
                        self.list(condition);
                    }
                    self.list(&branch.body);
                }
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0);
                self.list(&clause.1.list);
            }
            CompoundCommand::Coprocess(coprocess) => {
                self.note_hidden_command("starts a coprocess");
                self.command(&coprocess.body);
            }
        }
    }

    /// `[[ ]]` runs nothing itself, but a number or a name in it is evaluated: `a[$(b)]` runs `b`.
    fn test(&mut self, test: &ExtendedTestExpr) {
        use BinaryPredicate as Is;
        let mut pending = vec![test];
        while let Some(test) = pending.pop() {
            match test {
                ExtendedTestExpr::And(a, b) | ExtendedTestExpr::Or(a, b) => {
                    pending.extend([&**a, &**b]);
                }
                ExtendedTestExpr::Not(a) | ExtendedTestExpr::Parenthesized(a) => pending.push(a),
                ExtendedTestExpr::UnaryTest(predicate, operand) => {
                    let looks_up =
                        matches!(predicate, UnaryPredicate::ShellVariableIsSetAndAssigned);
                    if looks_up && !is_name(&operand.value) {
                        self.note_hazard(EVALUATES);
                    }
                    self.word(&operand.value);
                }
                ExtendedTestExpr::BinaryTest(predicate, a, b) => {
                    let computes = matches!(
                        predicate,
                        Is::ArithmeticEqualTo
                            | Is::ArithmeticNotEqualTo
                            | Is::ArithmeticLessThan
                            | Is::ArithmeticLessThanOrEqualTo
                            | Is::ArithmeticGreaterThan
                            | Is::ArithmeticGreaterThanOrEqualTo
                    );
                    for operand in [&a.value, &b.value] {
                        if computes && !is_constant(operand) && operand != "$?" {
                            self.note_hazard(EVALUATES);
                        }
                        self.word(operand);
                    }
                }
            }
        }
    }

    fn simple(&mut self, command: &SimpleCommand) {
        let mut words = Vec::new();
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            self.item(item);
        }
        let suffix = command.suffix.as_ref().map_or(&[][..], |suffix| &suffix.0);
        if let Some(name) = &command.word_or_name {
            words.extend(self.argument(name, suffix.first()));
        }
        for (at, item) in suffix.iter().enumerate() {
            match item {
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    words.extend(self.argument(word, suffix.get(at + 1)));
                }
                _ => self.item(item),
            }
        }
        self.invocation(words);
    }

    fn argument(&mut self, word: &RawWord, next: Option<&Item>) -> Vec<Word> {
        // The parser does not know that `{name}>file` is a redirect, which sets `name`.
        let braced = word.value.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let names_variable = braced.and_then(|name| name.split('[').next()).is_some_and(is_name);
        if names_variable && matches!(next, Some(Item::IoRedirect(_))) {
            self.note_hidden_command("keeps a file descriptor in a variable");
        }
        self.word(&word.value)
    }

    /// Visits a part of a simple command that is not one of its arguments.
    fn item(&mut self, item: &Item) {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect),
            Item::ProcessSubstitution(_, subshell) => {
                self.note_hazard(SUBSTITUTES);
                self.list(&subshell.list);
            }
            Item::AssignmentWord(assignment, word) => match (&assignment.name, &assignment.value) {
                (AssignmentName::VariableName(name), AssignmentValue::Scalar(value)) => {
                    self.check_assignment(name);
                    self.word(&value.value);
                }
                _ => {
                    self.note_hazard("sets an array");
                    self.queue.push_back(Nested::Text(word.value.clone()));
                }
            },
            Item::Word(_) => self.note_unreadable(),
        }
    }

    fn redirects(&mut self, redirects: Option<&RedirectList>) {
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            self.redirect(redirect);
        }
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        match redirect {
            IoRedirect::File(_, kind, target) => match target {
                IoFileRedirectTarget::Fd(_) => {}
                IoFileRedirectTarget::Duplicate(word) => {
                    if !word.value.bytes().all(|byte| byte.is_ascii_digit()) && word.value != "-" {
                        self.writes(word);
                    }
                }
                IoFileRedirectTarget::Filename(word) => match kind {
                    IoFileRedirectKind::Read => self.reads(word),
                    _ => self.writes(word),
                },
                IoFileRedirectTarget::ProcessSubstitution(_, subshell) => {
                    self.note_hazard(SUBSTITUTES);
                    self.list(&subshell.list);
                }
            },
            IoRedirect::OutputAndError(word, _) => self.writes(word),
            IoRedirect::HereString(_, word) => {
                self.word(&word.value);
            }
            IoRedirect::HereDocument(_, document) => self.here_document(document),
        }
    }

    fn writes(&mut self, target: &RawWord) {
        let is_stream = |word: &Word| is_listed("/dev/null /dev/stdout /dev/stderr", &word.text);
        if !self.word(&target.value).iter().all(is_stream) {
            self.note_hazard("redirects to a file");
        }
    }

    /// bash itself opens a connection for `</dev/tcp/host/port`.
    fn reads(&mut self, source: &RawWord) {
        let may_connect = |word: &Word| {
            word.is_computed()
                || ["/dev/tcp/", "/dev/udp/"].iter().any(|p| word.text.starts_with(p))
        };
        if self.word(&source.value).iter().any(may_connect) {
            self.note_hazard("redirects from what may be a network address");
        }
    }

    fn here_document(&mut self, document: &IoHereDocument) {
        // With an unusual end mark, or lines that join to form the mark, bash and the parser
        // disagree about where the document ends.
        let mark = document.here_end.value.as_str();
        let unquoted = ['\'', '"'].iter().find_map(|&q| mark.strip_prefix(q)?.strip_suffix(q));
        let mark = unquoted.or(mark.strip_prefix('\\')).unwrap_or(mark);
        let plain =
            !mark.is_empty() && mark.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        let body = &document.doc.value;
        if !plain || (document.requires_expansion && body.contains("\\\n")) {
            self.note_unreadable();
        }
        if document.requires_expansion {
            self.queue.push_back(Nested::Text(body.clone()));
        }
    }
}
