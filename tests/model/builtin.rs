//! The built-in model, on a tiny checkpoint served by a stand-in for the hub.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::on_each_engine;
use crate::support::servers::{Engine, Scratch};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, items, serve, string};

const COUNT_USERS: &str = "SELECT COUNT(*) FROM users;";
const OUT_OF_DEPTH: &str = "beyond the small built-in model";

/// A one-layer Qwen2 with grouped heads. Only the bias of its values leads it to the token that
/// holds the query; without that, the likeliest token ends the turn.
fn checkpoint(reply: &str) -> [(&'static str, Vec<u8>); 3] {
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
            "vocab": { "?": 0, "<|im_start|>": 1, "<|im_end|>": 2, reply: 3 },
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

/// Configures a model that can write nothing but this reply.
fn insists_on(workspace: &Workspace, reply: &str, config: &str) {
    std::fs::create_dir_all(workspace.path("tiny")).unwrap();
    for (name, bytes) in checkpoint(reply) {
        workspace.write(&format!("tiny/{name}"), bytes);
    }
    let config = format!("[model]\nprovider = \"builtin\"\nname = \"tiny\"\n{config}");
    workspace.write("bot.toml", config);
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
    insists_on(&workspace, COUNT_USERS, "");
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
    const PINNED: &str = "31b70e2e869a7173562077fd711b654946d38674";
    let mut workspace = with_no_key().await;
    let is_broken = Arc::new(AtomicBool::new(true));
    let downloads = Arc::new(AtomicUsize::new(0));
    let breaks = is_broken.clone();
    let counts = downloads.clone();
    let hub = async move |uri: Uri| {
        let Some(file) = uri.path().strip_prefix(&format!(
            "/HuggingFaceTB/SmolLM2-1.7B-Instruct/resolve/{PINNED}/"
        )) else {
            return StatusCode::FORBIDDEN.into_response();
        };
        let Some((_, bytes)) = checkpoint(COUNT_USERS)
            .into_iter()
            .find(|(name, _)| *name == file)
        else {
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
        .path(".cache/huggingface/hub/models--HuggingFaceTB--SmolLM2-1.7B-Instruct/snapshots")
        .join(PINNED);
    assert_eq!(std::fs::read_dir(&snapshot).unwrap().count(), 2);

    is_broken.store(false, Ordering::Relaxed);
    let told = workspace
        .run(&["ask", "How many users are there?"])
        .await
        .err;
    assert_has(
        &told,
        &[
            "Downloading HuggingFaceTB/SmolLM2-1.7B-Instruct, 1.",
            " kB, into",
        ],
    );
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

#[tokio::test]
async fn it_can_write_only_what_exists_or_was_asked_and_otherwise_says_so() {
    let workspace = with_no_key().await;
    let refunds = "How many orders were refunded?";
    let orders = |condition: &str| format!("SELECT COUNT(*) FROM orders WHERE {condition};");
    let cases = [
        (refunds, orders("orders.status = 'refunded'"), true),
        (refunds, orders("orders.status = 'Rewind'"), false),
        (refunds, orders("orders.status = 'Alpha'"), false),
        (refunds, orders("orders.status = 'Kitchen'"), false),
        (refunds, orders("orders.state = 'refunded'"), false),
        (refunds, orders("orders.total < 7"), false),
        (refunds, "SELECT COUNT(*) FROM refunds;".to_owned(), false),
        (refunds, "DELETE FROM orders;".to_owned(), false),
        ("Orders under seven?", orders("orders.total < 7"), true),
        (
            "Orders of chess players?",
            orders("users.hobbies LIKE '%chess%'"),
            true,
        ),
        (
            "Orders in March 2021?",
            orders("orders.ordered_on < '2021-04-01'"),
            true,
        ),
        (
            "Orders in March 2021?",
            orders("orders.ordered_on < '2021-03-31'"),
            false,
        ),
        (
            "Orders not refunded?",
            orders("orders.status = 'refunded'"),
            false,
        ),
        (
            "Orders not refunded?",
            orders("orders.status <> 'refunded'"),
            true,
        ),
        (
            "Users with more than 2 orders?",
            COUNT_USERS.to_owned(),
            false,
        ),
        (
            "Orders in March of 2021?",
            orders("orders.ordered_on < '2021-04-01'"),
            true,
        ),
        (
            "Orders in March 2021 and April?",
            orders("orders.ordered_on < '2021-04-01'"),
            false,
        ),
        ("Users since last month?", COUNT_USERS.to_owned(), false),
        ("Users since 2021?", COUNT_USERS.to_owned(), false),
        (
            &"How many users? ".repeat(30),
            COUNT_USERS.to_owned(),
            false,
        ),
        (
            "Orders of the Two-person tent?",
            orders("products.name = 'Two-person tent'"),
            true,
        ),
        ("Why so few users?", COUNT_USERS.to_owned(), false),
        ("What is the weather?", "NONE;".to_owned(), false),
    ];
    for (question, reply, is_written) in cases {
        insists_on(&workspace, &reply, "");
        let answer = workspace.ask(question).await;
        assert_eq!(
            answer["status"] == "answered",
            is_written,
            "{reply}: {answer}"
        );
        if !is_written {
            assert_has(
                &string(&answer["answer"]),
                &[OUT_OF_DEPTH, "ANTHROPIC_API_KEY"],
            );
        }
    }
}

#[tokio::test]
async fn a_period_goes_on_the_table_that_is_asked_about() {
    let workspace = with_no_key().await;
    workspace.sqlite(
        "desk.db",
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, signed_up_on DATE);
         CREATE TABLE tickets (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, \
             opened_on DATE)",
    );
    let dates = ["customers.signed_up_on", "tickets.opened_on"];
    let cases = [
        ("How many customers signed up in 2021?", dates[0]),
        ("How many tickets were there in 2021?", dates[1]),
        ("How many customers opened a ticket in 2021?", dates[1]),
    ];
    for (question, meant) in cases {
        for date in dates {
            let reply = format!("SELECT COUNT(*) FROM customers WHERE {date} < '2022-01-01';");
            insists_on(&workspace, &reply, "[databases.desk]\nurl = \"desk.db\"");
            let answer = workspace.ask(question).await;
            assert_eq!(
                answer["status"] == "answered",
                date == meant,
                "{question} {answer}"
            );
        }
    }
}

#[tokio::test]
async fn a_later_period_replaces_an_earlier_one() {
    let workspace = with_no_key().await;
    let reply = "SELECT COUNT(*) FROM orders WHERE orders.ordered_on < '2022-01-01';";
    insists_on(&workspace, reply, "");
    let typed = "How many orders?\nOnly in 2020\nWhat about in 2021?\ny\n";
    let ran = workspace.type_into(&[], typed).await;
    assert_eq!(ran.out.matches(OUT_OF_DEPTH).count(), 2, "{ran:?}");
    assert_has(&ran.out, &["count: 0"]);
}

on_each_engine!(its_short_sql_gives_the_rows_of_the_sql_that_it_stands_for);
async fn its_short_sql_gives_the_rows_of_the_sql_that_it_stands_for(engine: Engine) {
    let workspace = with_no_key().await;
    let shop = Scratch::new(engine, &workspace).await;
    shop.execute(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, name VARCHAR(20));
         CREATE TABLE products (id INTEGER PRIMARY KEY, name VARCHAR(20), price INTEGER);
         CREATE TABLE orders (id INTEGER PRIMARY KEY, user_id INTEGER, product_id INTEGER, placed \
             DATE,
             FOREIGN KEY (user_id) REFERENCES users (id), FOREIGN KEY (product_id) REFERENCES \
                 products (id));
         CREATE TABLE gifts (id INTEGER PRIMARY KEY, giver INTEGER, taker INTEGER,
             FOREIGN KEY (giver) REFERENCES users (id), FOREIGN KEY (taker) REFERENCES users (id));
         INSERT INTO users VALUES (1, 'Kim'), (2, 'Kim'), (3, 'O''Neil'), (4, 'Lee');
         INSERT INTO products VALUES (1, 'Tent', 5), (2, 'Pan', 2);
         INSERT INTO orders VALUES (1, 1, 1, '2025-01-05'), (2, 1, 2, '2025-01-06'), (3, 2, 2, \
             '2025-02-01'),
             (4, 2, 2, '2025-02-02'), (5, 3, 1, '2026-02-03'), (6, 3, 1, '2026-02-04'), (7, 3, 1, \
                 '2026-02-05')",
    )
    .await;
    let cases = [
        (
            "SELECT users.name, COUNT(orders.id) FROM users ORDER BY COUNT(orders.id) DESC \
             LIMIT 1;",
            "O'Neil",
        ),
        (
            "SELECT COUNT(*) FROM users WHERE products.name = 'Tent';",
            "2",
        ),
        (
            "SELECT products.name FROM orders WHERE users.name = 'O''Neil';",
            "Tent",
        ),
        (
            "SELECT users.name FROM orders WHERE COUNT(orders.id) > 2;",
            "O'Neil",
        ),
        (
            "SELECT MONTH(orders.placed), COUNT(*) FROM orders;",
            "2025-01 2, 2025-02 2, 2026-02 3",
        ),
        (
            "SELECT YEAR(orders.placed), SUM(products.price) FROM orders;",
            "2025 11, 2026 15",
        ),
        (
            "SELECT users.name FROM users WHERE users.id NOT IN (SELECT orders.user_id \
             FROM orders);",
            "Lee",
        ),
        (
            "SELECT products.name FROM products WHERE products.price / 2 > 2;",
            "Tent",
        ),
        (
            "SELECT users.name FROM users WHERE products.name = 'Pan';",
            "Kim, Kim",
        ),
        (
            "SELECT AVG(users.id) FROM users WHERE products.name = 'Tent';",
            "",
        ),
        // A gift has two users, so the join would be a guess.
        ("SELECT users.name FROM gifts;", ""),
    ];
    for (reply, expected) in cases {
        insists_on(&workspace, reply, &shop.config());
        let number = if reply.contains('2') { "2" } else { "some" };
        let question = format!("Who of O'Neil and {number} others has a Tent or Pan?");
        let answer = workspace.ask(&question).await;
        let row = |row: &Value| Vec::from_iter(items(row).iter().map(string)).join(" ");
        let mut rows = Vec::from_iter(items(&answer["rows"]).iter().map(row));
        rows.sort();
        assert_eq!(rows.join(", "), expected, "{answer}");
        assert_eq!(
            string(&answer["answer"]).contains(OUT_OF_DEPTH),
            expected.is_empty()
        );
    }
}

#[tokio::test]
async fn the_rounded_weights_and_the_fixed_start_are_kept_and_a_damaged_copy_is_made_anew() {
    let workspace = with_no_key().await;
    insists_on(&workspace, COUNT_USERS, "");
    let kept = || {
        let files = std::fs::read_dir(workspace.path(".cache/countersign")).unwrap();
        let mut files = Vec::from_iter(files.map(|file| file.unwrap().path()));
        files.sort();
        Vec::from_iter(
            files
                .into_iter()
                .map(|path| (path.metadata().unwrap().modified().unwrap(), path)),
        )
    };
    let asks = async || assert_eq!(workspace.ask("How many users?").await["rows"][0][0], "10");
    asks().await;
    let first = kept();
    assert_eq!(first.len(), 2);
    asks().await;
    assert_eq!(kept(), first);
    for (_, path) in &first {
        std::fs::write(path, "damaged").unwrap();
    }
    asks().await;
    assert!(
        kept()
            .iter()
            .all(|(_, path)| path.metadata().unwrap().len() > 100)
    );
}
