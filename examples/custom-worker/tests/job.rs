//! Runs the example's job in a copy of its folder.

use std::{env, fs, iter::repeat_n, os::unix::fs::symlink, path::PathBuf, process::Command};

#[test]
fn the_job_corrects_every_reading_and_loads_its_offsets_once() {
    let example = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap());
    let copy = tempfile::tempdir().unwrap();
    symlink(example.join("../quickstart"), copy.path().join("quickstart")).unwrap();
    fs::create_dir(copy.path().join("job")).unwrap();
    for name in ["job.toml", "offsets.csv"] {
        fs::copy(example.join(name), copy.path().join("job").join(name)).unwrap();
    }
    let run = |words: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_custom-worker"));
        command.args(words.split(' ')).current_dir(&copy);
        let output = command.env_remove("NEAP_STATE").env_remove("NEAP_CONFIG").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let celsius = |input: &str| -> Vec<Option<f64>> {
        let rows = run(&format!("data cat {input} --format csv"));
        rows.lines().skip(1).map(|row| row.rsplit(',').next()?.parse().ok()).collect()
    };

    run("run job/job.toml --workers 1");
    let offsets =
        [Some(-0.5), Some(0.25), Some(1.0), None].into_iter().flat_map(|it| repeat_n(it, 365 * 24));
    let readings = celsius("quickstart/readings").into_iter().zip(offsets);
    let expected: Vec<_> = readings.map(|(celsius, offset)| Some(celsius? + offset?)).collect();
    assert_eq!(expected.len(), 4 * 365 * 24);
    assert!(celsius("job/out/calibrated") == expected);
    assert_eq!(run("logs calibrate").matches("loaded the offsets of 3 stations").count(), 1);
}
