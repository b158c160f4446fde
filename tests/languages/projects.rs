//! What `handler new` and `handler build` say when they cannot do their work.

use std::fs;

use super::workshop::{C, PYTHON, RUST, TYPESCRIPT, build};
use crate::harness::*;

#[test]
fn a_missing_tool_is_named_with_the_way_to_get_it() {
    for (language, tool, advice) in [
        (RUST, "`rustup`", "https://rustup.rs"),
        (TYPESCRIPT, "`node`", "https://nodejs.org"),
        (PYTHON, "`python3`", "https://python.org"),
        (C, "`clang`", "apt install clang lld wasi-libc"),
    ] {
        let mut project = language.project();
        let nowhere = project.path("nowhere").display().to_string();
        let names = ["PATH", "HOOKMOOR_TOOLS", "WASI_SDK_PATH"];
        project.env.extend(names.map(|name| (name.to_owned(), nowhere.clone())));
        let error = project.cli_error(&["handler", "build", "app"]);
        assert_contains(&error, tool);
        assert_contains(&error, advice);
    }
}

#[test]
fn other_peoples_folders_are_left_alone() {
    let project = Project::empty();
    project.write("site/package.json", "{}");
    assert_contains(project.cli_error(&["handler", "new", "site", "--lang", "c"]), "is not empty");
    assert_contains(project.cli_error(&["handler", "build", "site"]), "holds no handler");
    assert_eq!(fs::read_dir(project.path("site")).unwrap().count(), 1);
}

#[test]
fn a_build_restores_the_sdk_and_a_failed_one_keeps_the_module() {
    let project = C.project();
    fs::remove_dir_all(project.path("app/hookmoor")).unwrap();
    build(&project);
    let module = fs::read(project.path("app/handler.wasm")).unwrap();
    assert!(module.starts_with(b"\0asm\x01\0\0\0"), "it should be a core module");
    assert!(memchr::memmem::find(&module, b"wasi_snapshot_preview1").is_some());

    project.write("app/more.c", "int broken(");
    assert_contains(project.cli_error(&["handler", "test", "app"]), "more.c:1");
    assert_contains(project.cli_error(&["handler", "build", "app"]), "more.c:1");
    assert_eq!(fs::read(project.path("app/handler.wasm")).unwrap(), module);
}
