//! Follows `docs/getting-started.md`, a block of code at a time.

use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::harness::*;

/// The words after each opening fence, and the code.
fn blocks() -> Vec<(String, String)> {
    let page = fs::read_to_string(repository().join("docs/getting-started.md")).unwrap();
    let events: Vec<_> = Parser::new(&page).collect();
    let blocks = events.windows(2).filter_map(|pair| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), Event::Text(code)] => {
            Some((info.to_string(), code.to_string()))
        }
        _ => None,
    });
    blocks.collect()
}

/// Its output, or else its errors.
fn shell(project: &Project, script: &str) -> Result<String, String> {
    let ran = project.program("bash", &["-ec", script]).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if ran.status.success() { Ok(text(ran.stdout)) } else { Err(text(ran.stderr)) }
}

fn follow(project: &Project, (info, code): &(String, String)) {
    match info.split([' ', '=']).collect::<Vec<_>>()[..] {
        ["sh"] => drop(shell(project, code).unwrap_or_else(|error| panic!("{code}{error}"))),
        // These only look, so they can be run until the engine has caught up.
        ["console"] => {
            let (command, expected) = code.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
            until(code, || {
                let printed = shell(project, command).unwrap_or_default();
                let mut lines = printed.lines().map(str::trim_end);
                let mut expected = expected.lines().map(|line| line.trim_end_matches('…'));
                expected.all(|start| lines.any(|line| line.starts_with(start)))
            });
        }
        [_, "file", path] => project.write(path, code),
        [_, "append", path] => {
            project.write(path, fs::read_to_string(project.path(path)).unwrap() + code);
        }
        _ => panic!("there is no way to follow a block of {info}"),
    }
}

#[test]
fn it_leads_from_an_empty_folder_to_a_row_of_ones_own() {
    let mut project = Project::empty();
    let programs = Path::new(env!("CARGO_BIN_EXE_hookmoor")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let target = |name: &str| programs.with_file_name(name).display().to_string();
    project.env.extend([
        ("PATH".into(), path),
        ("HOOKMOOR_TOOLS".into(), target("tools")),
        ("CARGO_TARGET_DIR".into(), target("generated")),
    ]);

    let blocks = blocks();
    let [(_, install), init, (_, dev), rest @ ..] = &blocks[..] else { panic!("{blocks:?}") };
    // scripts/test-install tries that.
    assert_contains(install, "cargo install");
    follow(&project, init);
    shell(&project, r#"sed -i 's/:808[01]"/:0"/' hookmoor.toml"#).unwrap();
    let mut engine = project.launch(&dev.split_whitespace().skip(1).collect::<Vec<_>>());
    // Killed, `dev` would leave its Postgres running.
    let followed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        for block in rest {
            follow(&engine, block);
        }
        shell(&engine, r#"psql "$(cat data/database-url)" -Atc 'TABLE revenue'"#)
    }));
    engine.terminate();
    fs::remove_dir_all(engine.path("data/postgres").canonicalize().unwrap()).unwrap();
    assert_eq!(followed.unwrap().unwrap(), "eur|4900\n");
}
