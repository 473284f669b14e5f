SELECT CAST(day AS date) AS day FROM generate_series(date '2025-01-01', date '2026-12-31', '1 day') AS day
