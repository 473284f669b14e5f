//! Has a checkpoint write a reply, token by token, within a grammar.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use candle_core::Device;
use indicatif::ProgressBar;
use tokenizers::Tokenizer;
use tokio_util::sync::CancellationToken;

use super::template::ChatTemplate;
use super::transformer::{Dimensions, Transformer};
use super::weights::Weights;
use super::{progress_bar, write_whole};
use crate::config::read_text;
use crate::ids::digest;
use crate::model::{Fit, Grammar, ModelRequest, Reply, StopReason, TokenUsage};

const MAX_NEW_TOKENS: usize = 160;
/// Each token that is held takes memory, so a longer prompt is refused whatever the model could
/// take.
const MAX_TOKENS: usize = 2048;
/// A prompt is read in pieces, between which the work can be stopped.
const TOKENS_AT_ONCE: usize = 64;
/// A token with less chance than this is not tried.
const LEAST_CHANCE: f32 = 1e-6;
/// The model gives up once the tokens that the grammar admits have less than this share of its
/// probability. It then wants to write something else, and what it is forced to write would be a
/// guess.
const LEAST_AGREEMENT: f32 = 0.02;

pub struct Generator {
    transformer: Transformer,
    tokenizer: Tokenizer,
    template: ChatTemplate,
    /// The tokens that the transformer has read. Prompts share a long start, which is reused.
    seen: Vec<u32>,
    /// The folder in which that start is kept between runs.
    cache: PathBuf,
    weights_id: String,
}

struct Choice {
    token: u32,
    text: String,
    fit: Fit,
    /// The chance of all the tokens that the grammar admits.
    agreement: f32,
}

impl Generator {
    /// Loads the checkpoint in `folder`. Its rounded weights and the prompts' shared start are kept
    /// in `cache`.
    pub fn load(folder: &Path, cache: &Path) -> Result<Self> {
        let shape = Dimensions::read(folder)?;
        let weights = Weights::load(folder, cache)?;
        let tokenizer: Tokenizer = read_text(&folder.join("tokenizer.json"))?
            .parse()
            .map_err(|error| anyhow!("tokenizer.json: {error}"))?;
        Ok(Self {
            transformer: Transformer::new(&shape, &weights)?,
            template: ChatTemplate::of(&tokenizer),
            tokenizer,
            seen: Vec::new(),
            cache: cache.to_owned(),
            weights_id: weights.id,
        })
    }

    /// Reads the part of a request that later ones will repeat, or recalls it from an earlier run.
    pub fn read_fixed_start(
        &mut self,
        request: &ModelRequest,
        bar: &ProgressBar,
        stop: &CancellationToken,
    ) -> Result<()> {
        let Some(last) = request.messages.iter().rposition(|own| own.is_reused) else {
            return Ok(());
        };
        let text = self
            .template
            .conversation(&request.system, &request.messages[..=last]);
        let tokens = self.encode(&text)?;
        if self.seen.starts_with(&tokens) {
            return Ok(());
        }
        let name = format!("{}-{}.safetensors", self.weights_id, &digest([text])[..16]);
        let path = self.cache.join(name);
        self.seen.clear();
        let kept = candle_core::safetensors::load(&path, &Device::Cpu).map_err(anyhow::Error::from);
        if kept
            .and_then(|memory| self.transformer.recall(memory))
            .is_ok()
        {
            self.seen = tokens;
            return Ok(());
        }
        self.read_up_to(&tokens, bar, stop)?;
        self.forget_other_starts();
        let memory = self.transformer.memory()?;
        write_whole(&path, |file| {
            Ok(candle_core::safetensors::save(&memory, file.path())?)
        });
        Ok(())
    }

    /// Takes the likeliest token that the grammar admits each time, until the reply is whole.
    pub fn generate(&mut self, request: &ModelRequest, stop: &CancellationToken) -> Result<Reply> {
        let grammar = request
            .grammar
            .as_ref()
            .ok_or(anyhow!("it needs a grammar"))?;
        let conversation = self
            .template
            .conversation(&request.system, &request.messages);
        let mut tokens = self.encode(&(conversation + &self.template.open("assistant")))?;
        let prompt_length = tokens.len();
        let bar = progress_bar("Reading the tables", prompt_length);
        self.read_fixed_start(request, &bar, stop)?;
        let mut chances = self.read_up_to(&tokens, &bar, stop)?;
        bar.finish_and_clear();

        let mut text = String::new();
        let mut agreement = 1.0;
        let stop_reason = loop {
            let choice = self.choose(&tokens[prompt_length..], &chances, &**grammar)?;
            let Some(choice) = choice else {
                break StopReason::Refused;
            };
            tokens.push(choice.token);
            text = choice.text;
            agreement *= choice.agreement;
            if agreement < LEAST_AGREEMENT {
                break StopReason::Refused;
            } else if choice.fit == Fit::Whole {
                break StopReason::Complete;
            } else if tokens.len() >= prompt_length + MAX_NEW_TOKENS {
                break StopReason::CutOff;
            }
            chances = self.read_up_to(&tokens, &ProgressBar::hidden(), stop)?;
        };
        let usage = TokenUsage {
            input: prompt_length as u64,
            output: (tokens.len() - prompt_length) as u64,
            ..TokenUsage::default()
        };
        Ok(Reply {
            text,
            stop_reason,
            usage,
        })
    }

    /// Has the transformer hold just these tokens, and returns the chances of the next.
    fn read_up_to(
        &mut self,
        tokens: &[u32],
        bar: &ProgressBar,
        stop: &CancellationToken,
    ) -> Result<Vec<f32>> {
        let pairs = tokens.iter().zip(&self.seen);
        let shared = pairs.take_while(|(new, old)| new == old).count();
        // Only reading a token gives the chances of the next, so the last is always read.
        self.seen.truncate(shared.min(tokens.len() - 1));
        self.transformer.keep(self.seen.len());
        let mut chances = Vec::new();
        for piece in tokens[self.seen.len()..].chunks(TOKENS_AT_ONCE) {
            ensure!(!stop.is_cancelled(), "it was stopped");
            if tokens.len() - self.seen.len() > TOKENS_AT_ONCE {
                bar.set_position(self.seen.len() as u64);
            }
            chances = self.transformer.read(piece)?;
            self.seen.extend(piece);
        }
        Ok(chances)
    }

    /// Returns `None` if the grammar admits no token that has a chance.
    fn choose(
        &self,
        reply: &[u32],
        chances: &[f32],
        grammar: &dyn Grammar,
    ) -> Result<Option<Choice>> {
        let candidates = (0..).zip(chances.iter().copied());
        let mut candidates =
            Vec::from_iter(candidates.filter(|(_, chance)| *chance >= LEAST_CHANCE));
        candidates.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        let so_far = self.decode(reply)?;
        let mut best: Option<Choice> = None;
        for (token, chance) in candidates {
            // The remaining tokens are too unlikely to change the result.
            if best
                .as_ref()
                .is_some_and(|best| chance < best.agreement / 100.0)
            {
                break;
            }
            let text = self.decode(&[reply, &[token]].concat())?;
            let fit = grammar.fit(&text);
            if fit == Fit::Wrong || text == so_far {
                continue;
            }
            let first = Choice {
                token,
                text,
                fit,
                agreement: 0.0,
            };
            best.get_or_insert(first).agreement += chance;
        }
        Ok(best)
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self
            .tokenizer
            .encode(text, true)
            .map_err(|error| anyhow!(error))?;
        ensure!(
            encoding.len() + MAX_NEW_TOKENS <= self.transformer.context_length().min(MAX_TOKENS),
            "the question and the schema are too long for it"
        );
        Ok(encoding.get_ids().to_vec())
    }

    fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer
            .decode(tokens, true)
            .map_err(|error| anyhow!(error))
    }

    /// Each start takes hundreds of megabytes, so only the latest is kept.
    fn forget_other_starts(&self) {
        let files = std::fs::read_dir(&self.cache)
            .into_iter()
            .flatten()
            .flatten();
        for path in files.map(|file| file.path()) {
            if path
                .extension()
                .is_some_and(|ending| ending == "safetensors")
            {
                drop(std::fs::remove_file(path));
            }
        }
    }
}
