//! `audit verify`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::cli::numbered_lines;
use crate::config::read_text;
use crate::ids::ThreadId;
use crate::job::audit::{Chains, Entry, Head};
use crate::render::{count, time};
use crate::store::Store;

/// Follows every chain, and looks out for what was known of them beforehand.
#[derive(Default)]
pub struct Verifier {
    chains: Chains,
    receipt: Option<String>,
    receipted: Option<Entry>,
    /// Chain heads, known from elsewhere, that have yet to be met.
    expected: Vec<(&'static str, BTreeMap<ThreadId, Head>)>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Line {
    Entry(Entry),
    Summary { summary: Chains },
}

impl Verifier {
    /// `against` is an earlier export, all of whose heads must be met.
    pub fn new(receipt: Option<String>, against: Option<&Path>) -> Result<Self> {
        let mut verifier = Self {
            receipt,
            ..Self::default()
        };
        if let Some(path) = against {
            let mut earlier = Self::default();
            earlier.read_export(path)?;
            verifier
                .expected
                .push(("the earlier export", earlier.chains.heads));
        }
        Ok(verifier)
    }

    /// Follows the chains in the store, which must reach the head that each thread's row names.
    pub async fn read_store(&mut self, store: &Store) -> Result<()> {
        // The heads are read first, so that entries written meanwhile do no harm.
        self.expected.push((
            "its own checkpoint",
            store.audit_heads().await?.into_iter().collect(),
        ));
        store.walk_audit(|entry| self.follow(entry)).await
    }

    /// Follows the chains in a file of JSON Lines.
    pub fn read_export(&mut self, path: &Path) -> Result<()> {
        let mut summary = None;
        for (number, line) in numbered_lines(&read_text(path)?) {
            let place = || format!("{} line {number}", path.display());
            ensure!(
                summary.is_none(),
                "{} follows the summary, which ends an export",
                place()
            );
            match serde_json::from_str(line) {
                Ok(Line::Entry(entry)) => self.follow(entry).with_context(place)?,
                Ok(Line::Summary { summary: stated }) => summary = Some(stated),
                Err(_) => bail!(
                    "{} is not an audit entry; verify a file from `audit export`, in JSON Lines",
                    place()
                ),
            }
        }
        let summary = summary.with_context(|| {
            format!(
                "{} has no summary line, so its end was cut off",
                path.display()
            )
        })?;
        ensure!(
            summary == self.chains,
            "{} does not match its summary: it states {} entries and holds {}, or a chain ends \
             elsewhere",
            path.display(),
            summary.entries,
            self.chains.entries
        );
        Ok(())
    }

    fn follow(&mut self, entry: Entry) -> Result<()> {
        self.chains.follow(&entry)?;
        for (_, heads) in &mut self.expected {
            if heads
                .get(&entry.thread)
                .is_some_and(|head| head.seq == entry.seq && head.hash == entry.hash)
            {
                heads.remove(&entry.thread);
            }
        }
        if self
            .receipt
            .as_ref()
            .is_some_and(|receipt| entry.has_receipt(receipt))
        {
            self.receipted = Some(entry);
        }
        Ok(())
    }

    /// The sentence to print, or an error if something expected was never met.
    pub fn conclude(self) -> Result<String> {
        for (source, heads) in &self.expected {
            if let Some((thread, head)) = heads.first_key_value() {
                bail!(
                    "{thread} lacks entry {} as {source} has it: entries were removed or rewritten",
                    head.seq
                );
            }
        }
        let whole = format!(
            "The audit is whole: {} entries in {}.",
            self.chains.entries,
            count(self.chains.threads, "thread")
        );
        match (self.receipt, self.receipted) {
            (Some(receipt), None) => {
                bail!(
                    "no entry has the receipt {receipt}: it is mistyped, or its thread was cut \
                     short or rewritten"
                )
            }
            (_, Some(entry)) => Ok(format!(
                "{whole}\nThe receipt is entry {} of {}: turn {}, at {}.",
                entry.seq,
                entry.thread,
                entry.turn,
                time(entry.at_ms)
            )),
            (None, None) => Ok(whole),
        }
    }
}
