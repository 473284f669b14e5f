//! How much of a prompt each of its parts may take, for a model's context length.

use crate::config::SMALL_CONTEXT;

/// How far a part that is chosen for one question grows. No cache serves it, so every question pays
/// for all of it.
const MAX_CHOSEN_GROWTH: usize = 3;

/// Scales sizes in characters. Each is stated for a context of [`SMALL_CONTEXT`] tokens.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    context_tokens: usize,
}

impl Budget {
    pub fn new(context_tokens: usize) -> Self {
        Self { context_tokens }
    }

    /// The room for a part that is given whole, and so is the same for every question.
    pub fn whole(self, chars: usize) -> usize {
        chars.saturating_mul(self.context_tokens) / SMALL_CONTEXT
    }

    /// The room for a part that is chosen for one question.
    pub fn chosen(self, chars: usize) -> usize {
        self.whole(chars).min(chars * MAX_CHOSEN_GROWTH)
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(SMALL_CONTEXT)
    }
}
