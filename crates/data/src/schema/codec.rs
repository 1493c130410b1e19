//! A schema as text: its Arrow IPC form, in Base64.

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};
use arrow::ipc::root_as_schema;
use arrow::ipc::writer::DictionaryTracker;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::panics::without_panic;
use crate::{Error, Result};

/// Writes a schema as text that [`decode_schema`] reads back. Equal schemas give equal text.
pub fn encode_schema(schema: &Schema) -> String {
    let mut dictionaries = DictionaryTracker::new(false);
    let encoded =
        IpcSchemaEncoder::new().with_dictionary_tracker(&mut dictionaries).schema_to_fb(schema);
    STANDARD.encode(encoded.finished_data())
}

/// Reads the text of [`encode_schema`].
pub fn decode_schema(text: &str) -> Result<SchemaRef> {
    fn damaged(cause: impl std::fmt::Display) -> Error {
        Error::failed(format!("an encoded schema is damaged: {cause}"))
    }
    let bytes = STANDARD.decode(text).map_err(damaged)?;
    without_panic(|| {
        try_fb_to_schema(root_as_schema(&bytes).map_err(damaged)?)
            .map(SchemaRef::new)
            .map_err(damaged)
    })
}
