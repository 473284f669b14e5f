//! `remember` and `learn`, whose cards hold no SQL.

use anyhow::Result;

use super::values::read_all_allowed;
use crate::app::step::{Step, StepError};
use crate::app::viewer::Viewer;
use crate::job::approval::Matching;
use crate::job::knowledge::{KnowledgeEntry, KnowledgeProposal, MAX_FACTS};
use crate::job::notice::Notice;
use crate::job::proposal::Proposal;
use crate::job::question::DraftResult;
use crate::job::refusal::ActRefusal;
use crate::system::runtime::offload;

pub async fn remember(viewer: Viewer<'_>, fact: &str) -> Result<DraftResult> {
    let known = viewer.facts().await?;
    if known.iter().filter_map(|own| own.entry.fact()).count() >= MAX_FACTS {
        let reason = ActRefusal::TooManyFacts.to_string();
        return Ok(DraftResult::Reply(Notice::Declined(reason)));
    }
    // To say this only of such a fact would tell anyone which names are hidden.
    let config = &viewer.source.database.config;
    let hides = !config.hidden_tables.is_empty() || !config.hidden_columns.is_empty();
    let remark = "A fact that names a hidden table or column is never used. `countersign doctor` \
                  lists any such.";
    Ok(propose(KnowledgeProposal {
        entry: KnowledgeEntry::Fact(fact.to_owned()),
        remarks: Vec::from_iter(hides.then(|| remark.to_owned())),
    }))
}

/// Proposes the columns that are not yet allowed, or else reads those that are.
pub async fn learn(step: &Step<'_>) -> Result<DraftResult, StepError> {
    let viewer = step.viewer;
    let prompt_schema = viewer.prompt_schema().await?;
    let taught = viewer.taught(&prompt_schema).await?;
    if !taught.shares_values {
        let reason = "No stored value goes to the model before an answer here, because of \
                      `preview` or `share_values`. So there is nothing to learn.";
        return Ok(DraftResult::Reply(Notice::Declined(reason.to_owned())));
    }
    let target = viewer.source.database.target().to_owned();
    match offload(move || taught.still_to_learn(&target, &prompt_schema)).await {
        Some(proposal) => Ok(propose(proposal)),
        None => read_all_allowed(step).await.map(DraftResult::Reply),
    }
}

fn propose(proposal: KnowledgeProposal) -> DraftResult {
    DraftResult::Proposed(Box::new(Proposal::Knowledge(proposal)), Matching::default())
}
