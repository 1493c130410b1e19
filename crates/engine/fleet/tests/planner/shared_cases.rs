//! Prices on the benchmark's cases.

use std::{fs, path::Path};

use neap_cloud::Offering;
use neap_types::{Money, Resources};
use serde_json::Value;

use crate::case::Case;

fn read(json: &Value) -> Case {
    let resources = |it: &Value| {
        format!("cpu={},memory={}GiB,gpu={}", it["cpu"], it["memory_gib"], it["gpu"])
            .parse()
            .unwrap()
    };
    let list = |key: &str| json[key].as_array().unwrap().iter();
    let counted = |key, field: &str| -> Vec<(Resources, u64)> {
        list(key).map(|it| (resources(&it[field]), it["count"].as_u64().unwrap())).collect()
    };
    let offering = |it: &Value| {
        let price = Money::from_units(it["price"].as_f64().unwrap()).unwrap();
        Offering::new("pool", it["name"].as_str().unwrap(), resources(&it["resources"]), price)
    };
    let (demands, rooms) = (counted("demand", "resources"), counted("existing", "free"));
    Case {
        offerings: list("node_types").map(offering).collect(),
        demands,
        rooms,
        ..Case::default()
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_case_is_within_two_percent_of_the_best_known() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/bench/cases");
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let json: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let plan = read(&json).solve();
        let allowed =
            json["lower_bound"].as_f64().unwrap()..=1.02 * json["best_known"].as_f64().unwrap();
        assert_eq!(plan.unmet, [], "{}", file.display());
        assert!(allowed.contains(&plan.price.as_units()), "{}: {}", file.display(), plan.price);
    }
}
