//! Objects, prefixes and globs as inputs.

use std::fs;

use serde_json::Value;

use crate::{
    site::Site,
    tables::{ROWS, read_output, sample},
};

#[test]
fn objects_prefixes_and_globs_are_read() {
    let site = Site::new();
    site.put("in/_SUCCESS", "");
    site.put("in/empty-folder", "");
    site.put("input/0.parquet", site.get("in/0.parquet"));
    site.put("odd é/50%/a#1.parquet", site.get("in/0.parquet"));
    for (inputs, rows) in [
        ("@/in", ROWS),
        ("@/in/", ROWS),
        ("@/in/1.parquet", 400),
        ("@/in/[01].parquet", 800),
        ("@/*/0.parquet", 800),
        ("@/odd%20é", 400),
        ("@/in/0.parquet in/1.parquet", 800),
    ] {
        let info = site.neap(&format!("data info {inputs} --json"), "").ok().json();
        assert_eq!(info["rows"], rows, "{inputs}");
    }
    site.neap("data info @/i", "").ends(2, "no such object");
    site.neap("data info @/in/*.csv", "").ends(2, "the glob matches no files");
}

#[test]
fn the_loader_gives_the_same_rows_as_from_a_folder() {
    let site = Site::new();
    for options in ["", "--shuffle-rows 500 --seed 3 --batch-size 64"] {
        let cat = |input| site.neap(&format!("data cat {input} --format csv {options}"), "").ok();
        assert_eq!(cat("@/in").text(), cat("in").text());
    }
    assert_eq!(site.neap("data bench @/in --json", "").ok().json()["rows"], ROWS);
    site.put("text/day=1/a.csv", "id\n1\n2\n");
    assert_eq!(site.neap("data cat @/text --format csv", "").ok().text(), "id,day\n1,1\n2,1\n");
}

#[test]
fn the_manifest_names_the_versions_that_were_read() {
    let site = Site::new();
    site.neap("map @/in --out out --shards 3 -- cat", "").ok();
    assert_eq!(read_output(&site.project, "out"), sample());
    let manifest: Value = serde_json::from_str(&site.project.read("out/_SUCCESS")).unwrap();
    let input = &manifest["parts"][1]["inputs"][0];
    assert_eq!(input["url"], site.expand("@/in/1.parquet"));
    assert_eq!(input["version"].as_str().unwrap().len(), 32);
}

#[test]
fn an_object_that_changes_under_a_job_is_not_read() {
    let site = Site::new();
    let words = "map @/in --out @/out --shards 3 --workers 1 --retries 0";
    let script = "touch started; until [ -e go ]; do sleep 0.05; done; cat";
    let running = site.start(words, script);
    crate::project::wait_until("a task runs", || site.project.path("started").exists());
    // Of the same size, so that only the version tells.
    let mut changed = fs::read(site.project.path("in/2.parquet")).unwrap();
    changed[100] ^= 1;
    site.put("in/2.parquet", changed);
    site.project.write("go", "");
    running.wait().ends(1, "changed after it was listed");
    site.neap(words, script).ends(2, "the input has changed");
}
