//! Runs the example as a user would.

use std::process::Command;

#[test]
fn a_resumed_training_ends_exactly_where_an_unbroken_one_does() {
    let output = Command::new(env!("CARGO_BIN_EXE_loader-alone")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let result = |name| printed.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    assert_eq!(result("resumed: "), result("unbroken: "));
    assert!(result("resumed: ").ends_with("after 1173 steps"), "{printed}");
    let slope: f64 = result("resumed: y = ").split(' ').next().unwrap().parse().unwrap();
    assert!((slope - 3.0).abs() < 0.05, "{printed}");
}
