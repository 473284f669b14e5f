//! Notices a prompt that the server has cut to fit its context, as Ollama does without a word.
//!
//! The only sign is the reported count of tokens, and the true count is unknown here. So a count
//! that looks wrong is put to a test: the prompt is sent again, a little longer at its start. A
//! server that has cut that part, or that is full, reports the same count as before.

use regex::regex;

use super::{Model, ModelError, ModelRequest, PromptMessage, RAISE_CONTEXT, Reply};
use crate::render::count;

/// Adds some tokens in any tokenizer.
const PADDING: &str = "0 1 2 3 4 5 6 7 8 9\n";
/// The instructions for a draft take more tokens than this.
const SMALLEST_PROMPT: u64 = 400;
/// No model that could draft SQL is run with a smaller context. Some servers cut a prompt to half
/// of it.
const SMALLEST_CONTEXT: u64 = 2000;

/// Like [`Model::complete`], but refuses a reply to only a part of the prompt.
///
/// # Errors
/// Fails when the model does, or when its server has cut the prompt.
pub async fn complete_whole(
    model: &dyn Model,
    request: &ModelRequest,
) -> Result<Reply, ModelError> {
    let reply = model.complete(request).await?;
    let reported = reply.usage.all_input();
    let is_suspect = model.may_cut_prompts() && looks_cut(request, reported);
    if !is_suspect || !is_cut(model, request, reported).await? {
        return Ok(reply);
    }
    Err(ModelError::Rejected(format!(
        "the model's server read only {} of a longer prompt, so its reply is not used; \
         {RAISE_CONTEXT}",
        count(reported, "token")
    )))
}

async fn is_cut(
    model: &dyn Model,
    request: &ModelRequest,
    reported: u64,
) -> Result<bool, ModelError> {
    let counts_the_same = async |request: ModelRequest| {
        let reply = model
            .complete(&ModelRequest {
                max_tokens: Some(16),
                ..request
            })
            .await?;
        Ok(reply.usage.all_input() == reported)
    };
    let mut longer = request.clone();
    if let Some(first) = longer.messages.first_mut() {
        first.content.insert_str(0, PADDING);
    }
    // Some servers report the same count for every prompt, which then proves nothing.
    let tiny = ModelRequest {
        system: "Reply with OK.".to_owned(),
        messages: vec![PromptMessage::user(PADDING)],
        ..ModelRequest::default()
    };
    Ok(counts_the_same(longer).await? && !counts_the_same(tiny).await?)
}

fn looks_cut(request: &ModelRequest, reported: u64) -> bool {
    if reported < SMALLEST_PROMPT {
        return false;
    }
    let in_system = fewest_tokens(&request.system);
    let in_messages: u64 = request
        .messages
        .iter()
        .map(|message| fewest_tokens(&message.content))
        .sum();
    // A server keeps the system prompt, or else fills its context. Any lower figure is no real
    // count.
    if reported < in_system.min(SMALLEST_CONTEXT / 2) {
        return false;
    }
    let is_near_a_multiple_of = |unit: u64| (reported % unit + 2) % unit <= 4;
    let is_size_of_a_context =
        reported >= SMALLEST_CONTEXT && [1024, 1000].into_iter().any(is_near_a_multiple_of);
    is_size_of_a_context || reported < in_system + in_messages
}

/// A low estimate. Tokenizers split text into at least these pieces, and servers that only guess
/// at their count take four characters for a token.
fn fewest_tokens(text: &str) -> u64 {
    let pieces = regex!(r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|[^\s\p{L}\p{N}]+")
        .find_iter(text)
        .count();
    pieces.min(text.chars().count() / 4) as u64
}
