//! Each row comes once, and in the same order, whatever the threads, ranks and resumes.

use std::convert::Infallible;

use fastrand::Rng;
use futures::stream;
use neap_data::arrow::array::RecordBatch;
use neap_data::{Dataset, Even, Loader, LoaderBuilder, LoaderState, TextOptions};
use tempfile::TempDir;

use crate::support::*;
use crate::tables::*;

const SEEDS: u64 = 120;

fn through_text(state: &LoaderState) -> LoaderState {
    state.to_string().parse().unwrap()
}

/// Checks what all ranks of one epoch got together.
fn check_epoch(ranks: &[Vec<Vec<i64>>], rows: usize, settings: Settings, context: &str) {
    let Settings { batch_size, drop_last, even, .. } = settings;
    let world = ranks.len();
    for (rank, batches) in ranks.iter().enumerate() {
        let (last, full) = batches.split_last().unzip();
        assert!(full.unwrap_or_default().iter().all(|it| it.len() == batch_size), "{context}");
        assert!(last.is_none_or(|it| (1..=batch_size).contains(&it.len())), "{context}");
        let share = match even {
            Even::Drop => rows / world,
            Even::Pad => rows.div_ceil(world),
            _ => rows / world + usize::from(rank < rows % world),
        };
        let expected = if drop_last { share - share % batch_size } else { share };
        assert_eq!(batches.concat().len(), expected, "{context}");
    }
    let all = sorted(ranks.concat().concat());
    let mut distinct = all.clone();
    distinct.dedup();
    assert!(even == Even::Pad || distinct == all, "{context}");
    if !drop_last && even != Even::Drop {
        assert!(distinct.into_iter().eq(0..rows as i64), "{context}");
    }
}

/// Reads an epoch in stretches, each with a new loader.
fn with_resumes(random: &mut Rng, mut start: impl FnMut(&mut Rng) -> Loader) -> Vec<Vec<i64>> {
    let (mut loader, mut batches) = (start(random), Vec::new());
    for _ in 0..random.usize(1..6) {
        let wanted = random.choice([0, 1, 2, 5, 17, 60]).unwrap();
        batches.extend(take(&mut loader, wanted));
        if loader.epoch() > 0 {
            return batches;
        }
        let state = through_text(&loader.state());
        assert!(state.to_string().len() < 300, "{state}");
        loader = start(random);
        loader.restore(&state).unwrap();
    }
    batches.extend(rest(&mut loader));
    batches
}

#[test]
fn files_give_each_row_once_in_one_order_through_any_chain_of_resumes() {
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let ((folder, dataset), settings) = (random_files(random), Settings::random(random));
        let listing = list(folder.path(), ".").unwrap();
        let world = random.choice([1, 1, 2, 3, 5]).unwrap();
        let context = format!("seed {seed}, {world} ranks, {settings:?}");
        let mut ranks = Vec::new();
        for rank in 0..world {
            let mut loader = settings.builder(random, rank, world).read(&dataset).unwrap();
            let (announced, whole) = (loader.batches(), rest(&mut loader));
            assert_eq!(announced, Some(whole.len() as u64), "{context}");
            let resumed = with_resumes(random, |random| {
                let builder = settings.builder(random, rank, world);
                match random.bool() {
                    true => builder.read(&dataset).unwrap(),
                    false => builder.read_listing(&listing, dataset.schema()).unwrap(),
                }
            });
            assert_eq!(resumed, whole, "{context}");
            ranks.push(whole);
        }
        check_epoch(&ranks, dataset.rows() as usize, settings, &context);
        assert!(
            settings.shuffle_rows > 0
                || ranks.iter().all(|it| {
                    let ids = it.concat();
                    ids[..ids.len().saturating_sub(1)].is_sorted()
                }),
            "{context}"
        );
    }
}

fn of_blocks(builder: LoaderBuilder, blocks: Vec<RecordBatch>) -> Loader {
    let blocks = stream::iter(blocks.into_iter().map(Ok::<_, Infallible>));
    builder.read_stream(blocks, named_rows(0..0).schema()).unwrap()
}

#[test]
fn a_stream_gives_one_order_wherever_its_blocks_end() {
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let (settings, count) = (Settings::random(random), random.usize(..20));
        let (blocks, world) = (random_blocks(random, 0, count), random.usize(1..4));
        let rows = ids(&blocks).len();
        let context = format!("seed {seed}, {world} ranks, {settings:?}");
        let mut ranks = Vec::new();
        for rank in 0..world {
            let in_one = vec![named_rows(0..rows as i64)];
            let whole = rest(&mut of_blocks(settings.builder(random, rank, world), in_one));
            let start =
                |random: &mut _| of_blocks(settings.builder(random, rank, world), blocks.clone());
            assert_eq!(with_resumes(random, start), whole, "{context}");
            ranks.push(whole);
        }
        check_epoch(&ranks, rows, settings, &context);
    }
}

#[test]
fn any_ranks_state_goes_on_in_any_world_with_each_row_once() {
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let (_folder, dataset) = random_files(random);
        let even = random.choice([Even::Off, Even::Off, Even::Pad]).unwrap();
        let settings = Settings { drop_last: false, even, ..Settings::random(random) };
        let (mut state, mut seen, mut padding) = (None::<LoaderState>, Vec::new(), 0);
        let stages = random.usize(2..6);
        for stage in 1..=stages {
            let world = random.usize(1..5);
            let start = |rank| {
                let mut loader = settings.builder(random, rank, world).read(&dataset).unwrap();
                state.iter().for_each(|state| loader.restore(state).unwrap());
                loader
            };
            let mut loaders: Vec<_> = (0..world).map(start).collect();
            let steps = if stage == stages { usize::MAX } else { random.usize(..12) };
            loaders.iter_mut().for_each(|loader| seen.extend(take(loader, steps).concat()));
            padding += if even == Even::Pad { world - 1 } else { 0 };
            // A rank whose share is shorter may have run into the next epoch, and has no common step.
            loaders.retain(|loader| loader.epoch() == 0);
            let Some(any) = random.choice(&loaders) else { break };
            assert!(loaders.iter().all(|it| it.state() == any.state()), "seed {seed}");
            assert!(any.state().to_string().len() < 250 + 50 * stage, "{}", any.state());
            state = Some(through_text(&any.state()));
        }
        let (mut seen, rows) = (sorted(seen), dataset.rows() as usize);
        assert!(seen.len() <= rows + padding, "seed {seed}, {settings:?}");
        seen.dedup();
        assert!(seen.into_iter().eq(0..rows as i64), "seed {seed}, {settings:?}");
    }
}

#[test]
fn blocks_that_pass_through_resume_too() {
    for seed in 0..30 {
        let random = &mut Rng::with_seed(seed);
        let (_folder, dataset) = random_files(random);
        let resumed = with_resumes(random, |_| Loader::builder().read(&dataset).unwrap());
        assert!(resumed.concat().into_iter().eq(0..dataset.rows() as i64), "seed {seed}");
    }
}

/// Three files of two groups of five rows.
fn thirty_rows() -> (TempDir, Dataset) {
    let folder = tempfile::tempdir().unwrap();
    for first in [0, 10, 20] {
        let groups = [named_rows(first..first + 5), named_rows(first + 5..first + 10)];
        put(folder.path(), &format!("{first:02}.arrow"), ipc(&groups));
    }
    let dataset = open(folder.path(), ".").unwrap();
    (folder, dataset)
}

fn shuffled() -> LoaderBuilder {
    Loader::builder().batch_size(4).shuffle_rows(12).seed(7)
}

#[test]
fn each_epoch_and_seed_has_its_own_order_and_the_last_state_leads_on() {
    let (_folder, dataset) = thirty_rows();
    let mut loader = shuffled().read(&dataset).unwrap();
    let first = take(&mut loader, 8);
    let before_the_end = loader.state();
    assert!(rest(&mut loader).is_empty());
    let after_the_end = loader.state();
    loader.set_epoch(1);
    let second = rest(&mut loader);
    assert_ne!(first, second);
    assert_ne!(first, rest(&mut shuffled().seed(8).read(&dataset).unwrap()));
    loader.set_epoch(0);
    assert_eq!(rest(&mut loader), first);

    for (state, ends_first) in [(before_the_end, true), (after_the_end, false)] {
        let mut loader = shuffled().read(&dataset).unwrap();
        loader.restore(&state).unwrap();
        assert!(!ends_first || rest(&mut loader).is_empty());
        loader.set_epoch(loader.epoch());
        assert_eq!((loader.epoch(), rest(&mut loader)), (1, second.clone()));
    }
}

#[test]
fn a_state_of_other_data_or_options_is_refused_and_changes_nothing() {
    let (folder, dataset) = thirty_rows();
    let mut loader = shuffled().read(&dataset).unwrap();
    take(&mut loader, 2);
    let state = loader.state();
    let refuses = |builder: LoaderBuilder, dataset: &Dataset, phrase| {
        let mut loader = builder.read(dataset).unwrap();
        let before = loader.state();
        assert_refused(loader.restore(&state), &[phrase]);
        assert_eq!(loader.state(), before);
    };
    refuses(shuffled().batch_size(5), &dataset, "batch size 4, and this loader has 5");
    refuses(shuffled().seed(1), &dataset, "seed 7");
    refuses(shuffled().shuffle_rows(13), &dataset, "shuffle rows 12");
    refuses(shuffled().drop_last(true), &dataset, "drop last");
    refuses(shuffled(), &open(folder.path(), "[01]*").unwrap(), "other files");
    refuses(shuffled(), &open_columns(folder.path(), ".", &["id"]).unwrap(), "other columns");

    let options = TextOptions::of([("dates", "dmy")]).unwrap();
    let with_options = Dataset::open(list(folder.path(), ".").unwrap().with_text(options));
    refuses(shuffled(), &futures::executor::block_on(with_options).unwrap(), "text options");
    for (name, same) in [("moved", true), ("key=1", false)] {
        let copy = tempfile::tempdir().unwrap();
        for file in ["00.arrow", "10.arrow", "20.arrow"] {
            put(
                copy.path(),
                &format!("{name}/{file}"),
                std::fs::read(folder.path().join(file)).unwrap(),
            );
        }
        let copy = open_columns(copy.path(), ".", &["id", "name"]).unwrap();
        assert_eq!(shuffled().read(&copy).unwrap().restore(&state).is_ok(), same);
    }

    let text = state.to_string();
    for (damaged, phrase) in [
        (text.replace("\"version\":1", "\"version\":2"), "upgrade"),
        (text.replace("\"rows\":8", "\"rows\":7"), "impossible"),
        (text.replace("\"size\":1", "\"size\":0"), "impossible"),
        (text[..text.len() / 2].to_owned(), "not a loader's state"),
    ] {
        assert_refused(damaged.parse::<LoaderState>(), &[phrase]);
    }

    // The same name and size, and other values.
    put(folder.path(), "20.arrow", ipc(&[named_rows(30..35), named_rows(35..40)]));
    refuses(shuffled(), &open(folder.path(), ".").unwrap(), "other contents");
}

/// Users' checkpoints hold such states, so neither the text nor the rows that follow it may change.
#[test]
fn states_of_format_one_give_the_rows_that_they_always_gave() {
    let folder = tempfile::tempdir().unwrap();
    for file in 0..3 {
        let rows = (file * 10..file * 10 + 10).map(|id| format!("{id},the row of id {id}\n"));
        put(
            folder.path(),
            &format!("{file}.csv"),
            format!("id,name\n{}", rows.collect::<String>()),
        );
    }
    let dataset = open(folder.path(), ".").unwrap();
    let (mut state, mut record) = (None, String::new());
    for (rank, world) in [(0, 1), (1, 2), (2, 3)] {
        let mut loader = shuffled().rank(rank, world).read(&dataset).unwrap();
        state.iter().for_each(|state| loader.restore(state).unwrap());
        record += &format!("{:?}\n{}\n", take(&mut loader, 1), loader.state());
        state = Some(loader.state());
    }
    let (_folder, in_groups) = thirty_rows();
    record += &format!("{:?}\n", rest(&mut shuffled().read(&in_groups).unwrap()));
    assert_eq!(record, include_str!("states-1.txt"));
}
