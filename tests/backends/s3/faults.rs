//! A store that is slow, fails, loses replies or is away for a while.

use std::time::{Duration, Instant};

use neap_tests::proxy::Faults;
use rustix::process::Signal;

use crate::{project::wait_until, site::Site, tables::sample};

const WAITS_FOR_GO: &str = "cat > rows$NEAP_INDEX; echo $NEAP_INDEX >> ran; until [ -e go ]; do sleep 0.05; done; cat rows$NEAP_INDEX";

fn flaky() -> Faults {
    Faults { unavailable_share: 0.2, lost_reply_share: 0.2, ..Faults::default() }
}

#[test]
fn a_flaky_store_costs_no_retry() {
    let site = Site::new();
    site.proxy.set(flaky());
    let words = "map @/in --out @/out --shards 12 --retries 0 --overwrite";
    site.neap(words, r#"exec "$NEAP" add-column int32,int64"#).ok();
    assert_eq!(site.read_output("out").project(&[0, 1, 2]).unwrap(), sample());
    site.neap(words, "cat").ok();
    assert_eq!(site.read_output("out"), sample());
    let counts = site.proxy.counts();
    assert!(counts.unavailable > 10 && counts.lost_replies > 10, "{counts:?}");
}

#[test]
fn a_lost_reply_to_a_claim_or_a_manifest_is_not_a_rival() {
    let site = Site::new();
    site.proxy.set(Faults { lost_reply_share: 0.5, ..Faults::default() });
    let stage = |it| format!("[[stage]]\ncommand = [\"true\"]\noutput = \"@/out/{it}\"\n");
    site.project.write("job.toml", site.expand(&(0..4).map(stage).collect::<String>()));
    site.neap("run job.toml --retries 0", "").ok();
    assert_eq!(site.names("out").len(), 8);
}

#[test]
fn a_large_file_goes_up_in_parts_through_faults() {
    let site = Site::new();
    let bytes = Vec::from_iter((0..5_000_000_u64).flat_map(u64::to_le_bytes));
    site.project.write("large", &bytes);
    site.proxy.set(flaky());
    site.neap("run --out @/out --retries 0", r#"cp large "$NEAP_OUTPUT""#).ok();
    assert_eq!(site.names("out"), ["_SUCCESS", "_neap/owner", "large"]);
    assert!(site.get("out/large") == bytes);
}

#[test]
fn an_outage_longer_than_a_requests_patience_costs_no_retry() {
    let site = Site::new();
    let running =
        site.start("map @/in --out @/out --shards 3 --workers 2 --retries 0", WAITS_FOR_GO);
    wait_until("two tasks have their rows", || site.project.lines("ran").len() == 2);
    site.proxy.set(Faults { black_hole: true, ..Faults::default() });
    site.project.write("go", "");
    // Each upload is sent twice before its failure is reported.
    wait_until("both uploads have failed", || site.proxy.counts().swallowed > 4);
    site.proxy.set(Faults::default());
    running.wait().ok();
    assert_eq!(site.read_output("out"), sample());
}

#[test]
fn publishing_waits_for_the_store() {
    let site = Site::new();
    let running = site.start("run --out @/out", "touch ran; until [ -e go ]; do sleep 0.05; done");
    wait_until("the task runs", || site.project.path("ran").exists());
    site.proxy.set(Faults { unavailable_share: 1.0, ..Faults::default() });
    site.project.write("go", "");
    wait_until("it says why it waits", || running.stderr().contains("waiting for the store"));
    site.proxy.set(Faults::default());
    running.wait().ok();
    assert_eq!(site.names("out"), ["_SUCCESS", "_neap/owner"]);
}

#[test]
fn an_interrupt_does_not_wait_out_an_outage() {
    let site = Site::new();
    let words = "run --count 2 --workers 2 --out @/out";
    let script =
        r#"echo >> ran; until [ -e go ]; do sleep 0.05; done; touch "$NEAP_OUTPUT/$NEAP_INDEX""#;
    let mut running = site.start(words, script);
    wait_until("both tasks run", || site.project.lines("ran").len() == 2);
    site.proxy.set(Faults { delay: Duration::from_millis(200), ..Faults::default() });
    let reads = site.proxy.counts().reads;
    site.project.write("go", "");
    wait_until("publishing begins", || site.proxy.counts().reads > reads);
    site.proxy.set(Faults { black_hole: true, ..Faults::default() });
    let began = Instant::now();
    running.signal(Signal::INT);
    running.wait().ends(130, "");
    assert!(began.elapsed() < Duration::from_secs(25), "{:?}", began.elapsed());
    site.proxy.set(Faults::default());
    site.neap(words, script).ok();
    assert_eq!(site.names("out"), ["0", "1", "_SUCCESS", "_neap/owner"]);
}

#[test]
fn every_row_comes_once_when_the_controller_is_killed_while_it_publishes() {
    let site = Site::new();
    site.proxy.set(Faults { delay: Duration::from_millis(20), ..Faults::default() });
    let words = "map @/in --out @/out --shards 12 --workers 2";
    for _ in 0..3 {
        let (deletes, mut running) = (site.proxy.counts().deletes, site.start(words, "cat"));
        wait_until("a rename is half done", || {
            site.proxy.counts().deletes > deletes || !running.is_running()
        });
        running.signal(Signal::KILL);
        running.wait();
    }
    let last = site.neap(words, "cat");
    assert!(last.code == 0 || last.stderr.contains("already holds a finished"), "{}", last.stderr);
    // A killed sweep, or a late upload, may leave something hidden.
    let hidden = site.names("out/_neap").into_iter().filter(|name| name != "owner");
    hidden.for_each(|name| site.delete(&format!("out/_neap/{name}")));
    assert_eq!(site.read_output("out"), sample());
}

#[test]
fn many_files_are_published_together() {
    let (site, delay) = (Site::new(), Duration::from_millis(50));
    site.proxy.set(Faults { delay, ..Faults::default() });
    let began = Instant::now();
    site.neap(
        "run --count 2 --out @/out",
        r#"cd "$NEAP_OUTPUT"; touch $(seq -f $NEAP_INDEX-%g 100)"#,
    )
    .ok();
    let (elapsed, counts) = (began.elapsed(), site.proxy.counts());
    assert_eq!(site.names("out").len(), 202);
    let in_turn = delay * (counts.reads + counts.writes + counts.deletes) as u32;
    assert!(elapsed < in_turn / 4, "{elapsed:?} for {counts:?}");
}
