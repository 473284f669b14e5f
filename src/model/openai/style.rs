//! The optional parts of a request, which the servers that copy OpenAI's API each take differently.
//!
//! A name or an address says too little about what is behind a gateway. So a request starts in the
//! best style that may work, and steps down wherever the server objects.

use regex::regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestStyle {
    pub format: ReplyFormat,
    /// The names for the cap on a reply that are left to try. With none, no cap is sent, and vLLM
    /// then allows whatever its context has room for.
    pub cap_names: &'static [&'static str],
    /// Whether the request says which parts of the prompt to cache.
    pub marks_cache: bool,
}

/// How a structured reply is asked for. The prompt describes it in any case.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyFormat {
    Schema,
    Object,
    Text,
}

impl RequestStyle {
    /// The style to try first with this model.
    pub fn expected(host: &str, model: &str) -> Self {
        // OpenAI's own models reject `max_tokens`, under Bedrock's names too. Ollama ignores the
        // newer name.
        let is_openai = host.ends_with("openai.com")
            || host.ends_with("azure.com")
            || model.contains("openai.gpt-")
            || (model.starts_with("gpt-") && !model.starts_with("gpt-oss"));
        let cap_names: &[&str] = if is_openai {
            &["max_completion_tokens", "max_tokens"]
        } else {
            &["max_tokens", "max_completion_tokens"]
        };
        Self {
            format: ReplyFormat::Schema,
            cap_names,
            marks_cache: gpt_version(model).is_some_and(|version| version >= (5, 6)),
        }
    }

    /// The style without the part that `objection` names, if it names one that is left.
    pub fn step_down(self, objection: &str) -> Option<Self> {
        let names = |words: &[&str]| words.iter().any(|word| objection.contains(word));
        if self.marks_cache && names(&["prompt_cache", "content"]) {
            return Some(Self {
                marks_cache: false,
                ..self
            });
        }
        if let [_, rest @ ..] = self.cap_names
            && names(&["max_tokens", "max_completion_tokens", "context length"])
        {
            return Some(Self {
                cap_names: rest,
                ..self
            });
        }
        let format = match self.format {
            ReplyFormat::Schema => ReplyFormat::Object,
            ReplyFormat::Object => ReplyFormat::Text,
            ReplyFormat::Text => return None,
        };
        names(&[
            "response_format",
            "response format",
            "schema",
            "json_object",
            "json mode",
            "structured",
            "grammar",
        ])
        .then_some(Self { format, ..self })
    }
}

/// `(6, 2)` for `gpt-6.2-sol`. Azure writes `gpt-35-turbo` for 3.5.
fn gpt_version(model: &str) -> Option<(u32, u32)> {
    let found = regex!(r"\bgpt-(\d)(?:\.(\d+))?\b").captures(model)?;
    let minor = found.get(2).map_or(Ok(0), |minor| minor.as_str().parse());
    Some((found[1].parse().ok()?, minor.ok()?))
}
