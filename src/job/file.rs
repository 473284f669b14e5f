//! A data file that takes the database's place in one thread.

use serde::{Deserialize, Serialize};

use super::{Change, State, Turn};
use crate::ids::FileId;

/// Which file a turn is about, and how it is read. The store keeps the contents apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AttachedFile {
    pub id: FileId,
    pub name: String,
    /// Of the contents, so that the audit can tell which file it was after it has been erased.
    pub sha256: String,
    /// As the query of a URL, such as `decimal=comma&dates=dmy`.
    pub settings: String,
}

impl Turn {
    /// Drops an answer's wording once the file that it quotes has been erased. Returns `None` where
    /// there is no such wording.
    pub fn forget_words_on_file(&self) -> Option<Change> {
        self.file.as_ref()?;
        let mut change = Change::of(self);
        let State::Ended(ending) = &mut change.turn.state else {
            return None;
        };
        ending.text.take()?;
        Some(change)
    }

    /// What its SQL runs on, as a post names it.
    pub fn source_name(&self) -> String {
        match &self.file {
            Some(file) => format!("{} (attached)", file.name),
            None => self.database.clone(),
        }
    }

    /// Whether the SQL of another turn runs on the same data as this one's.
    pub fn has_source_of(&self, other: &Self) -> bool {
        self.database == other.database && self.file == other.file
    }
}
