//! How commands meet terminals, pipes and shells.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::harness::script::*;
use crate::harness::*;

const RED_DEAD: &str = "\u{1b}[31mdead\u{1b}[0m";

fn with_a_terminal(project: &Project, args: &[&str]) -> Command {
    let spawn = ["-c", "import pty, sys; pty.spawn(sys.argv[1:])", &binary()];
    project.program("python3", &[&spawn, args].concat())
}

fn on_a_terminal(project: &Project, args: &[&str], no_color: &str) -> String {
    let mut command = with_a_terminal(project, args);
    command.env("TERM", "xterm").env("NO_COLOR", no_color).env_remove("CLICOLOR");
    String::from_utf8(command.output().unwrap().stdout).unwrap().replace("\r\n", "\n")
}

#[test]
fn output_is_aligned_everywhere_and_coloured_only_on_a_terminal() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.accept([plain("dead"), event("注文_1", &[json!({ "reject": "no" })])]);
    engine.until_idle();

    let piped = engine.cli(&["events"]);
    let ends: Vec<_> = piped.lines().map(|line| &line[34..]).collect();
    assert_eq!(ends, ["ID      TYPE  STATE", "注文_1  test  dead", "dead    test  done"]);
    assert_eq!(on_a_terminal(&engine, &["events"], "1"), piped);
    assert_eq!(on_a_terminal(&engine, &["events"], "").matches(RED_DEAD).count(), 1);
    assert_contains(on_a_terminal(&engine, &["show", "注文_1"], ""), RED_DEAD);
    assert!(!on_a_terminal(&engine, &["events", "--json"], "").contains('\u{1b}'));

    assert_contains(on_a_terminal(&engine, &["show", "none"], ""), "\u{1b}[31merror:");
    assert!(engine.cli_error(&["show", "none"]).starts_with("error: "));
}

#[test]
fn a_question_can_be_answered_after_the_engine_has_closed_its_idle_connections() {
    let db = Postgres::start();
    let engine = Engine::start(&db.url(), GUEST);
    engine.run_together("guest", [plain("evt_1")]);
    let mut command = with_a_terminal(&engine, &["replay", "--all"]);
    let mut replay = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut screen, mut question) = (BufReader::new(replay.stdout.take().unwrap()), Vec::new());
    screen.read_until(b']', &mut question).unwrap();
    assert!(question.ends_with(b"[y/N]"));

    let admin = format!(":{:04X}", engine.admin_address().port());
    until("no connection to be established", || {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let mut sockets = sockets.lines().map(|it| it.split_whitespace().collect::<Vec<_>>());
        !sockets.any(|fields| fields[1].ends_with(&admin) && fields[3] == "01")
    });
    replay.stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
    let rest = std::io::read_to_string(screen).unwrap();
    replay.wait().unwrap();
    assert_eq!(db.effects(), ["evt_1", "evt_1"], "{rest}");
}

#[test]
fn exit_codes_tell_success_from_failure_and_from_a_malformed_command() {
    let project = Project::empty();
    for (args, code) in [
        (&["--help"][..], 0),
        (&["status"], 1),
        (&["check"], 1),
        (&[], 2),
        (&["stats"], 2),
        (&["retry"], 2),
        (&["events", "--limit", "many"], 2),
    ] {
        assert_eq!(project.try_cli(args).code, Some(code), "{args:?}");
    }

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut unread = project.command(&["completions", "bash"]);
    let unread = unread.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((unread.status.code(), unread.stderr), (Some(0), Vec::new()));
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::empty();
    project.write("completions", project.cli(&["completions", "bash"]));
    let complete = |before: &str, word: &str| {
        let script = format!(
            "source completions; COMP_WORDS=(hookmoor {before} {word}); COMP_CWORD=2
             _hookmoor hookmoor {word} {before}; echo \"${{COMPREPLY[*]}}\""
        );
        String::from_utf8(project.program("bash", &["-c", &script]).output().unwrap().stdout)
            .unwrap()
    };
    assert_eq!(complete("handler", "ro"), "rollback\n");
    assert_eq!(complete("retry", "--dry"), "--dry-run\n");
}

#[test]
fn init_points_editors_at_the_schema_and_a_variable_can_name_the_config() {
    let mut project = Project::empty();
    project.env.push(("HOOKMOOR_CONFIG".into(), "site/hookmoor.toml".into()));
    project.cli(&["init"]);
    let read = |name: &str| std::fs::read_to_string(project.path("site").join(name)).unwrap();
    let config = read("hookmoor.toml");
    let schema = config.lines().next().unwrap().strip_prefix("#:schema ").unwrap();
    assert_eq!(read(schema), project.cli(&["config-schema"]));
}
