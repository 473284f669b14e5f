//! The JSON of store formats 1 to 6, reshaped into that of format 7. No module outside this folder
//! knows the old shapes.
//!
//! A part that is missing reads as null, and a key that today's types do not have is ignored. So an
//! old object is often passed on whole, with only its new keys added.

use serde_json::{Value, json};

use super::old_approvals;
use super::values::{items, or, variant, with};

/// Keys that have only changed their names, wherever they stand.
const RENAMED: [(&str, &str); 10] = [
    ("outline", "result_shape"),
    ("gist", "summary"),
    ("is_union", "may_hold_totals"),
    ("double_counted", "warned"),
    ("venue", "context"),
    ("standings", "facts"),
    ("lapse", "mismatch"),
    ("lapsed", "not_run_again"),
    ("forgot_lesson", "forgot_fact"),
    ("covered", "allowed"),
];
/// How the reply to `help` began. It ended a turn as in need of input, but asked for none.
const HELP: &str = "Ask me a question about your data";
const SAVED: &str = "This is the saved query for that question; no model drafted it.";

/// Every job used to be stored as a turn, in the states of a question.
pub fn job(old: Value) -> Value {
    let old = renamed(old);
    let (state, data) = variant(&old["state"]);
    let goal = variant(data).0;
    let is_command = goal.starts_with("list_")
        || ["revoke", "forget", "forget_own", "share", "edit"].contains(&goal);
    if old["watch"].is_object() {
        json!({ "schedule": schedule(&old) })
    } else if state == "drafting" && is_command {
        let state = json!({ "working": data });
        json!({ "command": { "turn": turn(&old), "tries": tries(&old), "state": state } })
    } else {
        json!({ "question": question(&old) })
    }
}

pub fn outgoing(old: Value) -> Value {
    let old = renamed(old);
    let (kind, data) = variant(&old["post"]);
    let post = match kind {
        // That list had no SQL to show.
        "notice" if variant(data).0 == "pending" => {
            let reply = "I was upgraded meanwhile. Please say \"pending\" again.";
            json!({ "notice": { "reply": reply } })
        }
        // The note that the bot had begun to work, which is no longer sent as a message.
        "notice" if data == "working" => {
            let post = json!({ "notice": { "reply": "Looking into it…" } });
            return with(&old, json!({ "slot": "remark0", "post": post }));
        }
        "card" => json!({ "card": with(data, json!({ "revision": revision(&data["revision"]) })) }),
        "lesson" => {
            let revision = knowledge(&data["revision"], &data["proposal"]);
            json!({ "card": with(data, json!({ "question": "", "revision": revision })) })
        }
        "held" => json!({ "preview": data }),
        "answer" => {
            let actions = or(&data["actions"], json!(["save"]));
            json!({ "answer": with(data, json!({ "ticket": data["save"], "actions": actions })) })
        }
        "bulletin" => json!({ "scheduled_result": scheduled_result(data) }),
        "notice" if let (name @ ("given" | "ends_soon" | "ran_out"), approval) = variant(data) => {
            json!({ "notice": { name: old_approvals::approval(approval) } })
        }
        _ => old["post"].clone(),
    };
    with(&old, json!({ "post": post }))
}

/// It used to have one query, and the sentences on its change were written beforehand.
fn scheduled_result(old: &Value) -> Value {
    let run = run(&old["run"]);
    let approved = &run["approved"];
    let id = &approved["authority"]["standing_approvals"][0]["id"];
    let name = approved["by"]["name"].as_str().unwrap_or_default();
    let query = json!({
        "number": 1,
        "purpose": "",
        "sql": approved["revision"]["proposal"]["queries"]["queries"][0]["sql"],
        "is_from_model": false,
        "approver": format!("{name}, for schedule {}", id.as_str().unwrap_or_default()),
        "outcome": { "Ok": run["digest"] },
        "row_count": run["rows"],
        "is_cut": run["is_cut"] == true,
        "run": { "duration_ms": run["duration_ms"] },
    });
    let (mut alert, mut remark) = (Value::Null, run["remark"].clone());
    if old["is_alert"] == true {
        let holds = remark
            .as_str()
            .is_some_and(|text| text.starts_with("This now holds"));
        alert = json!({ "verdict": remark.take(), "holds": holds });
    }
    let added = json!({
        "schedule": id,
        "title": old["question"],
        "due": with(old, json!({ "started_ms": old["due_ms"] })),
        "alert": alert,
        "sections": [{ "query": query, "notes": { "has_moving_dates": true, "remark": remark } }],
        "approved": approved,
    });
    with(old, added)
}

fn turn(old: &Value) -> Value {
    let is_in_terminal = old["thread"]
        .as_str()
        .is_some_and(|id| id.starts_with("terminal:"));
    let requester = match &old["call"] {
        Value::Null if is_in_terminal => or(&old["requester"], json!("terminal_user")),
        Value::Null => or(&old["requester"], json!("chat_member")),
        call => json!({ "client": call }),
    };
    let nowhere = json!({ "is_direct": false, "is_announced": false, "asker_groups": [] });
    let context = or(&old["context"], nowhere);
    with(
        old,
        json!({ "requester": requester, "context": context, "text": old["question"] }),
    )
}

fn tries(old: &Value) -> Value {
    let running_slot = format!("running{}", old["revisions"]);
    let line = &old["delay"];
    let delay = if line.is_object() {
        let is_in_running_slot = line["is_in_running_slot"] == true;
        let slot = if is_in_running_slot {
            &running_slot
        } else {
            "delay"
        };
        let cause = match &line["reason"] {
            Value::Null => json!("slow_step"),
            reason => json!({ "outage": reason }),
        };
        json!({ "slot": slot, "cause": cause, "outage": line["outage"] })
    } else if old["state"]["running"]["announced"] == true {
        json!({ "slot": running_slot, "cause": "slow_query" })
    } else {
        Value::Null
    };
    json!({ "step": 0, "count": old["tries"], "delay": delay })
}

fn schedule(old: &Value) -> Value {
    let watch = &old["watch"];
    let (kind, data) = variant(&old["state"]);
    let state = match kind {
        "drafting" if data == "tend" => json!({ "waking": { "at_ms": watch["woke_ms"] } }),
        "drafting" => json!({ "preparing": watch["run"] }),
        "running" => json!({ "running": [watch["run"], running(&data["approved"])] }),
        _ => old["state"].clone(),
    };
    let added = json!({
        "turn": turn(old),
        "approval": watch["allowance"],
        "tries": tries(old),
        "runs": old["revisions"],
        "state": state,
    });
    with(watch, added)
}

fn question(old: &Value) -> Value {
    let (kind, data) = variant(&old["state"]);
    let (goal, goal_data) = variant(data);
    let wait = json!({ "deadline_ms": data["deadline_ms"], "reminder_ms": old["reminder_ms"] });
    let awaiting = |revision| json!({ "awaiting": { "revision": revision, "wait": wait } });
    let state = match kind {
        "drafting" if goal == "read_values" => json!({ "reading_values": goal_data }),
        "drafting" if goal == "weigh" => json!({ "drafting": { "analyse": goal_data } }),
        "awaiting" => awaiting(revision(&data["revision"])),
        "awaiting_lesson" => awaiting(knowledge(&old["revisions"], &data["proposal"])),
        "running" => json!({ "running": running(&data["approved"]) }),
        "previewing" => json!({ "previewing": { "run": run(&data["run"]), "wait": wait } }),
        "answering" => json!({ "answering": run(data) }),
        "ended" => json!({ "ended": ended(old, data) }),
        _ => old["state"].clone(),
    };
    let mut steps = Vec::from(items(&old["steps"]));
    // Format 1 had a reviewer's note in the goal alone.
    if goal == "revise" && steps.iter().all(|step| step["sent_back"].is_null()) {
        steps.insert(0, json!({ "sent_back": goal_data }));
    }
    let added = json!({
        "turn": turn(old),
        "past_steps": steps,
        "tokens": or(&old["tokens"], json!(0)),
        "schedule_request": old["wish"],
        "tries": tries(old),
        "offers": items(&old["share_offers"]),
        "state": state,
    });
    with(old, added)
}

fn ended(old: &Value, ending: &Value) -> Value {
    let is_help = ending["text"]
        .as_str()
        .is_some_and(|text| text.starts_with(HELP));
    let added = json!({
        "awaits_reply": ending["outcome"] == "needs_input" && !is_help,
        "was_turned_away": old["was_turned_away"] == true,
    });
    let saveable = &ending["saveable"];
    let buttons = match or(&ending["offers"], saveable.clone()) {
        Value::Null => Value::Null,
        offers => with(&offers, json!({ "saveable": saveable["question"] })),
    };
    json!({ "ending": with(ending, added), "buttons": buttons })
}

fn running(old_approved: &Value) -> Value {
    json!({
        "approved": approved(old_approved),
        "is_confirmed": false,
        "was_shown": old_approved["standing"]["was_shown"] != false,
    })
}

fn run(old: &Value) -> Value {
    with(old, json!({ "approved": approved(&old["approved"]) }))
}

fn approved(old: &Value) -> Value {
    let authority = match &old["standing"]["covers"] {
        Value::Null => json!("click"),
        matches => json!({ "standing_approvals": matches }),
    };
    with(
        old,
        json!({ "revision": revision(&old["revision"]), "authority": authority }),
    )
}

fn knowledge(number: &Value, old: &Value) -> Value {
    let proposal = with(old, json!({ "entry": old["lesson"] }));
    json!({ "number": number, "proposal": { "knowledge": proposal } })
}

/// A revision used to hold one draft, whose optional parts said what kind it was.
fn revision(old: &Value) -> Value {
    let draft = &old["draft"];
    let drafts = Vec::from_iter([draft].into_iter().chain(items(&draft["plan"]["further"])));
    let first = query(draft);
    let proposal = if draft["lookup"].is_object() {
        json!({ "lookup": { "query": first, "pending": draft["lookup"] } })
    } else if draft["grant"].is_object() {
        let request = old_approvals::request(draft);
        json!({ "standing_approval": { "queries": [first], "request": request } })
    } else if draft["sql"]["facts"]["write"].is_object() {
        json!({ "write": first })
    } else {
        let queries = Vec::from_iter(drafts.iter().copied().map(query));
        json!({ "queries": { "queries": queries, "plan": draft["plan"] } })
    };
    let mut near_approvals = Vec::new();
    for (place, draft) in drafts.iter().enumerate() {
        let near = &draft["account"]["near_allowance"];
        near_approvals.extend(
            near.is_object()
                .then(|| with(near, json!({ "place": place }))),
        );
    }
    with(
        old,
        json!({ "proposal": proposal, "near_approvals": near_approvals }),
    )
}

/// A draft's `account` had both the model's rationale and code's notes.
fn query(draft: &Value) -> Value {
    let mut rationale = draft["account"].clone();
    let mut similar_saved = rationale["likeness"].clone();
    let mut corrects_saved = rationale["corrects_saved"].clone();
    let mut origin = draft["origin"].clone();
    // A saved query used to run in place of a draft.
    if origin == "saved" {
        origin = json!("model");
        corrects_saved = Value::Null;
        if rationale["explanation"] == "" {
            rationale = with(&rationale, json!({ "explanation": SAVED }));
        } else {
            similar_saved = json!(SAVED);
        }
    }
    let added = json!({
        "cautions": [],
        "similar_saved": similar_saved,
        "corrects_saved": corrects_saved,
    });
    let notes = with(&rationale, added);
    with(
        draft,
        json!({ "origin": origin, "rationale": rationale, "notes": notes }),
    )
}

fn renamed(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(renamed).collect(),
        Value::Object(fields) => Value::from_iter(fields.into_iter().map(|(key, value)| {
            // Its keys are the names of a user's tables.
            let value = if key == "reads" {
                value
            } else {
                renamed(value)
            };
            let new = RENAMED.iter().find(|(old, _)| *old == key);
            (new.map_or(key, |(_, new)| (*new).to_owned()), value)
        })),
        other => other,
    }
}
