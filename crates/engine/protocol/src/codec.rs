//! Carries serde types in gRPC frames as JSON, and maps errors to and from gRPC's.

use std::marker::PhantomData;

use bytes::{Buf, BufMut};
use neap_scheduler::SpecError;
use neap_types::describe;
use serde::{Serialize, de::DeserializeOwned};
use tonic::{
    Code, Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use crate::CallError;

/// Senders batch to about a megabyte, so this is room for one very large shard or result.
pub(crate) const MESSAGE_BYTES_MAX: usize = 64 << 20;

pub(crate) struct JsonCodec<Out, In>(PhantomData<fn(Out) -> In>);

impl<Out, In> Default for JsonCodec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Serialize + Send + 'static, In: DeserializeOwned + Send + 'static> Codec
    for JsonCodec<Out, In>
{
    type Encode = Out;
    type Decode = In;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out: Serialize, In> Encoder for JsonCodec<Out, In> {
    type Item = Out;
    type Error = Status;

    fn encode(&mut self, message: Out, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        serde_json::to_writer(buffer.writer(), &message)
            .map_err(|error| Status::invalid_argument(format!("cannot encode a message: {error}")))
    }
}

impl<Out, In: DeserializeOwned> Decoder for JsonCodec<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        serde_json::from_slice(&buffer.copy_to_bytes(buffer.remaining())).map(Some).map_err(
            |error| {
                Status::invalid_argument(format!(
                    "a message is malformed, or from another version of Neap: {error}"
                ))
            },
        )
    }
}

impl From<CallError> for Status {
    fn from(error: CallError) -> Self {
        // The text travels in a header, which HTTP/2 peers keep small.
        let short = |text: &str| text[..text.floor_char_boundary(4096)].to_owned();
        match error {
            CallError::Unavailable(text) => Self::unavailable(short(&text)),
            CallError::Refused(text) => Self::failed_precondition(short(&text)),
            CallError::Invalid(SpecError { stage, key, message }) => {
                let place = serde_json::to_vec(&(stage, key)).unwrap_or_default();
                Self::with_details(Code::FailedPrecondition, short(&message), place.into())
            }
        }
    }
}

impl From<Status> for CallError {
    fn from(status: Status) -> Self {
        if let Ok((stage, key)) = serde_json::from_slice(status.details()) {
            return Self::Invalid(SpecError { stage, key, message: status.message().to_owned() });
        }
        match status.code() {
            Code::FailedPrecondition
            | Code::InvalidArgument
            | Code::OutOfRange
            | Code::Unauthenticated
            | Code::Unimplemented => Self::Refused(status.message().to_owned()),
            _ => Self::Unavailable(describe(&status)),
        }
    }
}
