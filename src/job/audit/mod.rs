//! The audit's entries and the hash chain that links those of one thread.

mod action;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::action::AuditAction;
use crate::ids::{ThreadId, TurnId, digest};

/// How many hex digits of an entry's hash make its receipt.
const RECEIPT_DIGITS: usize = 16;

/// The actor of what no person did.
pub const BOT: &str = "countersign";

/// Something that happened, before it has a place in a chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub actor: String,
    pub action: AuditAction,
    pub detail: Value,
}

/// A [`Record`] in its place in a thread's chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub thread: ThreadId,
    /// Counts from 1 within the thread.
    pub seq: i64,
    pub turn: TurnId,
    pub at_ms: i64,
    pub actor: String,
    /// Text rather than an [`AuditAction`], so that an entry from a newer version still verifies.
    pub action: String,
    pub detail: Value,
    pub hash: String,
}

/// The end of a thread's chain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub seq: i64,
    pub hash: String,
}

impl Record {
    /// For something that no person did.
    pub fn by_bot(action: AuditAction, detail: Value) -> Self {
        Self {
            actor: BOT.to_owned(),
            action,
            detail,
        }
    }
}

impl Head {
    /// Makes `record` the chain's next entry, and moves the head to it.
    pub fn append(
        &mut self,
        thread: &ThreadId,
        turn: &TurnId,
        at_ms: i64,
        record: Record,
    ) -> Entry {
        let mut entry = Entry {
            thread: thread.clone(),
            seq: self.seq + 1,
            turn: turn.clone(),
            at_ms,
            actor: record.actor,
            action: record.action.name().to_owned(),
            detail: record.detail,
            hash: String::new(),
        };
        entry.hash = entry.hash_after(&self.hash);
        *self = entry.head();
        entry
    }

    /// What a post quotes so that the channel and the log can check each other.
    pub fn receipt(&self) -> &str {
        self.hash.get(..RECEIPT_DIGITS).unwrap_or_default()
    }
}

impl Entry {
    pub fn is(&self, action: AuditAction) -> bool {
        self.action == action.name()
    }

    fn head(&self) -> Head {
        Head {
            seq: self.seq,
            hash: self.hash.clone(),
        }
    }

    fn hash_after(&self, previous: &str) -> String {
        let seq = self.seq.to_string();
        let at_ms = self.at_ms.to_string();
        let detail = self.detail.to_string();
        digest([
            previous,
            self.thread.as_str(),
            &seq,
            self.turn.as_str(),
            &at_ms,
            &self.actor,
            &self.action,
            &detail,
        ])
    }

    /// Whether a receipt, as a person copied it from an answer, is this entry's.
    pub fn has_receipt(&self, receipt: &str) -> bool {
        self.hash
            .get(..RECEIPT_DIGITS)
            .is_some_and(|own| own.eq_ignore_ascii_case(receipt.trim()))
    }
}

/// Follows chains entry by entry. Its final state is the last line of an export.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chains {
    pub entries: u64,
    pub threads: u64,
    pub heads: BTreeMap<ThreadId, Head>,
}

/// The first sign that a chain has been tampered with.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ChainBreak {
    #[error(
        "in {thread}, entry {found} stands where entry {expected} should: an entry was removed, \
         repeated or moved"
    )]
    OutOfOrder {
        thread: ThreadId,
        expected: i64,
        found: i64,
    },
    #[error("in {thread}, entry {seq} does not match its hash: it was changed")]
    Changed { thread: ThreadId, seq: i64 },
}

impl Chains {
    /// Checks an entry, and takes it as its thread's head.
    ///
    /// # Errors
    /// Fails when `entry` is not the next link of its thread's chain.
    pub fn follow(&mut self, entry: &Entry) -> Result<(), ChainBreak> {
        let head = self.heads.get(&entry.thread).cloned().unwrap_or_default();
        if entry.seq != head.seq + 1 {
            return Err(ChainBreak::OutOfOrder {
                thread: entry.thread.clone(),
                expected: head.seq + 1,
                found: entry.seq,
            });
        }
        if entry.hash != entry.hash_after(&head.hash) {
            return Err(ChainBreak::Changed {
                thread: entry.thread.clone(),
                seq: entry.seq,
            });
        }
        self.count(entry);
        Ok(())
    }

    /// Takes `entry` as its thread's head, without judging it.
    pub fn count(&mut self, entry: &Entry) {
        self.heads.insert(entry.thread.clone(), entry.head());
        self.entries += 1;
        self.threads = self.heads.len() as u64;
    }
}
