//! [`Board`]: what a shuffle has done, and what a free thread should do next.
//!
//! Each window is planned, filled with a slice from every lane, and dealt into batches in chunks. Any
//! number of threads may do these in any order, and the batches are the same.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::budget::{Budget, Shape};
use super::deck::{Deck, Hand, PICK_BYTES};
use super::lane::{Lane, Schedule, Slice};
use crate::Result;
use crate::loader::footprint::{ARRAY_BYTES, at_work};
use crate::loader::plan::{Draw, Purpose, Seed};

/// What stays the same through a pass.
#[derive(Debug, Clone, Copy)]
pub(in crate::loader) struct Rules {
    pub(in crate::loader) budget: Budget,
    pub(in crate::loader) window_rows: u64,
    pub(in crate::loader) batch_rows: usize,
    pub(in crate::loader) seed: Seed,
    pub(in crate::loader) rank: usize,
    /// The rows that the consumer had before a resume.
    pub(in crate::loader) start: u64,
}

/// A page and a dictionary of one column.
const LANE_BYTES_LIKELY: usize = 2 * 1024 * 1024;

pub(super) enum Task {
    Plan(Schedule),
    Fill { window: u64, number: usize, lane: Lane, rows: usize },
    Deal { chunk: u64, window: u64, deck: Arc<Deck>, rows: Range<usize> },
}

pub(super) struct Board {
    rules: Rules,
    columns: usize,
    windows_max: usize,
    /// `None` while a thread has it, and once it has ended.
    schedule: Option<Schedule>,
    is_planned: bool,
    /// `None` while a thread has one.
    lanes: Vec<Option<Lane>>,
    lane_bytes: Vec<usize>,
    /// The most that one lane has held.
    lane_bytes_peak: Option<usize>,
    busy_lanes: usize,
    windows: VecDeque<Window>,
    first_window: u64,
    /// What the window that was filled last took.
    window_bytes: Option<usize>,
    chunks: VecDeque<Chunk>,
    first_chunk: u64,
    /// Of the chunk that the consumer is going through.
    consumer_bytes: usize,
}

struct Window {
    /// What no thread has taken on yet.
    unclaimed: Draw,
    missing: usize,
    slices: Vec<(usize, Result<Slice>)>,
    /// Once it is filled: its deck, the rows that are not yet claimed, and what a row takes.
    dealing: Option<(Arc<Deck>, Range<usize>, usize)>,
    dealers: usize,
}

struct Chunk {
    batches: Option<Result<Hand>>,
    bytes: usize,
}

impl Board {
    pub(super) fn new(
        rules: Rules,
        schedule: Schedule,
        lanes: Vec<Lane>,
        columns: usize,
        threads: usize,
    ) -> Self {
        Self {
            rules,
            columns,
            windows_max: (threads / 2).max(2),
            schedule: Some(schedule),
            is_planned: false,
            lane_bytes: vec![0; lanes.len()],
            lane_bytes_peak: None,
            busy_lanes: 0,
            lanes: lanes.into_iter().map(Some).collect(),
            windows: VecDeque::new(),
            first_window: rules.start / rules.window_rows,
            window_bytes: rules.budget.window_bytes,
            chunks: VecDeque::new(),
            first_chunk: 0,
            consumer_bytes: 0,
        }
    }

    /// Whether no task will come any more.
    pub(super) fn is_finished(&self) -> bool {
        self.is_planned && self.windows.is_empty()
    }

    /// Dealing comes first, since it frees a window.
    pub(super) fn claim(&mut self) -> Option<Task> {
        self.claim_deal().or_else(|| self.claim_fill()).or_else(|| {
            let has_room = self.windows.len() < self.windows_max;
            self.schedule.take_if(|_| has_room).map(Task::Plan)
        })
    }

    fn claim_deal(&mut self) -> Option<Task> {
        let Rules { budget, batch_rows, .. } = self.rules;
        let is_open = |window: &Window| window.dealing.as_ref().is_none_or(|it| !it.1.is_empty());
        let (index, window) =
            (self.first_window..).zip(&mut self.windows).find(|(_, it)| is_open(it))?;
        let (deck, left, row_bytes) = window.dealing.as_mut()?;
        let batch_bytes =
            row_bytes.saturating_mul(batch_rows).saturating_add((self.columns + 1) * ARRAY_BYTES);
        let count = (budget.chunk_bytes / batch_bytes).clamp(1, left.len().div_ceil(batch_rows));
        let bytes = count * batch_bytes;
        let waiting: usize = self.chunks.iter().map(|chunk| chunk.bytes).sum();
        if !self.chunks.is_empty()
            && (waiting + self.consumer_bytes).saturating_add(bytes) > budget.output_bytes
        {
            return None;
        }
        let rows = left.start..left.end.min(left.start.saturating_add(count * batch_rows));
        left.start = rows.end;
        window.dealers += 1;
        let chunk = self.first_chunk + self.chunks.len() as u64;
        self.chunks.push_back(Chunk { batches: None, bytes });
        Some(Task::Deal { chunk, window: index, deck: deck.clone(), rows })
    }

    /// What is left for windows while so many lanes are being read.
    fn room(&self, busy_lanes: usize) -> usize {
        let Budget { working_bytes, output_bytes, .. } = self.rules.budget;
        let busy_bytes = busy_lanes
            .saturating_mul(at_work(self.expected_lane_bytes()) - self.expected_lane_bytes());
        let lane_bytes = self.lane_bytes.iter().sum::<usize>().saturating_add(busy_bytes);
        working_bytes.saturating_sub(output_bytes).saturating_sub(lane_bytes)
    }

    fn expected_window_bytes(&self) -> usize {
        self.window_bytes.unwrap_or(self.rules.budget.working_bytes / 2).max(1)
    }

    fn expected_lane_bytes(&self) -> usize {
        self.lane_bytes_peak.unwrap_or(LANE_BYTES_LIKELY)
    }

    fn claim_fill(&mut self) -> Option<Task> {
        let lane_bytes = self.expected_lane_bytes();
        let fitting = self.room(self.busy_lanes + 1) / self.expected_window_bytes();
        let fitting = fitting.max(usize::from(self.busy_lanes == 0));
        for (index, window) in (self.first_window..).zip(&mut self.windows).take(fitting) {
            for (number, (rows, lane)) in
                window.unclaimed.iter_mut().zip(&mut self.lanes).enumerate()
            {
                if let Some(lane) = lane.take_if(|_| *rows > 0) {
                    self.busy_lanes += 1;
                    self.lane_bytes[number] = self.lane_bytes[number].max(lane_bytes);
                    return Some(Task::Fill {
                        window: index,
                        number,
                        lane,
                        rows: std::mem::take(rows) as usize,
                    });
                }
            }
        }
        None
    }

    pub(super) fn planned(&mut self, schedule: Schedule, draw: Result<Draw>) {
        let mut window = Window {
            unclaimed: Draw::default(),
            missing: 0,
            slices: Vec::new(),
            dealing: None,
            dealers: 0,
        };
        match draw {
            _ if self.is_planned => return,
            Ok(draw) => {
                (window.unclaimed, window.missing) =
                    (draw, draw.iter().filter(|&&it| it > 0).count())
            }
            Err(error) => window.slices.push((0, Err(error))),
        }
        self.is_planned = window.unclaimed.iter().sum::<u64>() < self.rules.window_rows;
        self.schedule = (!self.is_planned).then_some(schedule);
        self.windows.push_back(window);
        self.advance();
    }

    pub(super) fn filled(
        &mut self,
        index: u64,
        number: usize,
        mut lane: Lane,
        wanted: usize,
        slice: Result<Slice>,
    ) {
        self.busy_lanes -= 1;
        self.lane_bytes[number] = lane.held_bytes();
        self.lane_bytes_peak = self.lane_bytes_peak.max(Some(lane.held_bytes()));
        // A lane that is closed must be able to open again.
        if self.room(1) < self.expected_window_bytes() + self.expected_lane_bytes() {
            lane.close();
            self.lane_bytes[number] = 0;
        }
        if !slice.as_ref().is_ok_and(|slice| slice.rows == wanted) {
            (self.is_planned, self.schedule) = (true, None);
        }
        // A lane that failed is not read again. The consumer gets its error before any later window.
        self.lanes[number] = slice.is_ok().then_some(lane);
        let window = &mut self.windows[(index - self.first_window) as usize];
        window.slices.push((number, slice));
        window.missing -= 1;
        // A window that is too large must not be read to its end.
        let (rows, bytes) = window.size();
        if bytes > self.rules.budget.memory {
            let Rules { window_rows, batch_rows, budget, .. } = self.rules;
            let shape = Shape {
                window_rows,
                batch_rows: batch_rows as u64,
                row_bytes: bytes as f64 / rows as f64,
            };
            window.slices = vec![(number, Err(shape.refusal(budget.memory)))];
            window.missing -=
                std::mem::take(&mut window.unclaimed).iter().filter(|&&it| it > 0).count();
        }
        self.advance();
    }

    pub(super) fn dealt(&mut self, chunk: u64, window: u64, batches: Result<Hand>) {
        self.chunks[(chunk - self.first_chunk) as usize].batches = Some(batches);
        self.windows[(window - self.first_window) as usize].dealers -= 1;
        self.advance();
    }

    /// Starts dealing the windows that are full, and lets go of those that are dealt.
    fn advance(&mut self) {
        let Rules { seed, rank, start, window_rows, .. } = self.rules;
        for (index, window) in (self.first_window..).zip(&mut self.windows) {
            if window.missing > 0
                || window.dealing.is_some()
                || window.slices.iter().any(|it| it.1.is_err())
            {
                continue;
            }
            let (rows, bytes) = window.size();
            window.slices.sort_by_key(|(number, _)| *number);
            let slices: Vec<_> = window.slices.drain(..).flat_map(|(_, slice)| slice).collect();
            self.window_bytes =
                Some(slices.iter().map(|it| it.held_bytes).sum::<usize>() + rows * PICK_BYTES);
            let blocks = slices.into_iter().flat_map(|slice| slice.blocks).collect();
            let deck = Arc::new(Deck::new(blocks, seed, Purpose::Window { rank, index }));
            let received = start.saturating_sub(index * window_rows).min(rows as u64) as usize;
            window.dealing = Some((deck, received..rows, bytes.div_ceil(rows.max(1))));
        }
        while let Some(window) =
            self.windows.front_mut().filter(|it| it.missing == 0 && it.dealers == 0)
        {
            if let Some(error) = window.first_error() {
                self.chunks.push_back(Chunk { batches: Some(Err(error)), bytes: 0 });
                (self.is_planned, self.schedule) = (true, None);
                // It stays in front, so that nothing follows the error.
                window.missing = 1;
            } else if window.dealing.as_ref().is_some_and(|(_, left, _)| left.is_empty()) {
                self.windows.pop_front();
                self.first_window += 1;
            } else {
                break;
            }
        }
    }

    /// The next batches, if they are ready. The consumer is done with those before.
    pub(super) fn take_chunk(&mut self) -> Option<Result<Hand>> {
        self.consumer_bytes = 0;
        let chunk = self.chunks.pop_front_if(|chunk| chunk.batches.is_some())?;
        (self.first_chunk, self.consumer_bytes) = (self.first_chunk + 1, chunk.bytes);
        chunk.batches
    }

    pub(super) fn has_ready_chunk(&self) -> bool {
        self.chunks.front().is_some_and(|chunk| chunk.batches.is_some())
    }

    pub(super) fn has_chunks(&self) -> bool {
        !self.chunks.is_empty()
    }
}

impl Window {
    /// The rows that have come, and their own bytes.
    fn size(&self) -> (usize, usize) {
        let slices = self.slices.iter().flat_map(|(_, slice)| slice);
        slices.fold((0, 0), |(rows, bytes), slice| (rows + slice.rows, bytes + slice.own_bytes))
    }

    /// That of the lowest lane, so that it does not depend on which thread was first.
    fn first_error(&self) -> Option<crate::Error> {
        let errors =
            self.slices.iter().filter_map(|(number, slice)| Some((number, slice.as_ref().err()?)));
        errors.min_by_key(|(number, _)| *number).map(|(_, error)| error.clone())
    }
}
