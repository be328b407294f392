//! The run of an `adding` hook: a process under a keeper like any other, but no job. It works in `tmp/`, and leaves nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use zzz_core::definition::Definition;
use zzz_core::life::Generation;
use zzz_core::name::Name;
use zzz_core::surroundings::Inheritance;
use zzz_process::Ending;
use zzz_process::output::{Piece, Reader, Stream};

pub const MAX_OUTPUT: u64 = 64 << 20;
/// It is started once.
pub const ONLY: Generation = Generation(1);
pub const LINEAGE: &str = "hooks";

pub struct Errand {
    pub folder: PathBuf,
    pub definition: Definition,
    pub inheritance: Arc<Inheritance>,
    /// The hooks that have led to it, itself included.
    pub lineage: BTreeSet<Name>,
}

pub struct Answer {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub is_whole: bool,
}

impl Answer {
    /// Takes it out of the folder, which goes.
    pub fn collect(ending: Ending, folder: &Path) -> Self {
        let mut answer = Self { is_whole: ending.output_lost == 0, ending, stdout: Vec::new(), stderr: Vec::new() };
        let read = Reader::new(folder).read(&mut |piece| -> io::Result<()> {
            match piece {
                Piece::Output(origin, bytes) if origin.stream == Stream::Stdout => answer.stdout.extend(bytes),
                Piece::Output(_, bytes) => answer.stderr.extend(bytes),
                Piece::Cut(_) => answer.is_whole = false,
            }
            Ok(())
        });
        let _ = fs::remove_dir_all(folder);
        Self { is_whole: answer.is_whole && read.is_ok(), ..answer }
    }
}

/// Of the errand that works in this folder.
pub fn lineage(folder: &Path) -> BTreeSet<Name> {
    fs::read_to_string(folder.join(LINEAGE)).unwrap_or_default().lines().filter_map(|name| name.parse().ok()).collect()
}
