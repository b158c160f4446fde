//! `docs/reference/commands.md`, from the same text as `--help`.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};

use super::examples::command_faults;
use super::{assert_no_faults, table};
use crate::cli::Args;

const INTRODUCTION: &str = "# Commands

`--help` prints the same text. Commands that look or repair need the engine to be running, and the right to read its data
folder. They return when their work is done.

## Output and exit codes

Output is coloured on a terminal, unless `NO_COLOR` is set, and plain in a pipe. Errors and progress go to standard error.
A command asks before acting only if standard input is a terminal.

| Code | Means |
|---|---|
| 0 | It did its work, or its reader closed the pipe, as `head` does. `serve` and `dev` end so on SIGTERM or Ctrl-C. |
| 1 | It did not, or the answer is no: a failed check or test, a refused request, an event that is not stored. |
| 2 | The command line is malformed, and nothing was done. |

## Options for every command
";

/// Every command that has a `--help`, with the words that call it.
fn all() -> Vec<(String, Command)> {
    fn gather(words: &str, command: &Command, all: &mut Vec<(String, Command)>) {
        all.push((words.to_owned(), command.clone()));
        for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
            gather(&format!("{words} {}", inner.get_name()), inner, all);
        }
    }
    let (mut root, mut all) = (Args::command(), Vec::new());
    root.build();
    gather("hookmoor", &root, &mut all);
    all
}

/// Its examples, and the remarks after them.
fn epilogue(command: &Command) -> (Vec<String>, String) {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (examples, remarks) = text.split_once("\n\n").unwrap_or((&text, ""));
    let examples = examples.split_once(':').map_or("", |(_, examples)| examples.trim());
    (examples.lines().map(|line| line.trim().to_owned()).collect(), remarks.to_owned())
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

fn options<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let shown = arguments.filter(|it| !it.is_hide_set() && it.get_long() != Some("help"));
    table(["Argument", "Meaning"], shown.map(|it| [format!("`{it}`"), meaning(it)]))
}

fn meaning(argument: &Arg) -> String {
    let help = argument.get_help().unwrap_or_else(|| panic!("give `{argument}` a doc comment"));
    let mut text = help.to_string().replace('*', "\\*");
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        let choices: Vec<_> = choices.iter().map(|it| format!("`{}`", it.get_name())).collect();
        if !choices.is_empty() {
            write!(text, ": {}", choices.join(", ")).unwrap();
        }
        if let Some(name) = argument.get_env() {
            write!(text, " [env: `{}`]", name.display()).unwrap();
        }
        if let [default] = argument.get_default_values() {
            write!(text, " [default: `{}`]", default.display()).unwrap();
        }
    }
    text
}

pub fn page() -> String {
    let mut commands = all();
    let mut page = INTRODUCTION.to_owned();
    page += &options(commands[0].1.get_arguments().filter(|it| it.is_global_set()));
    commands.retain(|(_, command)| !command.has_subcommands());
    let name = |words: &str| words.trim_start_matches("hookmoor ").to_owned();

    page += "\n## The commands\n";
    let index = commands.iter().map(|(words, command)| {
        [format!("[`{}`](#{})", name(words), name(words).replace(' ', "-")), about(command)]
    });
    page += &table(["Command", "Does"], index);
    for (words, command) in &commands {
        let (examples, remarks) = epilogue(command);
        let text = format!("{}. {remarks}", about(command));
        let (name, text, examples) = (name(words), text.trim_end(), examples.join("\n"));
        write!(page, "\n### {name}\n\n{text}\n\n```sh\n{examples}\n```\n").unwrap();
        page += &options(command.get_arguments().filter(|it| !it.is_global_set()));
    }
    page
}

#[test]
fn every_help_has_an_example_that_would_run() {
    for (words, command) in all() {
        let examples = epilogue(&command).0;
        assert!(examples.iter().any(|it| it.contains(&words)), "`{words} --help` has no example");
        assert_no_faults(
            examples.iter().flat_map(|it| command_faults(it)).map(|it| it.to_string()),
        );
    }
}
