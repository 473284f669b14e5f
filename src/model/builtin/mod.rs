//! A small model that runs in this process, on the CPU, so that the bot can be tried with no
//! account.

mod hub;
mod transformer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use tokenizers::Tokenizer;
use tokio_util::sync::CancellationToken;

use self::hub::{DEFAULT, FALLBACK, Hub, HubError};
use self::transformer::Transformer;
use super::{Model, ModelError, ModelRequest, Reply, Role, StopReason, TokenUsage};
use crate::config::{Config, read_text};
use crate::runtime::offload;

const MAX_NEW_TOKENS: usize = 160;

/// A small model that runs in this process.
pub struct Builtin {
    name: String,
    loaded: Arc<Mutex<Loaded>>,
}

/// A checkpoint in memory.
struct Loaded {
    transformer: Transformer,
    tokenizer: Tokenizer,
    template: ChatTemplate,
    /// The tokens that the transformer's cache holds. Prompts share a long start, which is reused.
    seen: Vec<u32>,
}

/// How a checkpoint marks the turns of a conversation.
#[derive(Clone, Copy)]
enum ChatTemplate {
    ChatMl,
    Llama3,
    Plain,
}

impl Builtin {
    /// `name` is a Hugging Face id or a folder.
    pub async fn open(config: &Config, name: Option<String>) -> Result<Self> {
        let (name, folder) = match name {
            Some(name) if config.folder.join(&name).is_dir() => {
                (name.clone(), config.folder.join(name))
            }
            Some(name) => (name.clone(), Hub::new(&config.env)?.fetch(&name).await?),
            None => Self::fetch_default(&Hub::new(&config.env)?).await?,
        };
        let loaded = offload(move || Loaded::from(&folder)).await;
        Ok(Self {
            loaded: Arc::new(Mutex::new(
                loaded.with_context(|| format!("cannot load the model {name}"))?,
            )),
            name,
        })
    }

    async fn fetch_default(hub: &Hub) -> Result<(String, PathBuf)> {
        match hub.fetch(DEFAULT).await {
            Ok(folder) => Ok((DEFAULT.to_owned(), folder)),
            Err(error)
                if matches!(error, HubError::Refused { .. }) || hub.cached(FALLBACK).is_some() =>
            {
                let cause = error.cause();
                tracing::info!(%cause, "{DEFAULT} is not available, so {FALLBACK} is used");
                Ok((FALLBACK.to_owned(), hub.fetch(FALLBACK).await?))
            }
            Err(error) => Err(error.into()),
        }
    }
}

#[async_trait]
impl Model for Builtin {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_small(&self) -> bool {
        true
    }

    /// A last message from the assistant is the start of the reply.
    async fn complete(&self, request: &ModelRequest) -> Result<Reply, ModelError> {
        let loaded = self.loaded.clone();
        let request = request.clone();
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        let work = move || {
            loaded
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .generate(&request, &stop)
        };
        offload(work)
            .await
            .map_err(|error| ModelError::Rejected(format!("the built-in model failed: {error:#}")))
    }
}

impl Loaded {
    fn from(folder: &Path) -> Result<Self> {
        let transformer = Transformer::load(folder)?;
        let tokenizer: Tokenizer = read_text(&folder.join("tokenizer.json"))?
            .parse()
            .map_err(|error| anyhow!("tokenizer.json: {error}"))?;
        let template = match (
            tokenizer.token_to_id("<|im_start|>"),
            tokenizer.token_to_id("<|start_header_id|>"),
        ) {
            (Some(_), _) => ChatTemplate::ChatMl,
            (None, Some(_)) => ChatTemplate::Llama3,
            (None, None) => ChatTemplate::Plain,
        };
        Ok(Self {
            transformer,
            tokenizer,
            template,
            seen: Vec::new(),
        })
    }

    /// Takes the likeliest token each time, until the statement or the turn ends.
    fn generate(&mut self, request: &ModelRequest, stop: &CancellationToken) -> Result<Reply> {
        let begun = request
            .messages
            .last()
            .filter(|last| last.role == Role::Assistant)
            .map_or("", |last| last.content.as_str());
        let prompt = self
            .tokenizer
            .encode(self.template.prompt(request), true)
            .map_err(|error| anyhow!(error))?;
        let prompt = prompt.get_ids();
        ensure!(
            prompt.len() + MAX_NEW_TOKENS <= self.transformer.context_length(),
            "the question and the schema are too long for it"
        );
        let shared = prompt
            .iter()
            .zip(std::mem::take(&mut self.seen))
            .take_while(|(new, old)| *new == old)
            .count()
            .min(prompt.len() - 1);
        self.transformer.keep(shared)?;

        let ends = [
            "<|im_end|>",
            "<|endoftext|>",
            "<|eot_id|>",
            "<|end_of_text|>",
            "</s>",
        ]
        .map(|token| self.tokenizer.token_to_id(token));
        let mut tokens = prompt.to_vec();
        let mut fed = shared;
        let mut text = String::new();
        let mut stop_reason = StopReason::CutOff;
        while tokens.len() < prompt.len() + MAX_NEW_TOKENS && !stop.is_cancelled() {
            let next = self.transformer.next_token(&tokens[fed..])?;
            fed = tokens.len();
            tokens.push(next);
            // Decoding from the prompt's last token keeps a leading space that some decoders drop.
            let decode = |tokens| {
                self.tokenizer
                    .decode(tokens, true)
                    .map_err(|error| anyhow!(error))
            };
            let lead = decode(&tokens[prompt.len() - 1..prompt.len()])?;
            let whole = decode(&tokens[prompt.len() - 1..])?;
            whole
                .strip_prefix(&lead)
                .unwrap_or(&whole)
                .clone_into(&mut text);
            let is_in_string = text.matches('\'').count() % 2 == 1;
            if ends.contains(&Some(next))
                || (!is_in_string && (text.contains("\n\n") || text.trim_end().ends_with(';')))
            {
                stop_reason = StopReason::Complete;
                break;
            }
        }
        let usage = TokenUsage {
            input: prompt.len() as u64,
            output: (tokens.len() - prompt.len()) as u64,
            ..TokenUsage::default()
        };
        tokens.truncate(fed);
        self.seen = tokens;
        Ok(Reply {
            text: format!("{begun}{text}"),
            stop_reason,
            usage,
        })
    }
}

impl ChatTemplate {
    fn prompt(self, request: &ModelRequest) -> String {
        let open = |role: &str| match self {
            Self::ChatMl => format!("<|im_start|>{role}\n"),
            Self::Llama3 => format!("<|start_header_id|>{role}<|end_header_id|>\n\n"),
            Self::Plain => format!("{role}: "),
        };
        let close = match self {
            Self::ChatMl => "<|im_end|>\n",
            Self::Llama3 => "<|eot_id|>",
            Self::Plain => "\n\n",
        };
        // A user's text must not be able to spell a turn marker.
        let turn = |role: &str, text: &str| open(role) + &text.replace("<|", "< |");
        let mut turns = vec![turn("system", &request.system)];
        turns.extend(request.messages.iter().map(|message| {
            turn(
                if message.role == Role::User {
                    "user"
                } else {
                    "assistant"
                },
                &message.content,
            )
        }));
        if request
            .messages
            .last()
            .is_none_or(|last| last.role == Role::User)
        {
            turns.push(open("assistant"));
        }
        turns.join(close)
    }
}
