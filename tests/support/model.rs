//! A stand-in for both model APIs. It refuses what the real ones refuse.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{items, string};

pub const KEY: &str = "sk-stand-in-secret";
pub const COUNT_USERS: &str = "SELECT count(*) AS users FROM users";

#[derive(Clone, Debug)]
pub struct Asked {
    /// Whether it asks for a structured reply, rather than for wording.
    pub is_draft: bool,
    pub question: String,
    pub system: String,
    pub messages: Vec<String>,
}

#[derive(Clone)]
pub enum Says {
    Text(String),
    CutOff(String),
    Refusal,
    Status(u16, Value),
    After(Duration, Box<Says>),
}

type Script = Arc<dyn Fn(&Asked) -> Says + Send + Sync>;

#[derive(Clone)]
pub struct Model {
    pub port: u16,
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

    /// Wording that quotes the first cell, as an honest model might.
    pub fn plain_wording(&self) -> Says {
        let first_row =
            self.messages[0].split("<data>").nth(1).unwrap().split(['\n']).next().unwrap().trim_end_matches("</data>");
        text(&format!("It comes to {}.", string(&serde_json::from_str::<Value>(first_row).unwrap()[0])))
    }
}

impl Model {
    /// Until it is given a script, it counts the users.
    pub async fn start() -> Self {
        let mut model =
            Self { port: 0, asked: Arc::default(), script: Arc::new(Mutex::new(Arc::new(|_| Says::Refusal))) };
        model.drafts(|_| sql(COUNT_USERS));
        model.port = super::serve(Router::new().fallback(api).with_state(model.clone())).await;
        model
    }

    pub fn script(&self, script: impl Fn(&Asked) -> Says + Send + Sync + 'static) {
        *self.script.lock().unwrap() = Arc::new(script);
    }

    pub fn drafts(&self, draft: impl Fn(&Asked) -> Says + Send + Sync + 'static) {
        self.script(move |asked| if asked.is_draft { draft(asked) } else { asked.plain_wording() });
    }

    /// Gives these drafts in turn, and then the last one for ever.
    pub fn drafts_in_turn(&self, drafts: impl IntoIterator<Item = Says>) {
        let drafts = Mutex::new(Vec::from_iter(drafts));
        self.drafts(move |_| {
            let mut drafts = drafts.lock().unwrap();
            if drafts.len() > 1 { drafts.remove(0) } else { drafts[0].clone() }
        });
    }

    pub fn answers(&self, draft: &str, wording: &str) {
        let (draft, wording) = (sql(draft), text(wording));
        self.script(move |asked| if asked.is_draft { draft.clone() } else { wording.clone() });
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
        format!("[model]\nprovider = \"{provider}\"\nbase_url = \"http://127.0.0.1:{}/v1\"\n", self.port)
    }
}

fn is_strict(schema: &Value) -> bool {
    let Some(properties) = schema["properties"].as_object() else { return schema["type"].is_string() };
    let is_required = |name: &String| items(&schema["required"]).contains(&json!(name));
    schema["additionalProperties"] == false
        && properties.iter().all(|(name, property)| is_required(name) && is_strict(property))
}

async fn api(State(model): State<Model>, uri: Uri, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let error = |status, message: &str| {
        (StatusCode::from_u16(status).unwrap(), Json(json!({ "error": { "message": message } }))).into_response()
    };
    let (is_anthropic, messages) = (uri.path() == "/v1/messages", items(&body["messages"]));
    let (key, schema, system, turns) = match uri.path() {
        "/v1/messages" => {
            (header("x-api-key"), &body["output_config"]["format"]["schema"], &body["system"][0]["text"], messages)
        }
        "/v1/chat/completions" => (
            header("authorization").trim_start_matches("Bearer "),
            &body["response_format"]["json_schema"]["schema"],
            &messages[0]["content"],
            &messages[1..],
        ),
        _ => return error(404, "no such path"),
    };
    let alternates = turns
        .iter()
        .zip(["user", "assistant"].into_iter().cycle())
        .all(|(turn, role)| turn["role"] == role && !string(&turn["content"]).trim().is_empty());
    let has_cap = if is_anthropic {
        body["max_tokens"].is_u64() && header("anthropic-version") == "2026-10-21"
    } else {
        body["max_tokens"].is_null()
    };
    let is_sampled = ["temperature", "top_p", "stop", "tools", "tool_choice"].iter().any(|name| !body[name].is_null());
    if key != KEY {
        return error(401, &format!("Incorrect API key provided: {key}"));
    }
    if !body["model"].is_string()
        || !has_cap
        || is_sampled
        || !alternates
        || turns.len() % 2 == 0
        || !(schema.is_null() || is_strict(schema))
    {
        return error(400, "the stand-in refuses this request");
    }

    let messages: Vec<String> = turns.iter().map(|turn| string(&turn["content"])).collect();
    let question = messages
        .iter()
        .rev()
        .find_map(|message| message.rsplit_once("Question: "))
        .map_or("", |(_, rest)| rest.split("\n\nQuery:").next().unwrap());
    let asked = Asked { is_draft: !schema.is_null(), question: question.to_owned(), system: string(system), messages };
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
                    [("retry-after-ms", "10")],
                    Json(json!({ "error": error })),
                )
                    .into_response();
            }
            Says::After(pause, then) => {
                tokio::time::sleep(pause).await;
                says = *then;
            }
        }
    };
    Json(match is_anthropic {
        true => json!({
            "content": [{ "type": "thinking", "thinking": "SELECT 'not this'" }, { "type": "text", "text": content }], "stop_reason": endings[1],
            "usage": { "input_tokens": 70, "cache_read_input_tokens": 30, "cache_creation_input_tokens": null, "output_tokens": 20 },
        }),
        false => json!({
            "choices": [{ "message": { "role": "assistant", "content": content }, "finish_reason": endings[0] }],
            "usage": { "prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": { "cached_tokens": 30 } },
        }),
    })
    .into_response()
}
