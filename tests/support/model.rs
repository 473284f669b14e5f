//! A stand-in for both model APIs. It refuses what the real ones refuse.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{items, string};

pub const KEY: &str = "sk-stand-in-secret";
pub const VERTEX: &str = "/v1/projects/p/locations/global/publishers/anthropic";
pub const COUNT_USERS: &str = "SELECT count(*) AS users FROM users";

#[derive(Clone, Debug)]
pub struct Asked {
    /// Whether it asks for a draft, rather than for wording.
    pub is_draft: bool,
    pub question: String,
    pub system: String,
    pub messages: Vec<String>,
    /// The starts of the prompt that the provider would write to its cache.
    pub cached: Vec<String>,
    pub body: Value,
    pub headers: HeaderMap,
}

/// A server that copies OpenAI's API, in its own way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Server {
    /// OpenAI or Anthropic itself.
    #[default]
    Vendor,
    /// It drops the oldest messages of a prompt that does not fit, and then cuts what is left.
    Ollama {
        context: usize,
    },
    Vllm {
        context: usize,
    },
    /// It reports this many tokens for any prompt.
    Careless {
        tokens: usize,
    },
    DeepSeek,
    Gemini,
    Bedrock,
    /// Anthropic itself, with a key that belongs to no one workspace.
    SharedKey,
    /// It knows nothing but the fields of the first chat completions.
    Old,
}

#[derive(Clone)]
pub enum Says {
    Text(String),
    CutOff(String),
    Refusal,
    Status(u16, Value),
    /// A chat completion's choice, as it is.
    Choice(Value),
    After(Duration, Box<Says>),
}

type Script = Arc<dyn Fn(&Asked) -> Says + Send + Sync>;

#[derive(Clone)]
pub struct Model {
    pub port: u16,
    pub server: Arc<Mutex<Server>>,
    /// How many requests the server has refused.
    pub refusals: Arc<AtomicUsize>,
    asked: Arc<Mutex<Vec<Asked>>>,
    script: Arc<Mutex<Script>>,
}

pub fn sql(sql: &str) -> Says {
    object(json!({ "action": "sql", "sql": sql, "explanation": "Does what was asked." }))
}

pub fn object(fields: Value) -> Says {
    Says::Text(fields.to_string())
}

pub fn text(text: &str) -> Says {
    Says::Text(text.to_owned())
}

impl Asked {
    pub fn all(&self) -> String {
        format!("{}\n{}", self.system, self.messages.join("\n"))
    }

    /// Wording that refers to the first cell, as an honest model might.
    pub fn plain_wording(&self) -> Says {
        text(if self.messages[0].contains("<data>") {
            "It comes to {A1}."
        } else {
            "OK"
        })
    }
}

impl Model {
    /// Until it is given a script, it counts the users.
    pub async fn start() -> Self {
        let mut model = Self {
            port: 0,
            server: Arc::default(),
            refusals: Arc::default(),
            asked: Arc::default(),
            script: Arc::new(Mutex::new(Arc::new(|_| Says::Refusal))),
        };
        model.drafts(|_| sql(COUNT_USERS));
        let listing = async || {
            Json(json!({ "object": "list", "data": [{ "id": "small" }, { "id": "large" }] }))
        };
        model.port = super::serve(
            Router::new()
                .route("/v1/models", get(listing))
                .fallback(api)
                .with_state(model.clone()),
        )
        .await;
        model
    }

    pub fn script(&self, script: impl Fn(&Asked) -> Says + Send + Sync + 'static) {
        *self.script.lock().unwrap() = Arc::new(script);
    }

    pub fn drafts(&self, draft: impl Fn(&Asked) -> Says + Send + Sync + 'static) {
        self.script(move |asked| {
            if asked.is_draft {
                draft(asked)
            } else {
                asked.plain_wording()
            }
        });
    }

    /// Gives these drafts in turn, and then the last one for ever.
    pub fn drafts_in_turn(&self, drafts: impl IntoIterator<Item = Says>) {
        let drafts = Mutex::new(Vec::from_iter(drafts));
        self.drafts(move |_| {
            let mut drafts = drafts.lock().unwrap();
            if drafts.len() > 1 {
                drafts.remove(0)
            } else {
                drafts[0].clone()
            }
        });
    }

    pub fn answers(&self, draft: &str, wording: &str) {
        let draft = sql(draft);
        let wording = text(wording);
        self.script(move |asked| {
            if asked.is_draft {
                draft.clone()
            } else {
                wording.clone()
            }
        });
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }

    pub fn calls(&self) -> usize {
        self.asked.lock().unwrap().len()
    }

    pub fn heard(&self) -> String {
        self.asked().iter().map(Asked::all).collect()
    }

    pub fn config(&self, provider: &str) -> String {
        format!(
            "[model]\nprovider = \"{provider}\"\nbase_url = \"http://127.0.0.1:{}/v1\"\n",
            self.port
        )
    }
}

fn is_strict(schema: &Value) -> bool {
    let Some(properties) = schema["properties"].as_object() else {
        return schema["type"].is_string();
    };
    let is_required = |name: &String| items(&schema["required"]).contains(&json!(name));
    schema["additionalProperties"] == false
        && properties
            .iter()
            .all(|(name, property)| is_required(name) && is_strict(property))
}

/// Content is text, or a list of parts.
fn text_of(content: &Value) -> String {
    content.as_str().map_or_else(
        || {
            items(content)
                .iter()
                .map(|part| string(&part["text"]))
                .collect()
        },
        str::to_owned,
    )
}

/// Ollama 0.24 gave about three characters a token for a list of tables.
fn tokens(text: &str) -> usize {
    text.len() / 3
}

impl Server {
    /// The status and the body with which it refuses this request, if it does.
    fn objection(self, body: &Value, prompt_tokens: usize) -> Option<(u16, String)> {
        let refuse = |message: &str| {
            Some((
                400,
                json!({ "error": { "message": message, "type": "invalid_request_error" } })
                    .to_string(),
            ))
        };
        let format = &body["response_format"];
        let cap = body["max_tokens"]
            .as_u64()
            .or(body["max_completion_tokens"].as_u64())
            .unwrap_or(0) as usize;
        match self {
            Self::Vllm { context } if prompt_tokens + cap > context => {
                let message = format!(
                    "This model's maximum context length is {context} tokens. However, you \
                     requested {} tokens.",
                    prompt_tokens + cap
                );
                Some((
                    400,
                    json!({ "object": "error", "message": message, "code": 400 }).to_string(),
                ))
            }
            Self::DeepSeek if format["type"] == "json_schema" => Some((
                422,
                "response_format.type `json_schema` is unavailable now".to_owned(),
            )),
            Self::Gemini if format.to_string().contains("\"\"") => Some((
                400,
                json!([{ "error": { "code": 400, "message": "enum[0]: cannot be empty" } }])
                    .to_string(),
            )),
            Self::Bedrock if !body["max_tokens"].is_null() && body["system"].is_null() => {
                refuse("Unsupported parameter: 'max_tokens'")
            }
            Self::Bedrock if !body["output_config"]["format"].is_null() => {
                refuse("output_config.format: Extra inputs are not permitted")
            }
            Self::Old => {
                let fields = body.as_object().unwrap().keys();
                let unknown = fields
                    .into_iter()
                    .find(|name| !["model", "messages", "max_tokens"].contains(&name.as_str()))?;
                refuse(&format!(
                    "Unrecognized request argument supplied: {unknown}"
                ))
            }
            _ => None,
        }
    }

    /// How many tokens of the prompt it says that it has read.
    fn reported_tokens(self, asked: &Asked) -> usize {
        let context = match self {
            Self::Ollama { context } => context,
            Self::Careless { tokens } => return tokens,
            _ => return 100,
        };
        let from = |first: usize| tokens(&asked.system) + tokens(&asked.messages[first..].concat());
        (0..asked.messages.len())
            .map(from)
            .find(|count| *count <= context)
            .unwrap_or(context)
    }
}

async fn api(
    State(model): State<Model>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let header = |name: &str| {
        headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    };
    let error = |status, message: &str| {
        (
            StatusCode::from_u16(status).unwrap(),
            Json(json!({ "error": { "message": message } })),
        )
            .into_response()
    };
    let is_vertex = uri.path() == format!("{VERTEX}/models/claude-sonnet-5-6:rawPredict");
    let is_anthropic = is_vertex || uri.path() == "/v1/messages";
    let bearer = header("authorization").trim_start_matches("Bearer ");
    let messages = items(&body["messages"]);
    let (key, schema, system, turns) = match uri.path() {
        _ if is_anthropic => (
            if is_vertex || !bearer.is_empty() {
                bearer
            } else {
                header("x-api-key")
            },
            &body["output_config"]["format"]["schema"],
            &body["system"],
            messages,
        ),
        "/v1/chat/completions" => (
            bearer,
            &body["response_format"]["json_schema"]["schema"],
            &messages[0]["content"],
            &messages[1..],
        ),
        _ => return error(404, "no such path"),
    };
    let alternates = turns
        .iter()
        .zip(["user", "assistant"].into_iter().cycle())
        .all(|(turn, role)| turn["role"] == role && !text_of(&turn["content"]).trim().is_empty());
    let server = *model.server.lock().unwrap();
    let has_cap = if is_anthropic {
        body["max_tokens"].is_u64() && header("anthropic-version") == "2026-10-21"
    } else {
        body["max_tokens"].is_null() || server != Server::Vendor
    };
    let is_sampled = ["temperature", "top_p", "stop", "tools", "tool_choice"]
        .iter()
        .any(|name| !body[name].is_null());
    if key != KEY {
        return error(401, &format!("Incorrect API key provided: {key}"));
    }
    if server == Server::SharedKey && header("anthropic-workspace-id").is_empty() {
        return error(400, "anthropic-workspace-id is required for this key");
    }
    if body["model"].is_string() == is_vertex
        || body["anthropic_version"].is_string() != is_vertex
        || !has_cap
        || is_sampled
        || !alternates
        || turns.len() % 2 == 0
        || !(schema.is_null() || is_strict(schema))
    {
        return error(400, "the stand-in refuses this request");
    }

    let mut prompt = String::new();
    let mut cached = Vec::new();
    for content in [system]
        .into_iter()
        .chain(turns.iter().map(|turn| &turn["content"]))
    {
        prompt += &text_of(content);
        let mark = if is_anthropic {
            "cache_control"
        } else {
            "prompt_cache_breakpoint"
        };
        cached.extend(content[0][mark].is_object().then(|| prompt.clone()));
    }
    cached.extend(
        (!is_anthropic && body["prompt_cache_options"]["mode"] != "explicit")
            .then(|| prompt.clone()),
    );
    if let Some((status, objection)) = server.objection(&body, tokens(&prompt)) {
        model.refusals.fetch_add(1, Ordering::Relaxed);
        return (StatusCode::from_u16(status).unwrap(), objection).into_response();
    }

    let messages: Vec<String> = turns.iter().map(|turn| text_of(&turn["content"])).collect();
    let question = messages
        .iter()
        .rev()
        .find_map(|message| message.rsplit_once("Question: "))
        .map_or("", |(_, rest)| rest.split("\n\nQuery:").next().unwrap());
    let system = text_of(system);
    let is_draft = !schema.is_null() || system.contains("Reply with one JSON object");
    let asked = Asked {
        is_draft,
        question: question.to_owned(),
        system,
        messages,
        cached,
        body: body.clone(),
        headers: headers.clone(),
    };
    let reported = server.reported_tokens(&asked);
    let script = model.script.lock().unwrap().clone();
    let mut says = script(&asked);
    model.asked.lock().unwrap().push(asked);
    let (content, endings) = loop {
        match says {
            Says::Text(text) => break (text, ["stop", "end_turn"]),
            Says::CutOff(text) => break (text, ["length", "max_tokens"]),
            Says::Refusal => break (String::new(), ["content_filter", "refusal"]),
            Says::Status(status, error) => {
                return (
                    StatusCode::from_u16(status).unwrap(),
                    [(
                        "retry-after-ms",
                        error["retry_after_ms"].as_u64().unwrap_or(10).to_string(),
                    )],
                    Json(json!({ "error": error })),
                )
                    .into_response();
            }
            Says::Choice(choice) => {
                return Json(json!({ "choices": [choice], "error": {} })).into_response();
            }
            Says::After(pause, then) => {
                tokio::time::sleep(pause).await;
                says = *then;
            }
        }
    };
    Json(match is_anthropic {
        true => json!({
            "content": [
                { "type": "thinking", "thinking": "SELECT 'not this'" },
                { "type": "text", "text": content },
            ],
            "stop_reason": endings[1],
            "usage": {
                "input_tokens": reported.saturating_sub(30),
                "cache_read_input_tokens": 30,
                "cache_creation_input_tokens": null,
                "output_tokens": 20,
            },
        }),
        false => json!({
            "choices": [
                {
                    "message": { "role": "assistant", "content": content },
                    "finish_reason": endings[0],
                },
            ],
            "usage": {
                "prompt_tokens": reported,
                "completion_tokens": 20,
                "prompt_tokens_details": { "cached_tokens": 30 },
            },
        }),
    })
    .into_response()
}
