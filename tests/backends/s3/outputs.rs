//! Publishing to a prefix.

use arrow::{array::AsArray, datatypes::Int64Type};

use crate::{
    site::Site,
    tables::{ROWS, sample},
};

const MAP: &str = "map @/in --out @/out --shards 3 --workers 1 --retries 0";
/// The last task fails until there is a file `fixed`.
const FAILS_AT_FIRST: &str = "echo $NEAP_INDEX >> ran; [ $NEAP_INDEX != 2 -o -e fixed ] && cat";

/// A site whose job has published two parts of three, and failed.
fn with_unfinished_job() -> Site {
    let site = Site::new();
    site.neap(MAP, FAILS_AT_FIRST).ends(1, "task 2");
    assert_eq!(site.names("out"), ["_neap/owner", "part-00000.parquet", "part-00001.parquet"]);
    site.project.write("fixed", "");
    site
}

#[test]
fn a_finished_result_is_replaced_only_on_request() {
    let site = Site::new();
    site.neap("map @/in --out @/out/ --shards 5 -- cat", "").ends(0, &site.expand("result: @/out"));
    assert_eq!(site.read_output("out"), sample());
    site.put("output/kept", "x");
    site.neap("map @/in --out @/out -- cat", "").ends(2, "already holds a finished result");
    site.neap("map in/0.parquet --out @/out --shards 2 --overwrite -- cat", "").ok();
    assert_eq!(site.read_output("out"), sample().slice(0, 400));
    assert_eq!(site.names("output"), ["kept"]);
    site.project.assert_nothing_runs();
}

#[test]
fn a_strangers_objects_are_kept() {
    let site = Site::new();
    site.put("out/notes/today.txt", "mine");
    site.neap("map @/in --out @/out -- cat", "").ends(2, "Neap did not write");
    for _ in 0..2 {
        site.neap("map @/in --out @/out --overwrite -- cat", "").ok();
    }
    assert_eq!(site.get("out/notes/today.txt"), b"mine");
}

#[test]
fn an_output_and_an_input_must_be_apart() {
    let site = Site::new();
    site.neap("map @/in --out @/in/out -- cat", "").ends(2, "the output is inside the input");
    site.neap("map @/*/*.parquet --out @/out -- cat", "").ends(2, "the output is inside the input");
    site.neap("map @/in --out @ --overwrite -- cat", "").ends(2, "the input is inside the output");
    assert_eq!(site.proxy.counts().writes, 0);
    site.neap("map @/in --out @/in-mapped -- cat", "").ok();
}

#[test]
fn parts_are_rewritten_to_the_united_schema() {
    let site = Site::new();
    let script = r#"echo $NEAP_INDEX >> ran; exec "$NEAP" add-column int32,int64,int32"#;
    site.neap("map @/in --out @/a%20b%2A --shards 3", script).ok();
    let expected: Vec<_> = (0..ROWS as i64).map(|id| id * 2).collect();
    let output = site.read_output("a b*");
    assert_eq!(output["extra"].as_primitive::<Int64Type>().values(), &expected[..]);
    assert_eq!(site.project.lines("ran"), ["0", "1", "2"]);
}

#[test]
fn a_stage_waits_for_the_prefix_that_it_reads() {
    let site = Site::new();
    let job = r#"
        [[stage]]
        name = "second"
        input = "@/first/*.parquet"
        output = "@/second"
        command = ["cat"]

        [[stage]]
        name = "first"
        input = "@/in/"
        output = "@/first/"
        command = ["cat"]
    "#;
    site.project.write("job.toml", site.expand(job));
    site.neap("plan job.toml", "").ok();
    site.neap("run job.toml", "").ok();
    assert_eq!(site.read_output("second"), sample());
}

#[test]
fn files_keep_their_names_unless_a_bucket_cannot_hold_them() {
    let site = Site::new();
    let script = r#"cd "$NEAP_OUTPUT"; mkdir -p 'a b'; echo x > 'a b/é%20#+?.txt'; : > empty"#;
    site.neap("run --out @/out", script).ok();
    assert_eq!(site.names("out"), ["_SUCCESS", "_neap/owner", "a b/é%20#+?.txt", "empty"]);
    assert_eq!(site.get("out/a b/é%20#+?.txt"), b"x\n");
    let script = r#"touch "$NEAP_OUTPUT/$(printf 'a\tb')""#;
    site.neap("run --out @/odd --retries 0", script).ends(1, "cannot be a name in a bucket");
    assert_eq!(site.names("odd"), ["_neap/owner"]);
}

#[test]
fn a_resume_finishes_a_rename_that_was_cut_short_and_redoes_a_missing_part() {
    let site = with_unfinished_job();
    site.unfinish_rename("out", "part-00000.parquet");
    site.delete("out/part-00001.parquet");
    site.neap(MAP, FAILS_AT_FIRST).ok();
    assert_eq!(site.read_output("out"), sample());
    assert_eq!(site.project.lines("ran"), ["0", "1", "1", "2", "2"]);
}

#[test]
fn overwriting_removes_both_halves_of_a_rename() {
    let site = with_unfinished_job();
    site.unfinish_rename("out", "part-00001.parquet");
    site.neap("map @/in --out @/out --shards 1 --overwrite -- cat", "").ok();
    assert_eq!(site.read_output("out"), sample());
}

#[test]
fn a_strangers_object_of_the_same_size_is_not_taken_for_a_copy() {
    let site = with_unfinished_job();
    site.unfinish_rename("out", "part-00000.parquet");
    site.put("out/part-00000.parquet", vec![0; site.get("out/part-00000.parquet").len()]);
    site.neap(MAP, FAILS_AT_FIRST).ends(2, "Neap did not write");
}

#[test]
fn another_state_cannot_use_a_claimed_prefix() {
    let site = with_unfinished_job();
    site.neap("--state other map @/in --out @/out -- cat", "").ends(2, "of another state");
}
