-- The built-in sample. Everything in it is invented. Orders are dated back from today, so that
-- questions about "last month" have an answer.

CREATE TABLE users (
    id         INTEGER PRIMARY KEY,
    name       TEXT NOT NULL,
    age        INTEGER NOT NULL,
    hobbies    TEXT NOT NULL,
    profession TEXT NOT NULL
);
INSERT INTO users VALUES
    (1, 'Amara Okafor', 34, 'cycling, chess', 'Engineer'),
    (2, 'Bruno Costa', 27, 'surfing, cooking', 'Designer'),
    (3, 'Chen Jing', 41, 'calligraphy, hiking', 'Doctor'),
    (4, 'Dara Quinn', 23, 'gaming, guitar', 'Student'),
    (5, 'Elif Demir', 38, 'reading, yoga', 'Teacher'),
    (6, 'Farid Rahimi', 52, 'gardening, chess', 'Architect'),
    (7, 'Greta Lind', 29, 'climbing, photography', 'Engineer'),
    (8, 'Hiro Sato', 45, 'fishing, cooking', 'Chef'),
    (9, 'Isha Rao', 31, 'painting, hiking', 'Engineer'),
    (10, 'Jonas Weber', 60, 'reading, sailing', 'Teacher');

CREATE TABLE products (
    id       INTEGER PRIMARY KEY,
    name     TEXT NOT NULL,
    category TEXT NOT NULL,
    price    REAL NOT NULL
);
INSERT INTO products VALUES
    (1, 'Trail backpack', 'Outdoors', 79.0),
    (2, 'Steel water bottle', 'Outdoors', 18.5),
    (3, 'Two-person tent', 'Outdoors', 164.0),
    (4, 'Chef''s knife', 'Kitchen', 54.0),
    (5, 'Cast-iron pan', 'Kitchen', 36.25),
    (6, 'Walnut chess set', 'Games', 92.0),
    (7, 'Puzzle, 1000 pieces', 'Games', 15.75),
    (8, 'Sketchbook', 'Art', 9.5),
    (9, 'Watercolour box', 'Art', 27.0);

CREATE TABLE orders (
    id         INTEGER PRIMARY KEY,
    user_id    INTEGER NOT NULL REFERENCES users (id),
    product_id INTEGER NOT NULL REFERENCES products (id),
    quantity   INTEGER NOT NULL,
    total      REAL NOT NULL,
    status     TEXT NOT NULL,
    ordered_on DATE NOT NULL
);
WITH RECURSIVE draws (n, draw) AS (
    SELECT 1, 20261 UNION ALL SELECT n + 1, draw * 48271 % 2147483647 FROM draws WHERE n < 240
)
INSERT INTO orders
SELECT n, 1 + draw / 7 % 10, products.id, 1 + draw / 11 % 3, products.price * (1 + draw / 11 % 3),
       CASE draw / 13 % 10 WHEN 0 THEN 'refunded' WHEN 1 THEN 'pending' ELSE 'paid' END,
       date('now', '-' || ((240 - n) * (240 - n) / 300 + (240 - n) * 3 / 2) || ' days')
FROM draws JOIN products ON products.id = 1 + draw / 17 % 9;
