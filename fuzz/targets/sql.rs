//! The lexer finds only real parameters, and nothing can follow a statement that it passes.

#![no_main]

use hookmoor_fuzz::lexer::holes;

libfuzzer_sys::fuzz_target!(|sql: &str| {
    let numbers = |sql: &str| holes(sql).map(|all| Vec::from_iter(all.iter().map(|it| it.number)));
    assert_eq!(numbers(sql), numbers(&format!("/* $1 /* ; */ */ -- $2\n{sql}")));
    assert!(holes(&format!("COMMIT {sql}")).is_err());

    let Ok(found) = holes(sql) else { return };
    assert!(found.is_sorted_by(|a, b| a.at.end <= b.at.start));
    for hole in &found {
        let digits = sql[hole.at.clone()].strip_prefix('$').unwrap();
        assert!(!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()));
    }
    // A parameter after it shows only if it leaves no string or comment open.
    if holes(&format!("{sql}\n$1")) != Ok(found) {
        assert!(holes(&format!("{sql}\n;COMMIT")).is_err());
    }
});
