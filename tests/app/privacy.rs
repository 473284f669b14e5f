//! What is said in a private place stays there. Each such place has a word of its own, which goes
//! into every kind of input, and is then searched for in all that other places are shown.

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::{Place, Seen, Who};
use crate::support::servers::{Engine, Scratch, cases};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks};

const CONFIG: &str = "[limits]\nquestions_per_hour = 1000\n\
    [platform]\nreview_channel = \"#6\"\ndirect_messages = true";
const PRIVATE_THREAD: &str = "5550001";
const PUBLIC_QUESTION: &str = "How many users are there?";

/// Somewhere to talk to the bot.
#[derive(Clone, Copy, PartialEq)]
struct Spot {
    who: Who,
    place: Place,
    thread: Option<&'static str>,
    word: &'static str,
}

const PUBLIC: Spot = Spot {
    who: Who::Ada,
    place: Place::Listed,
    thread: None,
    word: "heron",
};
const CHANNEL: Spot = Spot {
    place: Place::AlsoListed,
    word: "quokka",
    ..PUBLIC
};
const DIRECT: Spot = Spot {
    place: Place::Direct,
    word: "wombat",
    ..PUBLIC
};
const THREAD: Spot = Spot {
    thread: Some(PRIVATE_THREAD),
    word: "narwhal",
    ..PUBLIC
};

fn private_spots(kind: Kind) -> &'static [Spot] {
    match kind {
        Kind::Slack => &[CHANNEL, DIRECT],
        Kind::Discord => &[CHANNEL, DIRECT, THREAD],
    }
}

/// The model counts the users, but for the one whose name ends the question after "but".
async fn prepare(kind: Kind) -> Team {
    let team = Team::prepare(kind, CONFIG).await;
    team.room().state().shut_out.push((Who::Cy, CHANNEL.place));
    if kind == Kind::Discord {
        team.discord()
            .open_private_thread(THREAD.place, PRIVATE_THREAD);
    }
    team.workspace
        .model
        .drafts(|asked| match asked.question.split_once(" but ") {
            Some((_, name)) => model::sql(&all_but(name.trim_end_matches('?'))),
            None => model::sql(COUNT_USERS),
        });
    team
}

fn all_but(name: &str) -> String {
    format!("{COUNT_USERS} WHERE name <> '{name}'")
}

impl Spot {
    /// Says something, and returns the first new message that has the text.
    async fn hears(self, team: &Team, said: &str, text: &str) -> Seen {
        let said = team.compose(self.who, self.place, self.thread, said);
        let delivery = async { assert!(team.deliver(&said).await) };
        after(team, &said.thread, delivery, text).await
    }

    async fn card(self, team: &Team, said: &str) -> Seen {
        self.hears(team, said, "ada asks").await
    }

    /// Teaches, saves, disputes, allows and schedules, as far as this place can.
    async fn use_everything(self, team: &Team) {
        let word = self.word;
        let fact = format!("remember Users leave out {word}");
        approve(team, &self.card(team, &fact).await, "I will use that").await;

        let card = self
            .card(team, &format!("How many users but {word}?"))
            .await;
        let answer = approve(team, &card, "Receipt").await;
        if self != DIRECT {
            let save = team.click(Who::Bo, &answer, "Save query");
            after(team, &card.thread, save, "saved this query").await;
            let card = self.card(team, &format!("Count users but {word}s?")).await;
            let form = team.open_form(Who::Bo, &card, "Always allow").await;
            let terms = team.filled_in(&form, &[], 90);
            let allow = async { drop(team.submit(Who::Bo, &form, &terms).await) };
            after(team, &card.thread, allow, "Receipt").await;
            let schedule = format!("schedule \"0 9 1 1 *\" SELECT upper('{word}') AS animal");
            approve(team, &self.card(team, &schedule).await, "First run").await;
        }

        let card = self.card(team, PUBLIC_QUESTION).await;
        let answer = approve(team, &card, "Receipt").await;
        let form = team.open_form(self.who, &answer, "Wrong").await;
        let note = format!("It counts {word}");
        let wrong = async { drop(team.submit(self.who, &form, &note).await) };
        let again = after(team, &card.thread, wrong, "ada asks").await;
        team.reject(self.who, &again, &format!("Still {word}"))
            .await;

        self.card(team, &format!("Which users but {word}ish?"))
            .await;
    }

    /// Drives every command, and returns all that was posted for that, or sent to the model.
    async fn look_around(self, team: &Team, ids: &[String]) -> String {
        let heard_before = team.workspace.model.calls();
        let mut shown = String::new();
        let mut commands = Vec::from_iter(
            [
                "saved",
                "knowledge",
                "allowed",
                "schedules",
                "What can I ask?",
            ]
            .map(str::to_owned),
        );
        for id in ids {
            commands
                .extend(["share", "renew", "edit", "forget"].map(|verb| format!("{verb} {id}")));
        }
        for command in commands {
            let last_words = if command.ends_with('?') {
                "Try:"
            } else {
                "Turn "
            };
            shown += &self.hears(team, &command, last_words).await.text;
        }
        for question in [
            PUBLIC_QUESTION,
            "How many users but Zed?",
            "Count users but Zed?",
        ] {
            shown += &self.card(team, question).await.text;
        }
        for asked in &team.workspace.model.asked()[heard_before..] {
            shown += &asked.all();
        }
        shown
    }

    async fn check_for_own_dispute(self, team: &Team) {
        let card = self.card(team, PUBLIC_QUESTION).await;
        assert_has(&card.text, &[&format!("wrong: It counts {}", self.word)]);
    }

    /// The ids of the entries that hold its word.
    async fn own_ids(self, team: &Team) -> Vec<String> {
        let mut ids = Vec::new();
        for command in ["saved", "knowledge", "allowed", "schedules"] {
            let list = self.hears(team, command, "Turn ").await.text;
            let entries = regex::regex!(r"(?m)^\d+\. ").split(&list);
            for entry in entries.filter(|entry| entry.contains(self.word)) {
                let id = regex::regex!(r"\b[0-9a-f]{12}\b").find(entry).unwrap();
                ids.push(id.as_str().to_owned());
            }
        }
        ids
    }
}

/// Does something, and returns the first message with the text that the thread then gets.
async fn after(team: &Team, thread: &str, act: impl Future<Output = ()>, text: &str) -> Seen {
    let earlier = team.room().messages(thread);
    act.await;
    let is_new = |seen: &Seen| earlier.iter().all(|old| old.id != seen.id);
    team.wait(thread, text, |seen| {
        is_new(seen) && seen.text.contains(text)
    })
    .await
}

/// Has Bo approve the card's copy in the review channel.
async fn approve(team: &Team, card: &Seen, text: &str) -> Seen {
    let review = team.channel(Place::Review);
    let copy = team.sees(&review, &format!("Turn {}", card.turn())).await;
    after(
        team,
        &card.thread,
        team.click(Who::Bo, &copy, "Approve"),
        text,
    )
    .await
}

async fn save_the_public_question(team: &Team) {
    let card = PUBLIC.card(team, PUBLIC_QUESTION).await;
    let answer = approve(team, &card, "Receipt").await;
    let save = team.click(Who::Bo, &answer, "Save query");
    after(team, &card.thread, save, "saved this query").await;
}

/// Checks that each private place has its own entries, and that no other place is shown them.
async fn check_that_each_stays_where_it_is(team: &Team, kind: Kind) {
    let mut ids = Vec::new();
    for &spot in private_spots(kind) {
        let own_ids = spot.own_ids(team).await;
        assert_eq!(own_ids.len(), if spot == DIRECT { 1 } else { 4 });
        ids.push((spot, own_ids));
    }
    let words = Vec::from_iter(private_spots(kind).iter().map(|spot| spot.word));
    for spot in [PUBLIC].iter().chain(private_spots(kind)) {
        let others = ids.iter().filter(|(owner, _)| owner != spot);
        let others_ids = Vec::from_iter(others.flat_map(|(_, ids)| ids.clone()));
        let shown = spot.look_around(team, &others_ids).await;
        assert_has(
            &shown,
            &["Users leave out heron", "How many users but heron?"],
        );
        for word in &words {
            assert_eq!(shown.contains(word), *word == spot.word, "{word}: {shown}");
        }
    }
    for (spot, own_ids) in &ids {
        assert_eq!(spot.own_ids(team).await, *own_ids, "none was forgotten");
    }

    let commands: [&[&str]; 6] = [
        &["ask", "saved"],
        &["ask", "knowledge"],
        &["ask", "--yes", "How many users but Zed?"],
        &["export", "knowledge"],
        &["export", "cases"],
        &["doctor"],
    ];
    let heard_before = team.workspace.model.calls();
    for command in commands {
        let ran = team.workspace.run(command).await;
        assert_lacks(&format!("{}{}", ran.out, ran.err), &words);
    }
    for asked in &team.workspace.model.asked()[heard_before..] {
        assert_lacks(&asked.all(), &words);
    }
}

/// Runs each schedule once, and checks where its rows go.
async fn check_where_schedules_post(team: &Team, kind: Kind) {
    let spots = [PUBLIC].iter().chain(private_spots(kind));
    for spot in spots.filter(|spot| **spot != DIRECT) {
        let id = spot.own_ids(team).await.pop().unwrap();
        team.make_due(&id, 0).await;
        let row = spot.word.to_uppercase();
        let opened_in = spot.thread.map_or(team.channel(spot.place), str::to_owned);
        assert_has(&team.sees(&opened_in, "Due at").await.text, &[&row]);
        let threads = Vec::from_iter(team.room().state().threads.keys().cloned());
        let posts = threads.iter().flat_map(|id| team.room().messages(id));
        let is_a_result =
            |seen: &Seen| seen.text.contains(&row) && !seen.text.contains("First run");
        assert_eq!(posts.filter(is_a_result).count(), 1);
    }
    let public = team.transcript(&team.channel(PUBLIC.place));
    assert_eq!(public.matches("Due at").count(), 1, "{public}");
}

on_both_platforms!(no_word_from_a_private_place_reaches_another);
async fn no_word_from_a_private_place_reaches_another(kind: Kind) {
    let mut team = prepare(kind).await;
    team.serve().await;
    save_the_public_question(&team).await;
    for spot in [PUBLIC].iter().chain(private_spots(kind)) {
        spot.use_everything(&team).await;
    }
    team.restart().await;
    for spot in [PUBLIC].iter().chain(private_spots(kind)) {
        spot.check_for_own_dispute(&team).await;
    }
    check_that_each_stays_where_it_is(&team, kind).await;
    check_where_schedules_post(&team, kind).await;
    team.finish().await;
}

/// The stored conversations, in which each standing approval has a term of decades and no run is due.
fn fifth_format(kind: Kind) -> String {
    let name = format!("store-format-5-{kind:?}.sql").to_lowercase();
    let dump = std::fs::read_to_string(cases(&name)).unwrap();
    let postponed = |line: &str| {
        if line.starts_with("INSERT INTO \"countersign_audit\"") {
            return line.to_owned();
        }
        let line = line.replace("\"next_run_ms\":null", "\"next_run_ms\":1800000000000");
        let later_than_the_dump = regex::regex!(r"\b18\d{11}([,}])");
        later_than_the_dump
            .replace_all(&line, "4000000000000$1")
            .into_owned()
    };
    Vec::from_iter(dump.lines().map(postponed)).join("\n")
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn the_fifth_formats_entries_get_their_audiences_on_postgres() {
    let mut team = prepare(Kind::Discord).await;
    let store = Scratch::new(Engine::Postgres, &team.workspace).await;
    let dump = fifth_format(Kind::Discord)
        .replace("checksum BLOB", "checksum BYTEA")
        .replace("installed_on TIMESTAMP", "installed_on TIMESTAMPTZ")
        .replace(",1,X'", ",true,'\\x");
    store.execute(&dump).await;
    team.configure(&format!("[store]\nurl = \"{}\"\n{CONFIG}", store.url));
    team.serve().await;
    team.serve().await;
    check_that_each_stays_where_it_is(&team, Kind::Discord).await;
    team.finish().await;
}

on_both_platforms!(the_fifth_formats_entries_get_their_audiences_from_the_audit);
async fn the_fifth_formats_entries_get_their_audiences_from_the_audit(kind: Kind) {
    let mut team = prepare(kind).await;
    team.workspace.sqlite("countersign.db", &fifth_format(kind));
    let before_any_platform = team.workspace.run(&["export", "knowledge"]).await;
    assert_lacks(&before_any_platform.out, &["heron", "quokka"]);
    team.serve().await;

    check_that_each_stays_where_it_is(&team, kind).await;
    // That format kept one dispute of a query, the last.
    let last = private_spots(kind).last().unwrap();
    last.check_for_own_dispute(&team).await;
    let allowed = PUBLIC.hears(&team, "allowed", "Turn ").await.text;
    let in_a_year = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(365 * 24);
    assert_has(
        &allowed,
        &[&format!("until {}", in_a_year.strftime("%Y-%m"))],
    );
    check_where_schedules_post(&team, kind).await;
    team.finish().await;
}

on_both_platforms!(an_approver_shares_a_private_entry_with_a_button);
async fn an_approver_shares_a_private_entry_with_a_button(kind: Kind) {
    let mut team = prepare(kind).await;
    team.configure(&format!("[review]\napprovers = [\"@bo\"]\n{CONFIG}"));
    team.serve().await;
    let fact = CHANNEL.card(&team, "remember Users leave out quokka").await;
    let offer = approve(&team, &fact, "only here").await;
    team.click(Who::Ada, &offer, "Share with everyone").await;
    team.is_told(Who::Ada, &fact.thread, "not one of the approvers")
        .await;
    assert_lacks(&PUBLIC.look_around(&team, &[]).await, &["quokka"]);
    team.click(Who::Bo, &offer, "Share with everyone").await;
    let shared = team.sees(&fact.thread, "Shared by").await;
    assert_eq!((shared.id, shared.buttons.len()), (offer.id, 0));
    let listed = CHANNEL.hears(&team, "knowledge", "quokka").await.text;
    assert_eq!(listed.matches("quokka").count(), 1, "{listed}");

    let card = CHANNEL.card(&team, "How many users but emu?").await;
    let answer = approve(&team, &card, "Receipt").await;
    team.click(Who::Bo, &answer, "Save query").await;
    team.with_button(&card.thread, "Share with everyone").await;
    let listed = CHANNEL.hears(&team, "saved", ", only here)").await.text;
    let id = &listed.split_once("emu? (").unwrap().1[..12];
    let offer = CHANNEL.hears(&team, &format!("share {id}"), "'emu'").await;
    team.click(Who::Bo, &offer, "Share with everyone").await;
    team.sees(&offer.thread, "Shared by").await;

    let shown = PUBLIC.look_around(&team, &[]).await;
    assert_has(
        &shown,
        &["Users leave out quokka", "How many users but emu?"],
    );
    assert_lacks(&shown, &["only here"]);
    assert_eq!(
        team.workspace.audited("shared_with_everyone").await.len(),
        2
    );
    team.finish().await;
}

on_both_platforms!(a_channel_that_has_just_been_made_private_is_private);
async fn a_channel_that_has_just_been_made_private_is_private(kind: Kind) {
    let mut team = prepare(kind).await;
    let shut_out = std::mem::take(&mut team.room().state().shut_out);
    team.serve().await;
    save_the_public_question(&team).await;
    let card = CHANNEL.card(&team, PUBLIC_QUESTION).await;
    let answer = approve(&team, &card, "Receipt").await;

    team.room().state().shut_out = shut_out;
    let form = team.open_form(Who::Ada, &answer, "Wrong").await;
    team.submit(Who::Ada, &form, "It counts quokka").await;
    team.sees(&card.thread, "is disputed").await;
    assert_lacks(&PUBLIC.card(&team, PUBLIC_QUESTION).await.text, &["quokka"]);
    team.finish().await;
}

#[tokio::test]
async fn values_that_a_private_channel_has_allowed_stay_there_and_are_kept() {
    let mut team = prepare(Kind::Slack).await;
    let shop = "CREATE TABLE users (name, tier TEXT); INSERT INTO users VALUES ('A', 'platinum')";
    team.workspace.sqlite("shop.db", shop);
    team.configure(&format!("[databases.shop]\nurl = \"shop.db\"\n{CONFIG}"));
    team.serve().await;
    approve(
        &team,
        &CHANNEL.card(&team, "learn").await,
        "I know the values",
    )
    .await;

    assert_lacks(
        &PUBLIC.look_around(&team, &[]).await,
        &["platinum", "users.tier"],
    );
    assert_has(&CHANNEL.look_around(&team, &[]).await, &["platinum"]);
    assert_eq!(team.workspace.audited("looked_up").await.len(), 1);
    team.finish().await;
}

#[tokio::test]
async fn an_entry_that_was_forgotten_is_not_shared_and_anyone_forgets_their_own() {
    let mut team = prepare(Kind::Slack).await;
    team.configure(&format!("[review]\napprovers = [\"@bo\"]\n{CONFIG}"));
    team.serve().await;
    let teach = async |spot: Spot| {
        let card = spot
            .card(&team, &format!("remember No {}", spot.word))
            .await;
        let taught = approve(&team, &card, "I will use that").await;
        let id = &taught.text.split_once("\"forget ").unwrap().1[..12];
        (card.thread, format!("forget {id}"))
    };
    let (thread, forget) = teach(CHANNEL).await;
    let offer = team.with_button(&thread, "Share with everyone").await;
    let approver = Spot {
        who: Who::Bo,
        ..CHANNEL
    };
    approver.hears(&team, &forget, "Removed").await;
    team.click(Who::Bo, &offer, "Share with everyone").await;
    team.is_told(Who::Bo, &thread, "has since been removed")
        .await;

    DIRECT.hears(&team, &teach(DIRECT).await.1, "Removed").await;
    let of_everyone = teach(PUBLIC).await.1;
    DIRECT.hears(&team, &of_everyone, "Only an approver").await;
    team.finish().await;
}

#[tokio::test]
async fn a_fact_that_was_taught_in_two_places_serves_both_after_the_upgrade() {
    let mut team = prepare(Kind::Slack).await;
    let dump = fifth_format(Kind::Slack);
    // The private channel's fact had been taught in the public one before.
    let earlier = "INSERT INTO countersign_audit
        SELECT public.thread_id, 99, own.turn_id, 1, own.actor, own.action, own.detail, ''
        FROM countersign_audit AS own, countersign_audit AS public
        WHERE own.action = 'taught' AND own.detail LIKE '%quokka%'
            AND public.action = 'taught' AND public.detail LIKE '%heron%'";
    team.workspace
        .sqlite("countersign.db", &format!("{dump}{earlier}"));
    team.serve().await;
    let listed = PUBLIC.hears(&team, "knowledge", "Turn ").await.text;
    assert_has(&listed, &["quokka"]);

    let again = PUBLIC.card(&team, "remember Users leave out heron").await;
    approve(&team, &again, "I will use that").await;
    let listed = PUBLIC.hears(&team, "knowledge", "Turn ").await.text;
    assert_eq!(listed.matches("heron").count(), 1, "{listed}");
    team.kill().await;
}
