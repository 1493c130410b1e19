//! Gathers lists, maps and structs by gathering what is in them.

use std::sync::Arc;

use arrow::array::{
    Array, AsArray, FixedSizeListArray, LargeListArray, ListArray, MapArray, StructArray,
};
use arrow::datatypes::{DataType, FieldRef, Fields};

use super::{Gather, Gathered, Nulls, Pick, Run, column, offsets};
use crate::buffers::Buffers;

pub(super) struct Lists<'a> {
    blocks: Vec<Offsets<'a>>,
    nulls: Nulls<'a>,
    items: Box<dyn Gather + 'a>,
    data_type: &'a DataType,
    item: &'a FieldRef,
}

enum Offsets<'a> {
    Small(&'a [i32]),
    Large(&'a [i64]),
    Fixed(usize),
}

fn parts(array: &dyn Array) -> (Offsets<'_>, &dyn Array) {
    match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            (Offsets::Small(list.value_offsets()), list.values())
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            (Offsets::Large(list.value_offsets()), list.values())
        }
        DataType::FixedSizeList(_, size) => {
            (Offsets::Fixed(*size as usize), array.as_fixed_size_list().values())
        }
        _ => (Offsets::Small(array.as_map().value_offsets()), array.as_map().entries()),
    }
}

impl<'a> Lists<'a> {
    pub(super) fn new(
        arrays: &[&'a dyn Array],
        data_type: &'a DataType,
        item: &'a FieldRef,
        buffers: &'a Buffers,
    ) -> Self {
        let (blocks, items): (_, Vec<_>) = arrays.iter().map(|&array| parts(array)).unzip();
        let items = column(&items, item.data_type(), buffers);
        Self { blocks, nulls: Nulls::new(arrays), items, data_type, item }
    }

    fn run(&self, Pick { block, row }: Pick) -> Run {
        let row = row as usize;
        let (start, end) = match self.blocks[block as usize] {
            Offsets::Small(offsets) => (offsets[row] as usize, offsets[row + 1] as usize),
            Offsets::Large(offsets) => (offsets[row] as usize, offsets[row + 1] as usize),
            Offsets::Fixed(size) => (row * size, (row + 1) * size),
        };
        Run { block, start, length: end - start }
    }
}

impl Gather for Lists<'_> {
    fn rows(&self, picks: &[Pick]) -> Gathered {
        let runs: Vec<_> = picks.iter().map(|&pick| self.run(pick)).collect();
        let (items, nulls) = (self.items.runs(&runs)?, self.nulls.rows(picks));
        let (item, lengths) = (self.item.clone(), runs.iter().map(|run| run.length));
        Ok(match *self.data_type {
            DataType::List(_) => {
                Arc::new(ListArray::try_new(item, offsets(lengths)?, items, nulls)?)
            }
            DataType::Map(_, is_sorted) => {
                let entries = items.as_struct().clone();
                Arc::new(MapArray::try_new(item, offsets(lengths)?, entries, nulls, is_sorted)?)
            }
            DataType::FixedSizeList(_, size) => Arc::new(FixedSizeListArray::try_new_with_length(
                item,
                size,
                items,
                nulls,
                picks.len(),
            )?),
            _ => Arc::new(LargeListArray::try_new(item, offsets(lengths)?, items, nulls)?),
        })
    }
}

pub(super) struct Structs<'a> {
    members: Vec<Box<dyn Gather + 'a>>,
    nulls: Nulls<'a>,
    fields: &'a Fields,
}

impl<'a> Structs<'a> {
    pub(super) fn new(arrays: &[&'a dyn Array], fields: &'a Fields, buffers: &'a Buffers) -> Self {
        let members = fields.iter().enumerate().map(|(index, field)| {
            let arrays: Vec<_> =
                arrays.iter().map(|&it| it.as_struct().column(index).as_ref()).collect();
            column(&arrays, field.data_type(), buffers)
        });
        Self { members: members.collect(), nulls: Nulls::new(arrays), fields }
    }
}

impl Gather for Structs<'_> {
    fn rows(&self, picks: &[Pick]) -> Gathered {
        let members =
            self.members.iter().map(|member| member.rows(picks)).collect::<Result<_, _>>()?;
        let nulls = self.nulls.rows(picks);
        Ok(Arc::new(StructArray::try_new_with_length(
            self.fields.clone(),
            members,
            nulls,
            picks.len(),
        )?))
    }
}
