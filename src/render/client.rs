//! What a thread is shown of an MCP client's turn: who asks, why, and where the rows go.

use super::answer::footer;
use super::pack::pack;
use super::{Block, Message, Part, RenderContext, count, field, line};
use crate::ids::ClientName;
use crate::job::client::{Caller, KeptResult};
use crate::job::inbox::Submission;
use crate::job::post::Card;
use crate::job::proposal::Proposal;

/// The message that a client's thread starts from.
pub(super) fn opening_blocks(submission: &Submission) -> Vec<Block> {
    let call = &submission.call;
    let who = who(&call.client, &submission.person.name);
    vec![match &call.reason {
        Some(reason) => field(
            &format!("{who} wants to run SQL, and says"),
            quoted(reason, 200),
        ),
        None => field(&format!("{who} asks"), quoted(&submission.text, 200)),
    }]
}

/// What stands on a client's card in place of a person's question.
pub(super) fn caller_blocks(caller: &Caller, card: &Card) -> Vec<Block> {
    let client = &caller.client;
    let (label, words) = match &caller.reason {
        Some(reason) => ("Its reason (untrusted text)", reason),
        None => ("Its question (untrusted text)", &card.question),
    };
    let proposal = &card.revision.proposal;
    let result = if proposal.is_write() {
        format!("{client} will be told how many rows were changed.")
    } else if matches!(proposal, Proposal::Lookup { .. }) {
        format!(
            "These values go to my model. A later card will ask for rows for the agent {client}."
        )
    } else {
        format!("The rows will go to the agent {client}, and will not be posted here.")
    };
    vec![
        Block::Heading(format!("{} asks", who(client, &card.asker))),
        field(label, quoted(words, usize::MAX)),
        field("Result", result),
    ]
}

/// How many rows each query has given, with the receipt.
pub(super) fn handover(
    client: &ClientName,
    results: &[KeptResult],
    context: &RenderContext<'_>,
) -> Vec<Part> {
    let mut blocks = Vec::new();
    for result in results {
        if let Some((number, _)) = result.in_plan {
            blocks.push(Block::Text(match result.outcome {
                Ok(rows) => format!("Query {number} gave {}.", count(rows, "row")),
                Err(_) => format!("Query {number} failed."),
            }));
        }
        if result.is_cut {
            blocks.push(Block::Text(
                "The rows were cut at the cap; there are more.".to_owned(),
            ));
        }
    }
    blocks.push(Block::Text(format!(
        "The result goes to the agent {client} alone, and is not posted here."
    )));
    let rows = results.iter().flat_map(|result| &result.outcome).sum();
    let approvers = results.iter().map(|result| &result.approver);
    let footer = footer(Some(count(rows, "row")), approvers, context);
    pack(blocks, Message::of(vec![footer]), context)
}

fn who(client: &ClientName, person: &str) -> String {
    format!("The agent {client}, for {},", line(person, 60))
}

/// On one line and between marks that it cannot hold, so that it cannot pass for the bot's words.
pub(super) fn quoted(words: &str, chars: usize) -> String {
    format!("“{}”", line(words, chars).replace(['“', '”'], "\""))
}
