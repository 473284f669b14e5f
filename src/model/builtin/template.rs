//! How a checkpoint marks the turns of a conversation.

use tokenizers::Tokenizer;

use crate::model::PromptMessage;

/// The marks that a checkpoint was trained with.
#[derive(Clone, Copy)]
pub enum ChatTemplate {
    ChatMl,
    Llama3,
    Plain,
}

impl ChatTemplate {
    /// Picks the template whose marks the tokenizer knows.
    pub fn of(tokenizer: &Tokenizer) -> Self {
        let knows = |mark| tokenizer.token_to_id(mark).is_some();
        if knows("<|im_start|>") {
            Self::ChatMl
        } else if knows("<|start_header_id|>") {
            Self::Llama3
        } else {
            Self::Plain
        }
    }

    /// The turns so far, each with its end.
    pub fn conversation(self, system: &str, messages: &[PromptMessage]) -> String {
        let close = match self {
            Self::ChatMl => "<|im_end|>\n",
            Self::Llama3 => "<|eot_id|>",
            Self::Plain => "\n\n",
        };
        // A user's text must not be able to spell a turn marker.
        let turn = |role: &str, text: &str| self.open(role) + &text.replace("<|", "< |") + close;
        let mut text = turn("system", system);
        for message in messages {
            text += &turn(message.role.as_ref(), &message.content);
        }
        text
    }

    pub fn open(self, role: &str) -> String {
        match self {
            Self::ChatMl => format!("<|im_start|>{role}\n"),
            Self::Llama3 => format!("<|start_header_id|>{role}<|end_header_id|>\n\n"),
            Self::Plain => format!("{role}: "),
        }
    }
}
