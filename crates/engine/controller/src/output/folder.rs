//! The few operations that publishing needs of a place. The main type is [`Folder`].

use std::io;

use async_trait::async_trait;

/// One stage's output. Names are relative paths with `/` between folders, which come and go as needed.
#[async_trait]
pub trait Folder: Send + Sync {
    /// The names of the files and folders directly in `folder`; none if it does not exist.
    async fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// The size of a file, if it exists.
    async fn size(&self, name: &str) -> io::Result<Option<u64>>;

    /// The contents of a small file, if it exists.
    async fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>>;

    /// Writes a file whole and durably, unless it exists. Says whether it did.
    async fn create(&self, name: &str, contents: Vec<u8>) -> io::Result<bool>;

    /// Gives a file another name, in place of any file that has it. Readers never see a part of it.
    async fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Makes the renames to these names durable.
    async fn sync(&self, names: Vec<String>) -> io::Result<()>;

    /// Removes a file if it exists.
    async fn remove(&self, name: &str) -> io::Result<()>;
}
