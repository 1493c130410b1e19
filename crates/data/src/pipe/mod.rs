//! The formats that carry batches to a command and back.

mod answer;
mod answer_writer;
mod encoder;
mod format;
mod header;
mod ipc;

pub use answer::{Answer, save_answer, unite_answers};
pub use answer_writer::AnswerWriter;
pub use encoder::Encoder;
pub use format::Format;
