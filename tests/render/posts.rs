//! Tables, CSV and charts, and that any post fits both platforms.

use countersign::internals::frontend::{discord, slack};
use countersign::internals::ids::TurnId;
use countersign::internals::job::notice::Notice;
use countersign::internals::job::post::{Answer, Card, CardStatus, Decision, Post, Verdict};
use countersign::internals::job::proposal::Revision;
use countersign::internals::job::query::{Origin, Query, Rationale};
use countersign::internals::render::chart::Fonts;
use countersign::internals::render::{self, Block, Limits, Part, RenderContext, csv};
use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::Guard;
use countersign::internals::sql::rows::{Cut, Heading, Kind, Rows};
use serde_json::json;

use crate::support::{self, assert_has, assert_lacks};

/// The first line names the columns; `#` marks a number. `-` is NULL.
pub fn rows(table: &str) -> Rows {
    let mut lines = table.split(';').map(|line| line.split('|').map(str::trim));
    let heading = |name: &str| {
        Heading::new(
            name.trim_start_matches('#'),
            if name.starts_with('#') {
                Kind::Number
            } else {
                Kind::Text
            },
        )
    };
    let columns = lines.next().unwrap().map(heading).collect();
    Rows {
        filtered: Vec::new(),
        caveats: Vec::new(),
        columns,
        rows: lines
            .map(|line| {
                line.map(|cell| (cell != "-").then(|| cell.to_owned()))
                    .collect()
            })
            .collect(),
        cut: None,
    }
}

fn answer(wording: Option<String>) -> Post {
    Post::Answer(Box::new(Answer {
        question: "no chart".to_owned(),
        wording,
        presentation: Default::default(),
        reads_no_table: false,
        may_have_more: true,
        approver: "*".repeat(200),
        ticket: None,
        actions: Vec::new(),
        caveats: Default::default(),
        corrects_saved: Some("*".repeat(300)),
    }))
}

fn parts(post: &Post, rows: &Rows, limits: &Limits) -> Vec<Part> {
    render::parts(
        post,
        &RenderContext {
            turn: &TurnId::parse(&"0".repeat(16)).unwrap(),
            receipt: &"0".repeat(16),
            rows: Some(rows),
            results: &[],
            redrawn: None,
            statements: &[],
            pings: &[],
            waiting: 0,
            setting: render::Setting::Thread,
            names_database: true,
            limits,
            fonts: &Fonts::default(),
        },
    )
}

fn blocks(parts: &[Part]) -> Vec<&Block> {
    parts
        .iter()
        .flat_map(|part| {
            if let Part::Message(message) = part {
                &message.blocks[..]
            } else {
                &[]
            }
        })
        .collect()
}

#[test]
fn a_table_aligns_wide_characters_and_numbers() {
    let parts = parts(
        &answer(None),
        &rows("name | #n; 张伟 | 5.5; Zoë | 1200.5; - | -"),
        &discord::markdown::LIMITS,
    );
    assert_eq!(
        blocks(&parts)[0].plain(),
        "name        n\n----  -------\n张伟      5.5\nZoë   1,200.5\nNULL     NULL"
    );
    assert_eq!(parts.len(), 1);
}

#[test]
fn a_long_cell_is_shortened_in_the_preview_only() {
    let long = "word ".repeat(50);
    let result = rows(&format!("a | #b; {long} | 1; short | 2"));
    let parts = parts(&answer(None), &result, &discord::markdown::LIMITS);
    assert_has(&blocks(&parts)[0].plain(), &["…"]);
    let Part::File(file) = &parts[1] else {
        panic!("no file")
    };
    assert_has(&String::from_utf8_lossy(&file.bytes), &[long.trim()]);

    let tight = Limits {
        file_bytes: Some(264),
        ..discord::markdown::LIMITS
    };
    assert_has(
        &blocks(&self::parts(&answer(None), &result, &tight))[1].plain(),
        &["The CSV holds the first 1 row", "left out the other 1 row"],
    );
}

#[test]
fn csv_keeps_text_as_text_and_numbers_as_numbers() {
    let mut result = rows(
        "=name | #n; =1+1 | -5.5; -5 | -; @a | -1e-07; +44 | -Infinity; 张,\"伟\" | \
         9007199254740993;  | 0",
    );
    result.rows.push(vec![Some("\t=a\nb".to_owned()), None]);
    let expected = "\u{FEFF}'=name,n\r\n'=1+1,-5.5\r\n'-5,\r\n'@a,-1e-07\r\n'+44,'-Infinity\r\n\
        \"张,\"\"伟\"\"\",9007199254740993\r\n\"\",0\r\n\"'\t=a\nb\",\r\n";
    assert_eq!(String::from_utf8(csv::whole(&result)).unwrap(), expected);
}

#[test]
fn two_labels_and_a_quantity_read_as_a_grid() {
    let mut whole = answer(None);
    if let Post::Answer(answer) = &mut whole {
        answer.may_have_more = false;
    }
    let shown = |table: &str| {
        let parts = parts(&whole, &rows(table), &discord::markdown::LIMITS);
        Vec::from_iter(blocks(&parts).into_iter().map(Block::plain)).join("\n")
    };
    let cohort = "cohort | #age | #total; 2025-01 | 1 | 1200; 2025-01 | 0 | 9; 2025-02 | 0 | -";
    assert_has(
        &shown(cohort),
        &[
            "total\ncohort ↓ age →     0     1\n",
            "2025-01            9  1200\n2025-02         NULL\n",
        ],
    );
    assert_lacks(&shown(&format!("{cohort}; 2025-02 | 0 | 5")), &["↓"]);
    assert_lacks(
        &shown("first | last | #total; a | x | 1; b | y | 2"),
        &["↓"],
    );
}

#[test]
fn slack_shows_as_large_a_table_as_it_takes() {
    let result = rows(&vec![["x"; 25].join("|"); 3].join(";"));
    let wide = parts(&answer(None), &result, &slack::blocks::LIMITS);
    assert_has(&blocks(&wide)[1].plain(), &["Showing 20 of 25 columns"]);
    let long = parts(
        &answer(None),
        &rows(&vec!["a | b"; 200].join(";")),
        &slack::blocks::LIMITS,
    );
    assert_has(&blocks(&long)[1].plain(), &["Showing 99 of 199 rows"]);
}

fn noise(random: &mut fastrand::Rng, longest: usize) -> String {
    const PIECES: [&str; 26] = [
        "a",
        "word ",
        "9",
        " ",
        "\n",
        "```",
        "`",
        "*",
        "_",
        "__",
        "\\",
        "<@1>",
        "<!here>",
        "@everyone",
        "&",
        "https://a.test",
        "张",
        "📦",
        "\u{301}",
        "\u{202E}",
        "\u{1b}",
        "# ",
        "> ",
        "||",
        "[a](b)",
        "\t",
    ];
    let length = random.usize(..=longest) >> random.usize(..6);
    let favourite = random.usize(..PIECES.len());
    (0..length)
        .map(|_| {
            PIECES[if random.bool() {
                favourite
            } else {
                random.usize(..PIECES.len())
            }]
        })
        .collect()
}

#[test]
fn any_post_fits_both_platforms() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..120 {
        let random = &mut random;
        let columns: Vec<Heading> = (0..1 + (random.usize(..40) >> random.usize(..6)))
            .map(|_| {
                Heading::new(
                    noise(random, 60),
                    [Kind::Text, Kind::Number][random.usize(..2)],
                )
            })
            .collect();
        let cells = (0..random.usize(..60) >> random.usize(..7)).map(|_| {
            columns
                .iter()
                .map(|_| (random.u8(..9) > 0).then(|| noise(random, 200)))
                .collect()
        });
        let result = Rows {
            rows: cells.collect(),
            columns,
            filtered: Vec::new(),
            caveats: Vec::new(),
            cut: random.bool().then_some(Cut::Bytes),
        };
        let literal = noise(random, 2000).replace(['\u{202E}', '\u{1b}'], "");
        let sql = Guard::without_catalog(Dialect::Sqlite, 10)
            .check(&format!("SELECT '{literal}'"))
            .unwrap();
        let rationale = Rationale {
            explanation: noise(random, 500),
            assumptions: vec![noise(random, 500)],
            restated: Some(noise(random, 500)),
            definitions: vec![noise(random, 500)],
            cautions: vec![noise(random, 500)],
            ..Rationale::default()
        };
        let query = Query {
            sql,
            rationale,
            sent: None,
            identity: None,
            ..crate::support::jobs::query(1, Origin::Model)
        };
        let replaces = random.bool().then(|| noise(random, 500));
        let revision = Revision::new(1, crate::support::jobs::one_read(query), replaces);
        let waiting = Card {
            caller: None,
            asker: noise(random, 80),
            question: noise(random, 2000),
            database: "shop".to_owned(),
            is_about_file: false,
            revision,
            status: CardStatus::Waiting { deadline_ms: 0 },
        };
        let decided = Card {
            status: CardStatus::Decided(Decision {
                verdict: Verdict::Revised,
                by: "📦*".repeat(90),
                by_id: None,
                at_ms: 0,
            }),
            ..waiting.clone()
        };
        let posts = [
            Post::Card(waiting.into()),
            Post::Card(decided.into()),
            answer(Some(noise(random, 4000))),
            Post::Notice(Notice::Reply(noise(random, 3000))),
        ];

        for limits in [&discord::markdown::LIMITS, &slack::blocks::LIMITS] {
            let rendered = posts.each_ref().map(|post| parts(post, &result, limits));
            // A decision edits only the last message, so the others must not depend on it.
            assert_eq!(
                rendered[0].split_last().unwrap().1,
                rendered[1].split_last().unwrap().1
            );
            let private = render::refusal_with_input(
                &countersign::internals::job::refusal::ActRefusal::Unverified(noise(random, 900)),
                &[&noise(random, 2000)],
                limits,
            )
            .into_iter()
            .chain([render::preview(&result, limits)]);
            let public = rendered.into_iter().flatten().filter_map(|part| {
                if let Part::Message(message) = part {
                    Some(message)
                } else {
                    None
                }
            });
            for message in public
                .chain(private)
                .filter(|message| !message.blocks.is_empty())
            {
                let verdict = if limits.fenced {
                    let body = json!({
                        "content": discord::markdown::content(&message, &[]),
                        "allowed_mentions": { "parse": [] },
                        "flags": 4,
                    });
                    support::discord::read_message(&body, false)
                } else {
                    let mut arguments = slack::blocks::rich(&message);
                    arguments["blocks"] =
                        serde_json::from_str(arguments["blocks"].as_str().unwrap()).unwrap();
                    support::slack::read_blocks(&arguments)
                };
                assert_lacks(&verdict.unwrap().0, &["\u{202E}", "\u{1b}"]);
            }
        }
    }
}

#[test]
fn every_language_can_write_a_month_a_day_and_a_number() {
    let letters = || 'a'..='z';
    let languages = letters().flat_map(|one| letters().map(move |other| format!("{one}{other}")));
    let regional = "pt-BR pt-PT en-GB en-IN en-CA en-ZA de-CH fr-CA es-MX zh-TW ar-EG nonsense!";
    for locale in languages.chain(regional.split(' ').map(str::to_owned)) {
        let notation = render::Notation::new(&locale);
        let mut texts = vec![notation.quantity(&render::decimal("-1234.5").unwrap())];
        for text in ["2024-01", "2024-01-31"] {
            let moment = countersign::internals::sql::moment::Moment::read(text).unwrap();
            texts.extend([notation.moment(moment), notation.moment_in_full(moment)]);
        }
        let has_its_digits = |text: &String| text.matches(char::is_numeric).count() >= 4;
        assert!(texts.iter().all(has_its_digits), "{locale}: {texts:?}");
    }
}
