CREATE TABLE orders AS SELECT id, id % 100 AS customer_id, md5(id::text) AS reference, now() AS placed_at FROM generate_series(1, 100) AS id
