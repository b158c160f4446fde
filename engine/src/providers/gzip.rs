//! Compressed bodies, whose expansion is always capped.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;

use super::Request;

pub(super) enum Fault {
    Corrupt,
    TooLarge,
}

/// A proxy may expand a body and leave its header, so the first bytes must agree.
pub(super) fn is_compressed(request: &Request<'_>) -> bool {
    request.body.starts_with(b"\x1f\x8b")
        && request.header("content-encoding").is_some_and(|coding| {
            let names = ["gzip", "x-gzip"];
            names.iter().any(|name| coding.trim().eq_ignore_ascii_case(name))
        })
}

/// Hands the expanded bytes to `sink` a little at a time.
pub(super) fn stream(body: &[u8], limit: usize, mut sink: impl FnMut(&[u8])) -> Result<(), Fault> {
    let mut decoder = MultiGzDecoder::new(body);
    let mut buffer = [0; 16 * 1024];
    let mut room = limit;
    loop {
        match decoder.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => {
                room = room.checked_sub(length).ok_or(Fault::TooLarge)?;
                sink(&buffer[..length]);
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return Err(Fault::Corrupt),
        }
    }
}

pub(super) fn expand(body: &[u8], limit: usize) -> Result<Vec<u8>, Fault> {
    let mut expanded = Vec::new();
    stream(body, limit, |bytes| expanded.extend_from_slice(bytes))?;
    Ok(expanded)
}

/// How much memory a body may expand into before its sender is proven.
pub(super) fn unproven_limit(body: &[u8]) -> usize {
    body.len().saturating_mul(8).max(1 << 20)
}
