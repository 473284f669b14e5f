//! Ten generated shops, each with one planted reason for July's revenue, and a model's recorded
//! replies to the question why it dropped.

use std::path::Path;

use jiff::ToSpan;
use jiff::civil::{Date, date};
use regex::{Regex, regex};
use rusqlite::{ToSql, params};

use crate::support::servers::{cases, json_lines};
use crate::support::workspace::Workspace;
use crate::support::{items, model};

const QUESTION: &str = "Why did revenue drop in July 2026?";
const STORES: [&str; 5] = ["Leeds", "Bristol", "Glasgow", "Cardiff", "Norwich"];
const CATEGORIES: [&str; 5] = ["Coffee", "Toys", "Books", "Garden", "Kitchen"];
const PRODUCTS: usize = 20;
const CUSTOMERS: usize = 300;
const TABLES: &str = "
    CREATE TABLE stores (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
    CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, category TEXT NOT \
        NULL);
    CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
    CREATE TABLE orders (
        id INTEGER PRIMARY KEY,
        store_id INTEGER NOT NULL REFERENCES stores (id),
        customer_id INTEGER NOT NULL REFERENCES customers (id),
        channel TEXT NOT NULL CHECK (channel IN ('counter', 'web', 'phone')),
        status TEXT NOT NULL CHECK (status IN ('paid', 'refunded')),
        ordered_on DATE NOT NULL
    );
    CREATE TABLE order_items (
        id INTEGER PRIMARY KEY,
        order_id INTEGER NOT NULL REFERENCES orders (id),
        product_id INTEGER NOT NULL REFERENCES products (id),
        quantity INTEGER NOT NULL,
        unit_price REAL NOT NULL,
        discount_amount REAL NOT NULL
    );";

/// What has happened to a shop in July.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    StoreClosed,
    PriceCut,
    Refunds,
    CategoryGone,
    MonthNotOver,
    Nothing,
    WebOutage,
    CustomerLost,
    Discounts,
    SmallerOrders,
}

/// Each cause, and what a finding that names it must say.
const SHOPS: [(Cause, &str); 10] = [
    (Cause::StoreClosed, "Glasgow"),
    (Cause::PriceCut, "(?s)Coffee.*price|price.*Coffee"),
    (Cause::Refunds, "refund"),
    (Cause::CategoryGone, "Toys"),
    (Cause::MonthNotOver, "partial|incomplete"),
    (
        Cause::Nothing,
        "small|usual|normal|flat|not (?:really )?(?:drop|fall)|no (?:real )?drop",
    ),
    (Cause::WebOutage, "web"),
    (Cause::CustomerLost, "Harbour Hotels"),
    (Cause::Discounts, "discount"),
    (Cause::SmallerOrders, "quantit|units|fewer items"),
];

struct Order {
    day: Date,
    store: usize,
    customer: usize,
    channel: &'static str,
    is_refunded: bool,
    items: Vec<Item>,
}

struct Item {
    product: usize,
    quantity: u32,
    cents: u32,
    discount_percent: u32,
}

impl Item {
    fn category(&self) -> &'static str {
        CATEGORIES[self.product % CATEGORIES.len()]
    }
}

/// An ordinary order. Customer 0 buys in bulk.
fn order(day: Date, random: &mut fastrand::Rng) -> Order {
    let is_bulk = random.u32(..100) < 6;
    let item = |random: &mut fastrand::Rng| {
        let product = random.usize(..PRODUCTS);
        Item {
            product,
            quantity: random.u32(1..=4) * if is_bulk { 3 } else { 1 },
            cents: 1200 + 85 * product as u32,
            discount_percent: if random.u32(..10) == 0 { 10 } else { 0 },
        }
    };
    Order {
        day,
        store: random.usize(..STORES.len()),
        customer: if is_bulk {
            0
        } else {
            random.usize(1..CUSTOMERS)
        },
        channel: ["counter", "counter", "web", "web", "phone"][random.usize(..5)],
        is_refunded: random.u32(..100) < 3,
        items: (0..random.u32(1..=3)).map(|_| item(random)).collect(),
    }
}

/// What the cause makes of one of July's orders, unless it prevents it.
fn affect(mut order: Order, cause: Cause, random: &mut fastrand::Rng) -> Option<Order> {
    let day = order.day.day();
    match cause {
        Cause::StoreClosed if STORES[order.store] == "Glasgow" && day > 3 => return None,
        Cause::MonthNotOver if day > 19 => return None,
        Cause::WebOutage if order.channel == "web" && (8..=22).contains(&day) => return None,
        Cause::CustomerLost if order.customer == 0 => return None,
        Cause::Refunds if (10..=20).contains(&day) => order.is_refunded |= random.bool(),
        Cause::CategoryGone => order.items.retain(|item| item.category() != "Toys"),
        _ => {}
    }
    for item in &mut order.items {
        match cause {
            Cause::PriceCut if item.category() == "Coffee" => item.cents = item.cents * 2 / 5,
            Cause::Discounts => item.discount_percent = 20,
            Cause::SmallerOrders => item.quantity = item.quantity.div_ceil(2),
            _ => {}
        }
    }
    (!order.items.is_empty()).then_some(order)
}

/// About 120 a day, from March to July.
fn orders(cause: Cause) -> Vec<Order> {
    let mut random = fastrand::Rng::with_seed(cause as u64);
    let mut orders = Vec::new();
    for day in date(2026, 3, 1)
        .series(1.day())
        .take_while(|day| day.month() < 8)
    {
        for _ in 0..random.u32(105..=135) {
            let ordinary = order(day, &mut random);
            let cause = if day.month() == 7 {
                cause
            } else {
                Cause::Nothing
            };
            orders.extend(affect(ordinary, cause, &mut random));
        }
    }
    orders
}

fn create_shop(path: &Path, cause: Cause) {
    let shop = rusqlite::Connection::open(path).unwrap();
    shop.execute_batch(&format!("BEGIN; {TABLES}")).unwrap();
    let insert = |table: &str, values: &[&dyn ToSql]| {
        let places = vec!["?"; values.len()].join(", ");
        let sql = format!("INSERT INTO {table} VALUES ({places})");
        shop.execute(&sql, values).unwrap();
    };
    for (id, name) in (0..).zip(STORES) {
        insert("stores", params![id, name]);
    }
    for (id, category) in (0..).zip(CATEGORIES.iter().cycle().take(PRODUCTS)) {
        let name = format!("Article {}", char::from(b'A' + id));
        insert("products", params![id, name, category]);
    }
    insert("customers", params![0, "Harbour Hotels"]);
    for id in 1..CUSTOMERS as u32 {
        insert("customers", params![id, format!("Customer {id}")]);
    }
    for (id, order) in (0..).zip(orders(cause)) {
        let status = if order.is_refunded {
            "refunded"
        } else {
            "paid"
        };
        let [store, customer] = [order.store as u32, order.customer as u32];
        insert(
            "orders",
            params![
                id,
                store,
                customer,
                order.channel,
                status,
                order.day.to_string()
            ],
        );
        for item in order.items {
            let discount = item.quantity * item.cents * item.discount_percent / 100;
            let [price, discount] = [item.cents, discount].map(|cents| f64::from(cents) / 100.0);
            insert(
                "order_items",
                params![
                    None::<u32>,
                    id,
                    item.product as u32,
                    item.quantity,
                    price,
                    discount
                ],
            );
        }
    }
    shop.execute_batch("COMMIT").unwrap();
}

#[tokio::test]
async fn the_report_names_the_planted_cause_in_eight_shops_of_ten() {
    let recordings = json_lines(cases("investigations.jsonl"));
    let mut missed = Vec::new();
    for (cause, words) in SHOPS {
        let workspace = Workspace::new("[databases.shop]\nurl = \"sqlite://shop.db\"").await;
        create_shop(&workspace.path("shop.db"), cause);
        let is_its_own = |line: &&serde_json::Value| line["shop"] == format!("{cause:?}");
        let replies = items(&recordings.iter().find(is_its_own).unwrap()["replies"]);
        workspace
            .model
            .drafts_in_turn(replies.iter().cloned().map(model::object));

        let shown = workspace.run(&["ask", "--yes", QUESTION]).await.out;
        println!("{cause:?}\n{shown}");
        // Some recordings give a difference from the later row to the earlier. The bot asks again,
        // gets the same reply, and leaves that sentence out.
        let is_asked_again = workspace.model.heard().contains("so name the later first");
        assert_eq!(
            workspace.model.calls(),
            replies.len() + usize::from(is_asked_again),
            "the recording no longer fits"
        );
        let approvals = workspace.audited("approved").await.len();
        let report = regex!("(?m)^Approved by root at .*$")
            .split(&shown)
            .last()
            .unwrap();
        let (finding, _evidence) = report.split_once("Evidence:").unwrap();
        if approvals > 2
            || !Regex::new(&format!("(?i){words}"))
                .unwrap()
                .is_match(finding)
        {
            missed.push((cause, approvals));
        }
    }
    println!("Missed: {missed:?}");
    assert!(missed.len() <= 2, "{missed:?}");
}
