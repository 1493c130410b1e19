//! Locations, listings and footers.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;

use futures::executor::block_on;
use neap_data::arrow::array::{
    Int8Array, StringArray, TimestampMillisecondArray, TimestampSecondArray,
};
use neap_data::{Listing, Location};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::file::properties::WriterProperties;

use crate::support::*;

fn names(listing: &Listing, base: &Path) -> String {
    let names = listing
        .objects()
        .iter()
        .map(|object| object.to_string().replace(&format!("{}/", base.display()), ""));
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn folders_and_globs_list_their_data_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path();
    for name in [
        "d/b.pq",
        "d/a.pq",
        "d/s/c.pq",
        "d/_x/e.pq",
        "d/.f.pq",
        "d/_SUCCESS",
        "d/README.md",
        "d/LICENSE",
        "d/license.csv",
        "g[1]",
    ] {
        put(base, name, "");
    }
    for (input, expected) in [
        ("d", "d/a.pq d/b.pq d/license.csv d/s/c.pq"),
        ("./d/s/../*.pq", "d/a.pq d/b.pq"),
        ("d/**/*.pq", "d/a.pq d/b.pq d/s/c.pq"),
        ("*/[s]", "d/s/c.pq"),
        ("d/_*/?.pq", "d/_x/e.pq"),
        ("d/_x/", "d/_x/e.pq"),
        ("d/.f.pq", "d/.f.pq"),
        ("g[1]", "g[1]"),
    ] {
        assert_eq!(names(&list(base, input).unwrap(), base), expected, "{input}");
    }
    let inputs = ["d/s", "d/a.pq"].map(|input| Location::parse(input, base).unwrap());
    assert_eq!(names(&block_on(Listing::of(&inputs)).unwrap(), base), "d/s/c.pq d/a.pq");
}

#[test]
fn a_location_reads_back_from_its_text() {
    let folder = tempfile::tempdir().unwrap();
    for odd in ["plain", "a b", "100%", "%2A", "x#y", "café", "[ab]", "what?", "*"] {
        let (base, file) = (folder.path().join(odd), format!("{odd}.parquet"));
        put(&base, &file, parquet(&[id_table(0..2)]));
        for input in [".", &file, &format!("{}*", glob::Pattern::escape(odd))] {
            let location = Location::parse(input, &base).unwrap();
            let text = location.to_string();
            assert_eq!(
                Location::parse(&text, Path::new("/elsewhere")).unwrap(),
                location,
                "{text}"
            );
            assert_eq!(read_all(Path::new("/elsewhere"), &text).unwrap(), id_table(0..2), "{text}");
        }
        assert_eq!(Location::parse(".", &base).unwrap().local_path(), Some(&*base));
    }
}

#[test]
fn an_input_covers_the_folders_it_would_read() {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path();
    put(base, "in/deep/part-00007.parquet", "");
    symlink(base.join("in/deep"), base.join("link")).unwrap();
    symlink("in/later", base.join("dangling")).unwrap();
    for (input, out, expected) in [
        ("in", "in", true),
        ("in", "in/new/newer", true),
        ("in", "input", false),
        ("in", "in/../out", false),
        ("in", "new/../in/out", true),
        ("in", "in/_out", false),
        ("in", "link/out", true),
        ("in", "link/../out", true),
        ("in", "dangling", true),
        ("link", "in/deep/out", true),
        ("in/*.parquet", "in", true),
        ("in/*.parquet", "in/out", false),
        ("in/**/*.parquet", "in/out", true),
        ("in/2013-*.parquet", "in", false),
        ("in/deep/part-00007.parquet", "in/deep", true),
    ] {
        assert_eq!(
            Location::parse(input, base).unwrap().covers(&base.join(out)),
            expected,
            "{input} and {out}"
        );
    }
}

#[test]
fn wrong_inputs_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path();
    for name in ["mixed/a.parquet", "linked/a.parquet", "looped/a.parquet"] {
        put(base, name, parquet(&[id_table(0..2)]));
    }
    put(base, "mixed/b.csv", "id\n1\n2\n3\n4\n");
    put(base, "empty/_SUCCESS", "");
    symlink("gone", base.join("linked/b.parquet")).unwrap();
    symlink(".", base.join("looped/again")).unwrap();

    assert_refused(open(base, "absent"), &["absent", "no such file"]);
    assert_refused(open(base, ""), &["empty"]);
    assert_refused(open(base, "empty"), &["empty", "no data files"]);
    assert_refused(open(base, "mixed/*.pq"), &["*.pq", "matches no files"]);
    assert_refused(open(base, "mixed/[a"), &["not a valid glob"]);
    assert_eq!(open(base, "mixed").unwrap().rows(), 6);
    assert_refused(open(base, "linked"), &["b.parquet", "broken link"]);
    assert!(open(base, "looped").is_err());
    assert_refused(Location::parse("ftp://host/key", base), &["ftp://", "not supported"]);
    assert_refused(Location::parse("file://relative", base), &["absolute"]);

    let select = |columns: &[&str]| open_columns(base, "mixed/a.parquet", columns);
    assert_refused(select(&["ID"]), &["no column `ID`", "did you mean `id`"]);
    assert_refused(select(&["distance"]), &["it has `id`"]);
    assert_refused(select(&["id", "id"]), &["twice"]);
}

#[test]
fn schemas_unite_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path();
    let text = || Arc::new(StringArray::from(vec!["b"]));
    put(base, "a.parquet", parquet(&[id_table(0..2)]));
    put(
        base,
        "b.parquet",
        parquet(&[table([("note", text()), ("id", Arc::new(Int8Array::from(vec![2])))])]),
    );
    assert_eq!(
        describe(&read_all(base, ".").unwrap()),
        "id Int64: 0 | 1 | 2; note Utf8: null | null | b"
    );

    let notes = open_columns(base, ".", &["note"]).unwrap();
    assert_eq!(
        describe(&drain(neap_data::Loader::builder().batch_size(3).read(&notes)).unwrap()[0]),
        "note Utf8: null | null | b"
    );

    put(base, "c.parquet", parquet(&[table([("id", text())])]));
    assert_failed(open(base, "."), &["`id` is Int64", "a.parquet", "but Utf8", "c.parquet"]);
}

#[test]
fn broken_files_fail_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let whole = parquet(&[id_table(0..100)]);
    let absurd = [&whole[..whole.len() - 8], b"\xff\xff\xff\x7fPAR1"].concat();
    let cases: [(&[u8], &str); 5] = [
        (&whole[..whole.len() / 2], "truncated"),
        (&whole[..5], "truncated"),
        (b"", "truncated"),
        (b"<html>Not found</html>", "not a Parquet file"),
        (&absurd, "footer is damaged"),
    ];
    for (bytes, cause) in cases {
        put(folder.path(), "bad.parquet", bytes);
        assert_failed(open(folder.path(), "."), &["bad.parquet", cause]);
    }
}

#[test]
fn a_zone_survives_when_seconds_were_stored_as_milliseconds() {
    let stored = table([(
        "at",
        Arc::new(TimestampMillisecondArray::from(vec![1_000]).with_timezone("UTC")),
    )]);
    let written = table([(
        "at",
        Arc::new(TimestampSecondArray::from(vec![1]).with_timezone("Europe/Paris")),
    )]);
    let mut properties = WriterProperties::default();
    add_encoded_arrow_schema_to_metadata(written.schema_ref(), &mut properties);
    let options =
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), stored.schema(), options).unwrap();
    writer.write(&stored).unwrap();

    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "a", writer.into_inner().unwrap());
    let expected = "at Timestamp(ms, \"Europe/Paris\"): 1970-01-01T01:00:01+01:00";
    assert_eq!(describe(&read_all(folder.path(), "a").unwrap()), expected);
}
