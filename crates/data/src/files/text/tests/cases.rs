//! Files as people save them, with what they hold.

use arrow::datatypes::{DataType, Field, TimeUnit};

use super::*;

#[track_caller]
fn each(name: &str, cases: &[(&str, &str, &str)]) {
    for (text, settings, expected) in cases {
        check(&[(name, text.as_bytes())], settings, None, expected);
    }
}

#[test]
fn one_table_in_many_dialects() {
    let texts = [
        "id,name,x\n1,Zoë,1.5\n2,Al,\n",
        "id,name,x\r\n1,Zoë,1.5\r2,Al,NA",
        "id;name;x\n1;Zoë;1,5\n2;Al;n/a\n",
        "id\tname\tx\n1\tZoë\t1.5\n2\tAl\t\n",
        "id|name|x\n1|Zoë|1.5\n2|Al|\n",
        "sep=;\r\nid;name;x\n1;Zoë;1.5\n2;Al;\n",
        "\n\nid,name,x\n\n1,Zoë,1.5\n  \n,,\n2,Al,\n,,\n\n",
        "Report, 2024\n\nid;name;x\n1;Zoë;1,5\n2;Al;\n",
        "Report\nid,name,x\n1,Zoë,1.5\n2,Al,\n",
        "Report,,\nBy,me,\n,,\nid,name,x\n1,Zoë,1.5\n2,Al,\n",
        "# made by a, b, c, d\nid,name,x\n1,Zoë,1.5\n2,Al,\n",
        "id,name,x,\n1,Zoë,1.5,\n2,Al,,\n",
        "id,name,x\n1,Zoë,1.5,\n2,Al,,\n",
        "id,name,x,,\n1,Zoë,1.5\n2,Al,\n",
        "id , name, x\n1, \"Zoë\" , 1.5\n2, Al , \n",
        "\"id\",\"name\",\"x\"\n\"1\",\"Zoë\",\"1.5\"\n\"\",\"\",\"\"\n\"2\",\"Al\",\"\"\n",
        "{\"id\":1,\"name\":\"Zoë\",\"x\":1.5}\n\n{\"name\":\"Al\",\"id\":2}",
        " [{\"id\":1,\"name\":\"Zo\\u00eb\",\"x\":1.5},{\"id\":2,\"name\":\"Al\",\"x\":null}]\n",
        "{\r\n \"id\": 1,\r\n \"name\": \"Zoë\", \"x\": 1.5\r\n}{\"id\":2,\r\"name\":\"Al\"}",
    ];
    for stored in texts.into_iter().flat_map(stored_forms) {
        check(
            &[("t", &stored)],
            "",
            None,
            "id Int64: 1, 2 | name Utf8: Zoë, Al | x Float64: 1.5, ~",
        );
    }
}

#[test]
fn headers() {
    each(
        "t.csv",
        &[
            ("", "", ""),
            ("\u{feff}\n", "", ""),
            ("a,b", "", "a Null:  | b Null: "),
            (",a\n0,x\n", "", "column_1 Int64: 0 | a Utf8: x"),
            ("a,a,a_2\n1,2,3\n", "", "a Int64: 1 | a_3 Int64: 2 | a_2 Int64: 3"),
            ("a,\n1,\n2,x\n", "", "a Int64: 1, 2 | column_2 Utf8: ~, x"),
            ("0,1\n5,6\n", "", "0 Int64: 5 | 1 Int64: 6"),
            ("land,2019,2020\nx,1,2\n", "", "land Utf8: x | 2019 Int64: 1 | 2020 Int64: 2"),
            ("x,1.5\ny,2\n", "", "error: line 1*header=false"),
            ("0,x\n1,y\n", "", "error: line 1*header=false"),
            ("x,1.5\ny,2\n", "header=false", "column_1 Utf8: x, y | column_2 Float64: 1.5, 2.0"),
            ("Size,,Mass,\na,b,c,d\n1,2,3,4\n", "", "error: *on line 2*skip_lines=1"),
            ("x,y\na,b\n1,2\n", "skip_lines=1", "a Int64: 1 | b Int64: 2"),
            ("name\nSmith, John\nDoe, Jane\n", "", "error: line 2*2 fields, but the table has 1"),
            ("a,b,c\n,kg,m\nx,1,2\nx,1,2\nx,1,2\n", "", "error: line 2 *units*header=true"),
            ("a,b\nx,1\ny,2\nTotal,3\n\n", "", "error: line 4 *totals=skip"),
            ("a,b\nx,1\ny,2\nTotal,3\n", "totals=skip", "a Utf8: x, y | b Int64: 1, 2"),
            ("a,b\nx,1\ny,2\nTotal,3\n", "totals=keep", "a Utf8: x, y, Total | b Int64: 1, 2, 3"),
            ("a,b\nTotal,1\ny,2\nTotal,3\n", "", "a Utf8: Total, y, Total | b Int64: 1, 2, 3"),
            ("a,b,c\n,kg,\nx,1,2\nx,1,2\nx,1,2\n", "", "error: line 2 *units"),
            ("tags\na;b\nc;d\n", "", "tags Utf8: a;b, c;d"),
            ("a\n1\n\"\"\n\n2\n", "", "a Int64: 1, ~, 2"),
        ],
    );
}

#[test]
fn titles_are_skipped() {
    let titles =
        ["Report\n", "Report,\n", "Report\n\n", "Report, 2024\n\n", "Report\nBy me\n", "# note\n"];
    for title in titles {
        let text = format!("{title}name,city\nAnn,Rome\nBob,Oslo\nCy,Bern\n");
        each("t.csv", &[(&text, "", "name Utf8: Ann, Bob, Cy | city Utf8: Rome, Oslo, Bern")]);
    }
    let keys = "Report,Sales\nBy,me\nYear,2024\n\na,b,c,d\n1,2,3,4\n";
    each("t.csv", &[(keys, "", "a Int64: 1 | b Int64: 2 | c Int64: 3 | d Int64: 4")]);
}

#[test]
fn what_could_be_a_table_is_no_title() {
    each(
        "t.csv",
        &[
            (
                "a,b,\nA,R,\nE,P,\n,,\nB,O,vip\nC,B,\n",
                "",
                "a Utf8: A, E, B, C | b Utf8: R, P, O, B | column_3 Utf8: ~, ~, vip, ~",
            ),
            (
                "a,b,\n,,\nB,O,vip\nC,1,\n",
                "",
                "a Utf8: B, C | b Utf8: O, 1 | column_3 Utf8: vip, ~",
            ),
            (",a\nx,y\nz,w\n", "", "column_1 Utf8: x, z | a Utf8: y, w"),
            ("a,b\n\nx,none\ny,1\n", "", "a Utf8: x, y | b Utf8: none, 1"),
            ("a,b\nA,R\n\nB,O,x\nC,B,y\n", "", "error: *on line 4*skip_lines=3"),
            ("a,b\nA,1\nB,2\n\nc,d,e,f\n1,2,3,4\n", "", "error: *on line 5*skip_lines=4"),
            ("review\ngood\n\nnice, really\nok, fine\n", "", "error: *on line 4*skip_lines=3"),
            ("Report\nBy me\n\nName;City\nAnn;Rome\n", "", "error: *on line 4*skip_lines=3"),
            ("a,b\r\r\nA,ok\r\r\nB,x, y\r\r\nC,x, y\r\r\n", "", "error: *3 fields"),
            ("name\nSmith,John\nDoe,Jane\nRoe,Al\nPoe,Ed\n", "", "error: line 2 *2 fields"),
            ("a,b,\nA,R,\n,,\nB,O,x\nC,B,y\n", "", "error: *on line 4*skip_lines=3"),
            ("Report,\nName,City\nAnn,Rome\n", "", "error: *on line 2*skip_lines=1"),
            ("a,\nB,x\nC,y\n", "header=true", "a Utf8: B, C | column_2 Utf8: x, y"),
        ],
    );
}

#[test]
fn values() {
    each(
        "t.csv",
        &[
            (
                "a,b\n1,1\n007,12345678901234567890\n",
                "",
                "a Utf8: 1, 007 | b Utf8: 1, 12345678901234567890",
            ),
            ("a,b\nTRUE,-0.0\nFalse,1e3\n", "", "a Boolean: true, false | b Float64: -0.0, 1000.0"),
            ("a,b\nDE,male\nNA,NA\n", "", "a Utf8: DE, NA | b Utf8: male, ~"),
            ("a,b\nDE,male\nNA,NA\n", "nulls=NA", "a Utf8: DE, ~ | b Utf8: male, ~"),
            ("a,b\n1,male\nNA,NA\n", "nulls=", "a Utf8: 1, NA | b Utf8: male, NA"),
            (
                "a,b,c\n1,x,x\n\"NA\",\"NA\",\"\"\n",
                "",
                "a Int64: 1, ~ | b Utf8: x, NA | c Utf8: x, ",
            ),
            (
                "a,b,c\n1,x,None\nNone,None,\n",
                "",
                "a Int64: 1, ~ | b Utf8: x, None | c Utf8: None, ~",
            ),
            ("a;b\n1,234;1.234\n", "", "a Utf8: 1,234 | b Utf8: 1.234"),
            ("a;b;c\n1,234;1.234;0,5\n", "", "a Float64: 1.234 | b Utf8: 1.234 | c Float64: 0.5"),
            (
                "a;b;c\n0,5;0.5;1,234\n1,234;1.234;1\n",
                "",
                "a Float64: 0.5, 1.234 | b Float64: 0.5, 1.234 | c Utf8: 1,234, 1",
            ),
            ("a\tb\tc\n0,5\t1,5\t0.5\n", "", "a Float64: 0.5 | b Float64: 1.5 | c Float64: 0.5"),
            ("a\tb\n3,10\t0.5\n", "", "a Utf8: 3,10 | b Float64: 0.5"),
            ("a;b\n1.234,5;1.234\n", "decimal=comma", "a Float64: 1234.5 | b Int64: 1234"),
            ("a,b\n\"1,234\",1.234\n", "", "a Utf8: 1,234 | b Float64: 1.234"),
            ("a,b\n\"1,234\",1.234\n", "decimal=point", "a Int64: 1234 | b Float64: 1.234"),
            ("a,b\n03/04/2024,2024/01/31\n", "", "a Utf8: 03/04/2024 | b Date32: 2024-01-31"),
            ("a;b\n3.4.2024;1,5\n", "dates=dmy", "a Date32: 2024-04-03 | b Float64: 1.5"),
            (
                "a\n3/4/2024 9:05\n2024-01-02 10:00\n",
                "dates=mdy",
                "a Timestamp(µs): 2024-03-04T09:05:00, 2024-01-02T10:00:00",
            ),
            ("a,b\n1,2\n3,x\0y\n", "", "a Int64: 1, 3 | b Utf8: 2, x\0y"),
            ("a,b\n1,x\0y\n2,x\0y\n", "", "a Int64: 1, 2 | b Utf8: x\0y, x\0y"),
            ("a,b\n1.50,2\n", "text_columns=a", "a Utf8: 1.50 | b Int64: 2"),
            ("a,b\n1.50,2\n", "text_columns=c", "error: *names `c`"),
            (
                "a,b\n5\" nail,\"x\"\"\r\n\"\"y\"\"\"\n",
                "",
                "a Utf8: 5\" nail | b Utf8: x\"\r\n\"y\"",
            ),
            ("a,b\n\"x\" y, z \n", "quotes=false trim=false", "a Utf8: \"x\" y | b Utf8:  z "),
        ],
    );
}

#[test]
fn written_rows_of_nulls_are_read_back() {
    for (rows, expected) in [
        ("{\"a\":1}\n{}\n{\"a\":3}", "a Int64: 1, ~, 3"),
        ("{}\n{\"s\":\"x\",\"a\":1,\"b\":2}", "s Utf8: ~, x | a Int64: ~, 1 | b Int64: ~, 2"),
    ] {
        let batch = load(&[("t.json", rows.as_bytes())], "", None, ONE_PASS, 1).unwrap();
        let mut text = crate::text::csv_header(batch.schema_ref());
        let mut writer = crate::text::RowWriter::csv(&batch).unwrap();
        (0..batch.num_rows()).for_each(|row| writer.write(row, &mut text).unwrap());
        check(&[("t.csv", &text)], "", None, expected);
    }
}

#[test]
fn json() {
    each(
        "t.json",
        &[
            ("[]", "", ""),
            (
                "{\"a\":[1,2.5],\"o\":{\"x\":1}}\n{\"o\":{\"y\":\"}\"},\"z\":true}",
                "",
                "a List(Float64): [1.0, 2.5], ~ | o Struct(\"x\": Int64, \"y\": Utf8): {x: 1, y: ~}, {x: ~, y: }} | z Boolean: ~, true",
            ),
            ("[{\"a\":1.50},{\"a\":\"x\"}]\n[{\"a\":[1]},]", "", "a Utf8: 1.50, x, [1]"),
            ("{\"a\":1}\n{\"a\":2\n{\"a\":3}\n", "", "error: line 2 *expected a comma"),
            ("{\"a\":1}\n{\"a\":\"x\n{\"a\":3}\n", "", "error: line 2 *a string that ends"),
            ("[\n{\"a\":1},\n{\n\"a\":x}]", "", "error: line 4 *starts on line 3"),
            ("[{\"a\":1},\n{\"a\":2}\n", "", "error: line 2 *never closed"),
            ("[{\"a\":1}\n{\"a\":2}]", "", "error: line 2 "),
            ("[1,2]", "", "error: line 1 *expected a JSON object"),
            ("{\"a\":1,\"a\":2}", "", "error: line 1 *twice"),
            (&"{\"a\":".repeat(99), "", "error: line 1 *30 levels"),
        ],
    );
}

#[test]
fn bad_rows() {
    each(
        "t.csv",
        &[
            (
                "a,b\r\n\"x\r\ny\",1\r\n1,2,3\r\n1\r\n",
                "",
                "error: line 4 (`1,2,3`): it has 3 fields",
            ),
            ("a,b\n1,2\n3", "", "error: line 3 (`3`): it has 1 field,"),
            ("a,b\n1,2\n3,\"x\n4,5\n", "", "error: line 3 *never closed"),
            ("a,b\n1,\"x\"y\n", "", "error: line 2 *quotes=false"),
            (&"a,".repeat(10_001), "", "error: line 1 *10000 columns"),
        ],
    );
}

#[test]
fn what_is_no_table_or_is_damaged() {
    let rows = format!("a,b\n{}", "1,x\n".repeat(40_000));
    let late = |end: &[u8]| [rows.as_bytes(), end].concat();
    let cut = |packed: Vec<u8>| packed[..packed.len() - 3].to_vec();
    let cases: [(&str, &[u8], &str); 11] = [
        ("t.txt", b"Dear all,\nthis is prose, and so on, at length.\nBye\n", "error: *format=csv"),
        ("t.csv", b"PK\x03\x04....", "error: *Excel"),
        ("t.csv", b"\x89PNG\0\0\0\r", "error: *binary"),
        ("t.csv", b"<!DOCTYPE html>\n", "error: *HTML"),
        ("t.csv", b"a,b\n1,\xcf\xf0\xe8\xe2\xe5\xf2\n", "error: line 2 *encoding="),
        ("t.csv", b"a,b\n1,\xc3\xa9\n2,\xe9\n", "error: line 3 *not valid UTF-8"),
        ("t.csv", b"a,b\n1,\xe9\n2,\xc3\xa9\n", "error: line 3 *encoding="),
        ("t.csv", &late(b"1,\xe9\n2\n"), "error: line 40003 (`2`)"),
        ("t.csv.gz", &cut(gzip(b"a,b\n1,2\n")), "error: *gzip data is cut short"),
        ("t.csv.zst", &cut(zstd(b"a,b\n1,2\n")), "error: *zstd data is cut short"),
        ("t.csv.zst", b"\x28\xb5\x2f\xfd\x00\xa8\x01\0\0", "error: *2048 MiB"),
    ];
    for (name, bytes, expected) in cases {
        check(&[(name, bytes)], "", None, expected);
    }
    let batch = load(&[("t.csv", &late(b"1,\xe9\n"))], "", None, Sizes::of(0), 2).unwrap();
    assert_eq!(describe(Ok(batch.slice(40_000, 1))), "a Int64: 1 | b Utf8: é");
    check(&[("t.csv", b"a\n\x93\xfa\x96\x7b\n")], "encoding=shift_jis", None, "a Utf8: 日本");
}

#[test]
fn a_row_that_never_ends_is_refused() {
    for (name, start) in [("t.csv.zst", "a,b\n1,\""), ("t.json.zst", "{}\n{\"a\":\"")] {
        let packed = [zstd(start.as_bytes()), zstd(&vec![b'x'; 1 << 20]).repeat(1000)].concat();
        let found = describe(load(&[(name, &packed)], "", None, Sizes::of(0), 1));
        assert!(found.starts_with("error: line 2 ") && found.contains("64 MiB"), "{found}");
    }
}

#[test]
fn files_share_their_evidence() {
    let files: [File<'_>; 3] = [
        ("1.csv", b"a,b\n1.50,None\n"),
        ("2.tsv", b"b\ta\n1\t007\n"),
        ("3.jsonl", b"{\"b\":2.5,\"c\":1}"),
    ];
    check(&files, "", None, "a Utf8: 1.50, 007, ~ | b Float64: ~, 1.0, 2.5 | c Int64: ~, ~, 1");
}

#[test]
fn given_types_take_only_values_that_fit() {
    let list = DataType::new_fixed_size_list(DataType::Int8, 2, true);
    let point = DataType::Struct(vec![Field::new("x", DataType::Int8, true)].into());
    let points = DataType::new_list(point.clone(), true);
    let cases = [
        (
            "t.json",
            "{\"a\":{\"x\":1,\"y\":null},\"b\":2}",
            point.clone(),
            "a Struct(\"x\": Int8): {x: 1}",
        ),
        (
            "t.json",
            "{}\n{\"a\":{\"x\":1,\"y\":2}}",
            point,
            "error: line 2 *`a.y` is not in the schema",
        ),
        ("t.json", "{\"a\":[{\"y\":2}]}", points, "error: line 1 *`a.y` is not in the schema"),
        ("t.csv", "b,a\nx,1\ny,NA\n", DataType::Int8, "a Int8: 1, ~"),
        ("t.csv", "a\n1\n300\n", DataType::Int8, "error: line 3 *column `a` holds `300`*Int8"),
        ("t.csv", "a\n1.5\n", DataType::Int64, "error: line 2 *`1.5`"),
        ("t.csv", "a;b\n1,25;x\n", DataType::Decimal128(5, 2), "a Decimal128(5, 2): 1.25"),
        ("t.csv", "a;b\n1,250;x\n", DataType::Float64, "error: line 2 *`1,250`*decimal"),
        (
            "t.csv",
            "a\n2024-01-02\n",
            DataType::Timestamp(TimeUnit::Second, None),
            "a Timestamp(s): 2024-01-02T00:00:00",
        ),
        ("t.csv", "a\n1.0\n", DataType::LargeUtf8, "a LargeUtf8: 1.0"),
        ("t.json", "{\"a\":[1,2]}\n{\"a\":[1]}", list.clone(), "error: line 2 *`[1]`"),
        ("t.json", "{\"a\":[1,2.5]}", list, "error: line 1 *column `a` holds `2.5`"),
        ("t.json", "{\"a\":1,\"a\":2}", DataType::Int8, "error: line 1 *twice"),
    ];
    for (name, text, data_type, expected) in cases {
        let schema = Schema::new(vec![Field::new("a", data_type, true)]);
        check(&[(name, text.as_bytes())], "", Some(&schema), expected);
    }
    let required = Schema::new(vec![Field::new("a", DataType::Int8, false)]);
    check(&[("t.csv", b"a,b\n,1\n")], "", Some(&required), "error: line 2 *not nullable");
}

#[test]
fn options_are_checked_and_journalled() {
    let refusal = |key, value| TextOptions::default().set(key, value).unwrap_err().to_string();
    assert!(refusal("delimeter", ";").contains("did you mean delimiter?"));
    assert!(refusal("dates", "ymd").contains("give dmy or mdy"));
    let read: TextOptions =
        serde_json::from_str(r#"{"header":false,"skip_lines":2,"nulls":["-","?"]}"#).unwrap();
    assert_eq!(read, options("header=false skip_lines=2 nulls=-,?"));
    assert_eq!(read, serde_json::from_str(&serde_json::to_string(&read).unwrap()).unwrap());
    assert!(has_text_extension("file:///a/B.CSV.gz") && !has_text_extension("file:///a.csv/b.gz"));
}

#[test]
fn a_scan_can_move_between_threads() {
    fn is_send(_: impl Send) {}
    is_send(scan(&source(("t", b"")), &TextOptions::default(), None, &Cores::new(1, 1)));
}
