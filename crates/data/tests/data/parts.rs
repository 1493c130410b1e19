//! A rank's share, cut into parts for several processes.

use fastrand::Rng;
use neap_data::Loader;

use crate::support::assert_refused;
use crate::tables::{Settings, random_files, rest, sorted, take};

#[test]
fn parts_have_the_rows_of_their_rank_in_as_many_batches_and_resume_exactly() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let (_folder, dataset) = random_files(random);
        let settings = Settings { drop_last: false, ..Settings::random(random) };
        let (world, count) = (random.usize(1..4), random.usize(2..6));
        let rank = random.usize(..world);
        let whole = rest(&mut settings.builder(random, rank, world).read(&dataset).unwrap());
        let mut together = Vec::new();
        for index in 0..count {
            let stop = random.usize(..4);
            let mut open =
                || settings.builder(random, rank, world).part(index, count).read(&dataset).unwrap();
            let (batches, mut stopped, mut resumed) = (rest(&mut open()), open(), open());
            assert_eq!(stopped.batches(), Some(batches.len() as u64), "seed {seed}");
            let first = take(&mut stopped, stop.min(batches.len()));
            resumed.restore(&stopped.state().to_string().parse().unwrap()).unwrap();
            assert_eq!([first, rest(&mut resumed)].concat(), batches, "seed {seed}");
            together.extend(batches);
        }
        assert_eq!(together.len(), whole.len(), "seed {seed}");
        assert_eq!(sorted(together.concat()), sorted(whole.concat()), "seed {seed}");
    }
}

#[test]
fn parts_go_on_from_a_state_without_parts_but_not_from_each_other() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let (_folder, dataset) = random_files(random);
        let settings = Settings { drop_last: false, ..Settings::random(random) };
        let mut open = |index, count| {
            settings.builder(random, 0, 1).part(index, count).read(&dataset).unwrap()
        };
        let mut whole = open(0, 1);
        let steps = whole.batches().unwrap() as usize / 2;
        let mut seen = take(&mut whole, steps).concat();
        for index in 0..3 {
            let mut part = open(index, 3);
            part.restore(&whole.state()).unwrap();
            if part.batches() > Some(0) {
                seen.extend(take(&mut part, 1).concat());
                assert_refused(open(0, 2).restore(&part.state()), &["one worker's part"]);
            }
            seen.extend(rest(&mut part).concat());
        }
        assert!(sorted(seen).into_iter().eq(0..dataset.rows() as i64), "seed {seed}");
        assert_refused(Loader::builder().part(2, 2).read(&dataset), &["no part 2"]);
    }
}
