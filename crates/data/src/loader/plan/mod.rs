//! [`Plan`]: which rows one rank reads in one epoch, and in what order.
//!
//! It is arithmetic on the row counts of groups. Saved states hold only a position in it, so its results
//! must never change.

mod piece;
mod random;
mod ranks;
mod section;

use std::collections::VecDeque;
use std::sync::Arc;

use futures::future::{BoxFuture, Shared};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, future};

use super::state::{Options, Progress, Stage};
use crate::Result;
use crate::catalog::Catalog;
use crate::cores::Cores;
pub(super) use piece::Piece;
use piece::{row_count, take_rows};
pub(super) use random::{Purpose, Seed};
pub use ranks::Even;
pub(super) use ranks::{Part, World};
pub(super) use section::{Draw, LANES, Section};
use section::{file_runs, take_across};

#[derive(Clone)]
pub(super) struct Plan {
    pub(super) catalog: Arc<Catalog>,
    pub(super) cores: Cores,
    pub(super) options: Options,
    pub(super) progress: Progress,
    pub(super) rank: usize,
    pub(super) part: Option<Part>,
}

type Later<T> = Shared<BoxFuture<'static, Result<T>>>;

/// The sections of a shuffled pass. Each is worked out once, when it is first asked for.
#[derive(Clone)]
pub(super) struct Sections(Later<Arc<[Later<Arc<Section>>]>>);

impl Sections {
    pub(super) fn stream(&self, ahead: usize) -> BoxStream<'static, Result<Arc<Section>>> {
        let each = move |all: Arc<[Later<_>]>| {
            stream::iter((0..all.len()).map(move |index| all[index].clone())).buffered(ahead)
        };
        self.0.clone().map_ok(each).try_flatten_stream().boxed()
    }
}

impl Plan {
    /// Whether the order can be told without the row counts of the files that come later.
    fn can_go_file_by_file(&self) -> bool {
        let Progress { now, earlier, .. } = &self.progress;
        now.world.size == 1 && now.rows == 0 && earlier.is_empty() && self.part.is_none()
    }

    /// What is left of a pass that is not shuffled.
    pub(super) fn pieces(self) -> BoxStream<'static, Result<Piece>> {
        let flat = |pieces: Vec<Piece>| stream::iter(pieces.into_iter().map(Ok));
        if self.can_go_file_by_file() {
            let at_once = self.catalog.files_at_once();
            let files = stream::iter(0..self.catalog.files.len());
            let opened = files.map(move |file| self.clone().opened_pieces(vec![file]));
            return opened.buffered(at_once).map_ok(flat).try_flatten().boxed();
        }
        let rest = async move {
            let mut share = VecDeque::from(self.share().await?);
            take_rows(&mut share, self.progress.now.rows);
            Ok(flat(share.into()))
        };
        rest.try_flatten_stream().boxed()
    }

    /// What is left of a shuffled pass, from the start of the window that it is in.
    pub(super) fn sections(self, window_rows: u64) -> Sections {
        let all = async move {
            if self.can_go_file_by_file() {
                let section = |files: &[usize]| {
                    let pieces = self.clone().opened_pieces(files.to_vec());
                    pieces.map_ok(|pieces| Arc::new(Section::new(pieces))).boxed().shared()
                };
                return Ok(file_runs(&self.file_order(0)).map(section).collect());
            }
            let Progress { now, earlier, .. } = &self.progress;
            let share = self.share().await?;
            let is_done = now.rows >= row_count(&share);
            let mut sections = match self.part {
                Some(_) => sections_of(&share),
                None => self.cut_into_sections(share, earlier.len(), now.world)?,
            };
            take_across(
                &mut sections,
                if is_done { u64::MAX } else { now.rows - now.rows % window_rows },
            );
            Ok(sections.into_iter().map(|it| future::ok(Arc::new(it)).boxed().shared()).collect())
        };
        Sections(all.boxed().shared())
    }

    async fn opened_pieces(self, files: Vec<usize>) -> Result<Vec<Piece>> {
        self.catalog.count(files.clone(), &self.cores).await?;
        self.pieces_of(&files)
    }

    /// This rank's pieces, since the world size last changed.
    async fn share(&self) -> Result<Vec<Piece>> {
        self.catalog.count((0..self.catalog.files.len()).collect(), &self.cores).await?;
        self.counted_share()
    }

    /// How many rows the rank reads since the world size last changed. Every file must have been opened.
    pub(super) fn rows(&self) -> Result<u64> {
        Ok(row_count(&self.counted_share()?))
    }

    fn counted_share(&self) -> Result<Vec<Piece>> {
        let mut pieces = self.pieces_of(&self.file_order(0))?;
        for (number, &stage) in self.progress.earlier.iter().enumerate() {
            pieces = self.left_by(pieces, number, stage)?;
        }
        let share = self.split(pieces, self.progress.now.world).0.swap_remove(self.rank);
        Ok(match self.part {
            Some(part) => part.of(share, self.options.step_or_default() as u64),
            None => share,
        })
    }

    fn split(&self, pieces: Vec<Piece>, world: World) -> (Vec<Vec<Piece>>, Vec<Piece>) {
        world.split(if self.options.is_shuffled() { world.deal(pieces) } else { pieces })
    }

    fn shuffle<T>(&self, stage: usize, purpose: Purpose, items: &mut [T]) {
        if self.options.is_shuffled() {
            self.options.seed(self.progress.epoch, stage).shuffle(purpose, items);
        }
    }

    fn file_order(&self, stage: usize) -> Vec<usize> {
        let mut files: Vec<_> = (0..self.catalog.files.len()).collect();
        self.shuffle(stage, Purpose::Files, &mut files);
        files
    }

    /// All rows of files that have been opened, as the epoch starts with them.
    fn pieces_of(&self, files: &[usize]) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for &index in files {
            let (file, start) = (&self.catalog.files[index], pieces.len());
            let groups = file.known().map(|facts| file.groups(facts)).transpose()?;
            pieces.extend(
                groups.into_iter().flatten().map(|(group, rows)| Piece::new(index, group, rows)),
            );
            self.shuffle(0, Purpose::Groups { file: index }, &mut pieces[start..]);
        }
        Ok(pieces)
    }

    fn cut_into_sections(
        &self,
        share: Vec<Piece>,
        stage: usize,
        world: World,
    ) -> Result<VecDeque<Section>> {
        if stage == 0 && world.size == 1 {
            // The same as when going file by file, where files without rows count too.
            let section = |files| self.pieces_of(files).map(Section::new);
            return file_runs(&self.file_order(0)).map(section).collect();
        }
        Ok(sections_of(&share))
    }

    /// The rows that no rank had received when a stage ended, in the order for the next.
    fn left_by(&self, pieces: Vec<Piece>, number: usize, stage: Stage) -> Result<Vec<Piece>> {
        let longest = stage.world.rows_of(row_count(&pieces), 0);
        if stage.rows >= self.options.rows_handed_out(longest) {
            // What evening out or `drop_last` left over stays out once the epoch is done.
            return Ok(Vec::new());
        }
        let (shares, mut left) = self.split(pieces, stage.world);
        for (rank, share) in shares.into_iter().enumerate() {
            left.extend(self.left_of(share, rank, number, stage)?);
        }
        left.retain(|piece| !piece.is_filler && piece.len() > 0);
        left.sort_by_key(|piece| (piece.file, piece.group, piece.rows.start));
        let mut files: Vec<_> = left.chunk_by_mut(|a, b| a.file == b.file).collect();
        self.shuffle(number + 1, Purpose::Files, &mut files);
        for pieces in &mut files {
            self.shuffle(number + 1, Purpose::Groups { file: pieces[0].file }, pieces);
        }
        Ok(files.into_iter().flat_map(|pieces| pieces.to_vec()).collect())
    }

    fn left_of(
        &self,
        share: Vec<Piece>,
        rank: usize,
        number: usize,
        stage: Stage,
    ) -> Result<Vec<Piece>> {
        let Some(window_rows) = self.options.window_rows() else {
            let mut share = VecDeque::from(share);
            take_rows(&mut share, stage.rows);
            return Ok(share.into());
        };
        let (index, received) = (stage.rows / window_rows, stage.rows % window_rows);
        let mut sections = self.cut_into_sections(share, number, stage.world)?;
        take_across(&mut sections, stage.rows - received);
        let mut left =
            take_across(&mut sections, if received > 0 { window_rows } else { 0 }).concat();

        let mut order: Vec<_> = (0..row_count(&left) as usize).collect();
        self.shuffle(number, Purpose::Window { rank, index }, &mut order);
        let mut is_left = vec![true; order.len()];
        order.into_iter().take(received as usize).for_each(|row| is_left[row] = false);
        let mut verdicts = is_left.into_iter();
        left.iter_mut().for_each(|piece| piece.narrow(&mut verdicts));

        left.extend(sections.into_iter().flat_map(|section| section.lanes).flatten());
        Ok(left)
    }
}

fn sections_of(share: &[Piece]) -> VecDeque<Section> {
    let files: Vec<_> = share.chunk_by(|a, b| a.file == b.file).collect();
    file_runs(&files).map(|files| Section::new(files.concat())).collect()
}
