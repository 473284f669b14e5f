//! A private folder for a copy of someone's data, which must not outlive its use.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const PREFIX: &str = "countersign-files-";
const LOCK: &str = "lock";

/// The folder is removed on drop. One that a killed process has left is removed when the next is
/// made.
pub struct ScratchFolder {
    /// Held while the folder is in use. The system lets it go when the process ends.
    _lock: File,
    folder: TempDir,
}

impl ScratchFolder {
    pub fn new() -> io::Result<Self> {
        remove_abandoned_copies();
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(PREFIX).tempdir()?;
        // It gets its name only once it is locked, so that no other process takes it for abandoned.
        let unnamed = folder.path().join("new-lock");
        let lock = File::create(&unnamed)?;
        lock.lock()?;
        std::fs::rename(unnamed, folder.path().join(LOCK))?;
        Ok(Self {
            _lock: lock,
            folder,
        })
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// Removes the folders of processes that have ended without doing so.
pub fn remove_abandoned_copies() {
    let entries = std::env::temp_dir()
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        let is_free = File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok());
        if is_free {
            drop(std::fs::remove_dir_all(entry.path()));
        }
    }
}
