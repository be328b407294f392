//! A job's output, cut to what a mail can hold.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use zzz_core::units::Size;
use zzz_process::output::{Piece, Reader};

/// Of one attempt: at most `head` bytes of its start and `tail` of its end.
pub fn of_attempt(folder: &Path, attempt: u32, head: usize, tail: usize) -> io::Result<Vec<u8>> {
    let (mut start, mut end, mut cut, mut is_ours) = (Vec::new(), VecDeque::new(), 0, false);
    let mut take = |bytes: &[u8]| {
        let (first, rest) = bytes.split_at(bytes.len().min(head - start.len()));
        start.extend(first);
        end.extend(rest);
        cut += end.drain(..end.len().saturating_sub(tail)).len() as u64;
    };
    Reader::new(folder).read(&mut |piece| {
        match piece {
            Piece::Output(origin, bytes) => {
                // A power cut can take the index, which then puts all in attempt 0.
                is_ours = origin.attempt == attempt || origin.attempt == 0;
                take(if is_ours { bytes } else { b"" });
            }
            Piece::Cut(bytes) if is_ours => take(mark(bytes).as_bytes()),
            Piece::Cut(_) => {}
        }
        Ok(())
    })?;
    start.extend(if cut > 0 { mark(cut).into_bytes() } else { Vec::new() }.into_iter().chain(end));
    Ok(start)
}

fn mark(bytes: u64) -> String {
    format!("\n[zzz: {} of output was cut here]\n", Size(bytes))
}
