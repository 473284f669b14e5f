//! Traces, health and metrics.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, Uri};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;

use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, listen, model, serve, until};

/// Reads each request with OpenTelemetry's own message definitions.
async fn langfuse(workspace: &mut Workspace) -> Arc<Mutex<Vec<Span>>> {
    let spans = Arc::new(Mutex::new(Vec::new()));
    let received = spans.clone();
    let receive = async move |uri: Uri, headers: HeaderMap, body: String| {
        assert_eq!(
            (
                uri.path(),
                headers["x-langfuse-ingestion-version"].to_str().unwrap()
            ),
            ("/api/public/otel/v1/traces", "4")
        );
        assert_eq!(headers["authorization"], "Basic cGs6c2s=");
        let request: ExportTraceServiceRequest = serde_json::from_str(&body).unwrap();
        received.lock().unwrap().extend(
            request
                .resource_spans
                .into_iter()
                .flat_map(|resource| resource.scope_spans)
                .flat_map(|scope| scope.spans),
        );
    };
    workspace.set(
        "LANGFUSE_HOST",
        &format!(
            "http://127.0.0.1:{}",
            serve(Router::new().fallback(receive)).await
        ),
    );
    workspace.set("LANGFUSE_PUBLIC_KEY", "pk");
    workspace.set("LANGFUSE_SECRET_KEY", "sk");
    spans
}

fn attributes(span: &Span) -> HashMap<String, String> {
    let text = |value| {
        if let Some(Value::StringValue(text)) = value {
            text
        } else {
            panic!("not a string")
        }
    };
    span.attributes
        .iter()
        .map(|pair| (pair.key.clone(), text(pair.value.clone().unwrap().value)))
        .collect()
}

#[tokio::test]
async fn one_trace_spans_the_pause_and_a_restart_and_holds_no_values() {
    let mut team = Team::prepare(
        Kind::Slack,
        "[databases.shop]\nurl = \"sample\"\nprofile_columns = [\"users.profession\"]",
    )
    .await;
    let spans = langfuse(&mut team.workspace).await;
    team.workspace
        .model
        .drafts(|_| model::sql("SELECT name FROM users WHERE id = 1"));
    team.serve().await;
    let card = team.card_for("Who is first?").await;
    team.finish().await;
    team.serve().await;
    team.approve(&card).await;
    team.finish().await;

    let spans = spans.lock().unwrap().clone();
    assert_eq!(
        spans
            .iter()
            .map(|span| span.name.as_str())
            .collect::<Vec<_>>(),
        ["look-up", "draft", "guard", "query", "word", "turn"]
    );
    let root = &spans[5];
    for span in &spans {
        assert_eq!(
            (span.trace_id.len(), span.span_id.len(), &span.trace_id),
            (16, 8, &root.trace_id)
        );
        assert_eq!(
            span.parent_span_id,
            if span.name == "turn" {
                vec![]
            } else {
                root.span_id.clone()
            }
        );
        assert!(
            span.start_time_unix_nano > 1 << 60
                && span.end_time_unix_nano >= span.start_time_unix_nano
        );
        let attributes = attributes(span);
        assert_eq!(
            (
                &attributes["langfuse.trace.metadata.turn_id"],
                attributes["langfuse.trace.tags"].as_str()
            ),
            (&card.turn(), r#"["shop","sqlite"]"#)
        );
        assert!(attributes["session.id"].ends_with(&card.thread));
        assert_lacks(
            &format!("{attributes:?}"),
            &["Amara", "Engineer", "U1", "ada "],
        );
    }
    assert_has(
        &attributes(&spans[1])["langfuse.observation.usage_details"],
        &[r#""input":70,"input_cached_tokens":30"#],
    );
    assert_has(
        &attributes(&spans[1])["langfuse.observation.input"],
        &["Who is first?", "users(id"],
    );
    assert_has(&team.workspace.read("bot.log"), &[&card.turn()]);
    assert_lacks(&team.workspace.read("bot.log"), &["Amara", "Who is first"]);
}

#[tokio::test]
async fn values_are_traced_on_request_and_nothing_without_a_host() {
    let mut workspace = Workspace::new("[telemetry]\ntrace_values = true").await;
    let spans = langfuse(&mut workspace).await;
    workspace
        .model
        .drafts(|_| model::sql("SELECT name FROM users WHERE id = 1"));
    workspace.ask("Who is first?").await;
    assert_has(
        &attributes(spans.lock().unwrap().last().unwrap())["langfuse.observation.output"],
        &["Amara"],
    );
    workspace.set("LANGFUSE_HOST", "");
    assert_has(&workspace.run(&["doctor"]).await.out, &["tracing: off"]);
}

#[tokio::test]
async fn a_whole_turn_passes_while_a_call_to_langfuse_hangs() {
    let (silent, port) = listen().await;
    let mut team = Team::prepare(Kind::Discord, "").await;
    langfuse(&mut team.workspace).await;
    team.workspace
        .set("LANGFUSE_HOST", &format!("http://127.0.0.1:{port}"));
    team.serve().await;
    team.card_for("How many users?").await;
    let (call, _) = silent.accept().await.unwrap();

    team.approve(&team.card_for("And how many now?").await)
        .await;
    // Had the turn waited for the call, the bot would have given it up and hung up by now.
    let mut request = [0; 4096];
    let end = std::iter::repeat_with(|| call.try_read(&mut request))
        .find(|read| !matches!(read, Ok(1..)));
    assert_eq!(
        end.unwrap().unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
    team.finish().await;
}

#[tokio::test]
async fn the_endpoints_report_health_counts_and_waits() {
    let port = listen().await.1;
    let mut team = Team::start(Kind::Discord, &format!("[telemetry]\nlisten = {port}")).await;
    team.approve(&team.card_for("How many users?").await).await;
    let get = async |path: &str| {
        countersign::internals::system::http::client()
            .unwrap()
            .get(format!("http://127.0.0.1:{port}/{path}"))
            .send()
            .await
            .unwrap()
    };
    assert_eq!(get("healthz").await.status(), 200);
    until("readiness", async || {
        (get("readyz").await.status() == 200).then_some(())
    })
    .await;
    let metrics = until("the answer's wait", async || {
        let metrics = get("metrics").await.text().await.unwrap();
        metrics
            .contains("countersign_answer_wait_seconds_count 1")
            .then_some(metrics)
    })
    .await;
    assert_has(
        &metrics,
        &[
            "countersign_turns_total{outcome=\"answered\"} 1",
            "countersign_model_calls_total{result=\"ok\"} 2",
            "countersign_card_wait_seconds_count 1",
            "countersign_click_wait_seconds_bucket{le=\"3.0\"} 1",
            "countersign_query_wait_seconds_count 1",
            "countersign_model_wait_seconds_count 2",
            "countersign_threads_held ",
        ],
    );
    team.finish().await;
}
