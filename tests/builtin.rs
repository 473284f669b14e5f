//! The built-in model, on a tiny checkpoint served by a stand-in for the hub.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::support::workspace::Workspace;
use crate::support::{assert_has, serve};

/// A one-layer Qwen2 with grouped heads. Only the bias of its values leads it to the token that
/// holds the query; without that, the likeliest token ends the turn.
fn checkpoint() -> [(&'static str, Vec<u8>); 3] {
    let config = json!({
        "model_type": "qwen2",
        "vocab_size": 4,
        "hidden_size": 4,
        "intermediate_size": 4,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "rope_scaling": null,
    });
    let special = |id, content| {
        json!({
            "id": id,
            "content": content,
            "special": true,
            "single_word": false,
            "lstrip": false,
            "rstrip": false,
            "normalized": false,
        })
    };
    let tokenizer = json!({
        "added_tokens": [special(1, "<|im_start|>"), special(2, "<|im_end|>")],
        "pre_tokenizer": { "type": "WhitespaceSplit" },
        "model": {
            "type": "WordLevel",
            "unk_token": "?",
            "vocab": { "?": 0, "<|im_start|>": 1, "<|im_end|>": 2, "COUNT(*) FROM users;": 3 },
        },
    });
    let matrix = |rows: usize, entries: &[(usize, f32)]| {
        (
            vec![rows, 4],
            (0..rows * 4)
                .map(|at| {
                    entries
                        .iter()
                        .find(|(place, _)| *place == at)
                        .map_or(0.0, |(_, value)| *value)
                })
                .collect::<Vec<f32>>(),
        )
    };
    let mut tensors = vec![
        (
            "model.embed_tokens.weight".to_owned(),
            matrix(4, &[(0, 1.0), (4, 1.0), (8, 1.0), (12, 1.0)]),
        ),
        (
            "lm_head.weight".to_owned(),
            matrix(4, &[(8, 1.0), (13, 1.0)]),
        ),
        ("model.norm.weight".to_owned(), (vec![4], vec![1.0; 4])),
    ];
    let layer = [
        ("input_layernorm.weight", (vec![4], vec![1.0; 4])),
        ("post_attention_layernorm.weight", (vec![4], vec![1.0; 4])),
        ("self_attn.q_proj.weight", matrix(4, &[])),
        ("self_attn.q_proj.bias", (vec![4], vec![0.5; 4])),
        ("self_attn.k_proj.weight", matrix(2, &[])),
        ("self_attn.k_proj.bias", (vec![2], vec![0.5; 2])),
        ("self_attn.v_proj.weight", matrix(2, &[])),
        ("self_attn.v_proj.bias", (vec![2], vec![9.0, 0.0])),
        ("self_attn.o_proj.weight", matrix(4, &[(6, 1.0)])),
        ("mlp.gate_proj.weight", matrix(4, &[])),
        ("mlp.up_proj.weight", matrix(4, &[])),
        ("mlp.down_proj.weight", matrix(4, &[])),
    ];
    tensors.extend(layer.map(|(name, tensor)| (format!("model.layers.0.{name}"), tensor)));
    let mut header = Value::Null;
    let mut data = Vec::new();
    for (name, (shape, values)) in tensors {
        header[name] = json!({
            "dtype": "F32",
            "shape": shape,
            "data_offsets": [data.len(), data.len() + values.len() * 4],
        });
        data.extend(values.into_iter().flat_map(f32::to_le_bytes));
    }
    let header = header.to_string().into_bytes();
    let weights = [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat();
    [
        ("config.json", config.to_string().into()),
        ("tokenizer.json", tokenizer.to_string().into()),
        ("model.safetensors", weights),
    ]
}

async fn with_no_key() -> Workspace {
    let mut workspace = Workspace::new("").await;
    workspace.env.clear();
    std::fs::remove_file(workspace.path("bot.toml")).unwrap();
    workspace
}

#[tokio::test]
async fn a_qwen2_checkpoint_loads_from_a_folder_and_words_nothing() {
    let workspace = with_no_key().await;
    std::fs::create_dir(workspace.path("tiny")).unwrap();
    for (name, bytes) in checkpoint() {
        workspace.write(&format!("tiny/{name}"), bytes);
    }
    workspace.write(
        "bot.toml",
        "[model]\nprovider = \"builtin\"\nname = \"tiny\"",
    );
    let ran = workspace
        .type_into(
            &[],
            "How many users are there?\ny\nAnd how many users now?\ny\n",
        )
        .await;
    assert_has(
        &ran.out,
        &["Model: tiny, built in", "for trying the product"],
    );
    assert_eq!(ran.out.matches("The answer is 10.").count(), 2, "{ran:?}");

    workspace.write("tiny/config.json", r#"{"model_type": "bert"}"#);
    workspace.run(&[]).await.fails_with(&["bert", "qwen2"]);
}

#[tokio::test]
async fn a_refused_model_falls_back_and_a_broken_download_leaves_nothing() {
    const PINNED: &str = "12fd25f77366fa6b3b4b768ec3050bf629380bac";
    let mut workspace = with_no_key().await;
    let is_broken = Arc::new(AtomicBool::new(true));
    let downloads = Arc::new(AtomicUsize::new(0));
    let breaks = is_broken.clone();
    let counts = downloads.clone();
    let hub = async move |uri: Uri| {
        let Some(file) = uri.path().strip_prefix(&format!(
            "/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/{PINNED}/"
        )) else {
            return StatusCode::FORBIDDEN.into_response();
        };
        let Some((_, bytes)) = checkpoint().into_iter().find(|(name, _)| *name == file) else {
            return StatusCode::NOT_FOUND.into_response();
        };
        counts.fetch_add(1, Ordering::Relaxed);
        if file == "model.safetensors" && breaks.load(Ordering::Relaxed) {
            let half = futures_util::stream::iter([
                Ok(bytes[..100].to_vec()),
                Err(std::io::Error::other("cut")),
            ]);
            return Body::from_stream(half).into_response();
        }
        ([("x-repo-commit", PINNED)], bytes).into_response()
    };
    workspace.set(
        "HF_ENDPOINT",
        &format!(
            "http://127.0.0.1:{}",
            serve(Router::new().fallback(hub)).await
        ),
    );

    let ran = workspace
        .run(&["ask", "--yes", "How many users are there?"])
        .await;
    assert_has(&ran.err, &["cannot download HuggingFaceTB/SmolLM2"]);
    let snapshot = workspace
        .path(".cache/huggingface/hub/models--HuggingFaceTB--SmolLM2-135M-Instruct/snapshots")
        .join(PINNED);
    assert_eq!(std::fs::read_dir(&snapshot).unwrap().count(), 2);

    is_broken.store(false, Ordering::Relaxed);
    assert_eq!(
        workspace.ask("How many users are there?").await["rows"],
        json!([["10"]])
    );
    let before = downloads.load(Ordering::Relaxed);
    workspace.set("HF_HUB_OFFLINE", "1");
    assert_eq!(
        workspace.ask("How many users are there?").await["rows"],
        json!([["10"]])
    );
    assert_eq!(downloads.load(Ordering::Relaxed), before);

    // A copy of another commit, as an earlier release or Hugging Face's own tools left it.
    let repository = snapshot.parent().unwrap().parent().unwrap();
    std::fs::rename(&snapshot, repository.join("snapshots/older")).unwrap();
    std::fs::create_dir(repository.join("refs")).unwrap();
    std::fs::write(repository.join("refs/main"), "older").unwrap();
    assert_eq!(
        workspace.ask("How many users are there?").await["rows"],
        json!([["10"]])
    );
}
