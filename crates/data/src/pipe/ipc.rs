//! Reads an Arrow IPC stream that a command may have spoilt.

use std::io::{self, BufRead, Cursor, Read};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::root_as_message;

use crate::error::{excerpt, without_panic};
use crate::{Error, Result};

const MESSAGE_MARK: [u8; 4] = [0xff; 4];
/// A header takes about 100 bytes for each column.
const HEADER_BYTES_MAX: u32 = 64 * 1024 * 1024;
const PRINT_REMEDY: &str =
    "write only the stream to standard output, and messages to standard error";

/// The batches of one whole stream with nothing around it.
pub(super) struct Batches<R: BufRead>(StreamReader<Messages<R>>);

impl<R: BufRead> Batches<R> {
    pub(super) fn open(input: R) -> Result<Self> {
        let messages = Messages { input, position: 0, header: Cursor::default(), body_left: 0 };
        without_panic(|| StreamReader::try_new(messages, None).map(Self).map_err(not_arrow))
    }

    pub(super) fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    pub(super) fn next(&mut self) -> Result<Option<RecordBatch>> {
        without_panic(|| self.0.next().transpose().map_err(not_arrow))
    }
}

fn not_arrow(cause: ArrowError) -> Error {
    match cause {
        ArrowError::IoError(_, cause) => {
            cause.downcast().unwrap_or_else(|cause| Error::io("read the answer", &cause))
        }
        cause => Error::failed(format!("the answer is not a valid Arrow stream: {cause}")),
    }
}

/// Passes a stream through and checks its framing. Arrow's reader alone takes stray text for the length
/// of a message, and an early end for the end of the stream.
struct Messages<R> {
    input: R,
    position: u64,
    header: Cursor<Vec<u8>>,
    body_left: u64,
}

impl<R: BufRead> Messages<R> {
    fn read_header(&mut self) -> io::Result<()> {
        let start = self.position;
        let mut header = self.take_up_to(8)?;
        if !MESSAGE_MARK.starts_with(&header[..header.len().min(4)]) {
            header.extend(self.take_up_to(100)?);
            return Err(stray_bytes(start, &header));
        }
        let &[_, _, _, _, a, b, c, d] = header.as_slice() else { return Err(self.cut_short()) };
        match u32::from_le_bytes([a, b, c, d]) {
            0 => {
                let extra = self.take_up_to(100)?;
                if !extra.is_empty() {
                    let extra = excerpt(&extra);
                    return Err(problem(format!(
                        "the answer goes on after the end of its Arrow stream, with {extra}; {PRINT_REMEDY}"
                    )));
                }
            }
            length @ 1..=HEADER_BYTES_MAX => {
                let message = self.take_up_to(length.into())?;
                if message.len() < length as usize {
                    return Err(self.cut_short());
                }
                let body = root_as_message(&message)
                    .ok()
                    .and_then(|message| message.bodyLength().try_into().ok());
                self.body_left = body.ok_or_else(|| damaged_header(start))?;
                header.extend(message);
            }
            _ => return Err(damaged_header(start)),
        }
        self.header = Cursor::new(header);
        Ok(())
    }

    fn take_up_to(&mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.position += self.input.by_ref().take(count).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }

    fn cut_short(&self) -> io::Error {
        problem(format!(
            "the answer's Arrow stream is cut short after {} bytes; the command must close its stream writer before it exits",
            self.position
        ))
    }
}

impl<R: BufRead> Read for Messages<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        if self.body_left == 0 && self.header.fill_buf()?.is_empty() {
            self.read_header()?;
        }
        if !self.header.fill_buf()?.is_empty() {
            return self.header.read(buffer);
        }
        let count = self.input.by_ref().take(self.body_left).read(buffer)?;
        self.body_left -= count as u64;
        self.position += count as u64;
        if count == 0 { Err(self.cut_short()) } else { Ok(count) }
    }
}

fn stray_bytes(position: u64, bytes: &[u8]) -> io::Error {
    let shown = excerpt(bytes);
    problem(match position {
        0 if bytes.starts_with(b"ARROW1") => {
            "the answer is an Arrow file, not an Arrow stream; write it with a stream writer such as `pyarrow.ipc.new_stream`".to_owned()
        }
        0 => format!("the answer is not an Arrow stream: it starts with {shown}; {PRINT_REMEDY}, or choose the format csv or jsonl"),
        _ => format!("the answer's Arrow stream is interrupted at byte {position} by {shown}; {PRINT_REMEDY}"),
    })
}

fn damaged_header(position: u64) -> io::Error {
    problem(format!(
        "the answer's Arrow stream has a damaged message at byte {position}; {PRINT_REMEDY}"
    ))
}

fn problem(message: String) -> io::Error {
    io::Error::other(Error::failed(message))
}
