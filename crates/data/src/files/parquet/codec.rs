//! Decompresses a page into exactly the room that its header claims.

use std::cell::RefCell;
use std::io::{self, Read};

use parquet::basic::Compression;

use super::snappy;

thread_local! {
    /// Making a context takes longer than a small page does.
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub(super) fn decompress(codec: Compression, stored: &[u8], plain: &mut [u8]) -> io::Result<()> {
    // A page of nothing but nulls may have no bytes at all, whatever the codec.
    if plain.is_empty() {
        return Ok(());
    }
    let length = match codec {
        Compression::UNCOMPRESSED => fill(stored, plain)?,
        Compression::SNAPPY => snappy::decompress(stored, plain)
            .map(|()| plain.len())
            .ok_or_else(|| io::Error::other("it is not valid Snappy"))?,
        Compression::ZSTD(_) => {
            ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(stored, plain))?
        }
        Compression::GZIP(_) => fill(flate2::bufread::MultiGzDecoder::new(stored), plain)?,
        Compression::BROTLI(_) => fill(brotli::Decompressor::new(stored, 4096), plain)?,
        Compression::LZ4_RAW => lz4_block(stored, plain)?,
        // Writers have meant three different things by this codec.
        Compression::LZ4 => lz4_hadoop(stored, plain)
            .or_else(|_| fill(lz4_flex::frame::FrameDecoder::new(stored), plain))
            .or_else(|_| lz4_block(stored, plain))?,
        Compression::LZO => return Err(io::ErrorKind::Unsupported.into()),
    };
    if length == plain.len() { Ok(()) } else { Err(wrong_length()) }
}

fn wrong_length() -> io::Error {
    io::Error::other("it is not as long as its header claims")
}

fn fill(mut input: impl Read, plain: &mut [u8]) -> io::Result<usize> {
    input.read_exact(plain)?;
    Ok(plain.len() + input.read(&mut [0])?)
}

fn lz4_block(stored: &[u8], plain: &mut [u8]) -> io::Result<usize> {
    lz4_flex::block::decompress_into(stored, plain).map_err(io::Error::other)
}

/// Blocks, each after its plain and its stored length.
fn lz4_hadoop(mut stored: &[u8], plain: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while let Some((&[a, b, c, d, e, f, g, h], rest)) = stored.split_first_chunk() {
        let block;
        (block, stored) = rest
            .split_at_checked(u32::from_be_bytes([e, f, g, h]) as usize)
            .ok_or_else(wrong_length)?;
        let length = lz4_block(block, &mut plain[filled..])?;
        if length != u32::from_be_bytes([a, b, c, d]) as usize {
            return Err(wrong_length());
        }
        filled += length;
    }
    if stored.is_empty() && filled == plain.len() { Ok(filled) } else { Err(wrong_length()) }
}
