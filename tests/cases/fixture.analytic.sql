-- Invented data. Values that must never be shown start with masked-, hidden-, private- or 98700.
CREATE TABLE customers (id INTEGER, name VARCHAR, email VARCHAR, country VARCHAR);
CREATE TABLE orders (id INTEGER, customer_id INTEGER, total DECIMAL(10,2), status VARCHAR, placed_at TIMESTAMP);
CREATE TABLE "PriceList" (id INTEGER, "Unit Price" DECIMAL(10,2), "update" VARCHAR, attrs VARCHAR);
CREATE TABLE salaries (id INTEGER, employee VARCHAR, amount INTEGER);
INSERT INTO customers (id, name, email, country) VALUES
  (1, 'Ada Byron', 'masked-ada@example.test', 'GB'),
  (2, 'Sean O''Brien', 'masked-sean@example.test', 'IE'),
  (3, '张伟', 'masked-wei@example.test', 'CN'),
  (4, 'ليلى', 'masked-layla@example.test', 'EG'),
  (5, 'Drop Table Ltd; Sales', NULL, 'GB'),
  (6, 'Zoë Müller', 'masked-zoe@example.test', NULL);
INSERT INTO orders (id, customer_id, total, status, placed_at) VALUES
  (1, 1, 120.50, 'paid', CAST('2024-01-05 09:00:00' AS TIMESTAMP)),
  (2, 1, 35.00, 'refunded', CAST('2024-01-20 14:30:00' AS TIMESTAMP)),
  (3, 2, 980.25, 'paid', CAST('2024-02-02 08:15:00' AS TIMESTAMP)),
  (4, 3, 15.75, 'pending', CAST('2024-02-29 23:59:59' AS TIMESTAMP)),
  (5, 3, 240.00, 'paid', CAST('2024-03-10 12:00:00' AS TIMESTAMP)),
  (6, 4, 60.00, 'deleted', CAST('2024-03-11 06:45:00' AS TIMESTAMP)),
  (7, 5, 60.00, 'paid', CAST('2024-04-01 00:00:00' AS TIMESTAMP)),
  (8, 2, NULL, 'pending', CAST('2024-04-18 17:20:00' AS TIMESTAMP));
INSERT INTO salaries (id, employee, amount) VALUES
  (1, 'hidden-kim', 987001), (2, 'hidden-raj', 987002), (3, 'hidden-eva', 987003);
INSERT INTO "PriceList" (id, "Unit Price", "update", attrs) VALUES
  (1, 9.99, 'weekly', '{"color": "red", "tags": ["new", "sale"], "size": {"w": 2}}'),
  (2, 24.00, 'never', '{"color": "blue", "tags": [], "delete": true}'),
  (3, 3.50, NULL, NULL);
