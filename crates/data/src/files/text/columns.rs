//! [`TextColumns`]: one schema for many text files, judged from every value in them.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::error::quoted;
use crate::text::Survey;
use crate::{Error, Result};

/// Evidence, and not yet types, so that `007` in one file keeps a column text in all of them.
#[derive(Default)]
pub(crate) struct TextColumns {
    pub(super) survey: Survey,
    /// The option `text_columns`.
    pub(super) kept_as_text: Vec<String>,
}

impl TextColumns {
    /// Adds the evidence of a later file. Columns stay in the order they first appear.
    pub(crate) fn merge(&mut self, other: Self) -> Result<()> {
        if self.kept_as_text.is_empty() {
            self.kept_as_text = other.kept_as_text;
        }
        self.survey.merge(other.survey).map_err(Error::failed)
    }

    /// About how much memory all rows of each column take.
    pub(crate) fn decoded_bytes(&self) -> HashMap<String, u64> {
        self.survey.sizes().map(|(name, bytes)| (name.to_owned(), bytes)).collect()
    }

    /// Every column is nullable.
    pub(crate) fn finish(self) -> Result<SchemaRef> {
        let fields = self.survey.finish();
        let is_unknown = |name: &&String| *name != "*" && fields.find(name).is_none();
        if let Some(name) = self.kept_as_text.iter().find(is_unknown).filter(|_| !fields.is_empty())
        {
            return Err(Error::refused(format!(
                "the text option text_columns names {}, but no text file has such a column",
                quoted(name)
            )));
        }
        let fields = fields.iter().map(|field| {
            if self.kept_as_text.iter().any(|name| name == "*" || name == field.name()) {
                Arc::new(Field::new(field.name(), DataType::Utf8, true))
            } else {
                field.clone()
            }
        });
        Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
    }
}

impl fmt::Debug for TextColumns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.survey.sizes()).finish()
    }
}
