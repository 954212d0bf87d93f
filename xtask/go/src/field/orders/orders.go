// Package orders is the table that the Go drivers query, through database/sql and lib/pq.
package orders

import (
	"database/sql"
	"math/rand"

	_ "github.com/lib/pq"

	"field/pace"
)

// Open makes a pool for the PostgreSQL at this address.
func Open(host string) *sql.DB {
	return pace.Must(sql.Open("postgres", "user=postgres sslmode=disable host="+host))
}

// Create makes and fills the table.
func Create() {
	pool := Open("127.0.0.1")
	defer pool.Close()
	pace.Must(pool.Exec(`CREATE TABLE orders AS
		SELECT id, id % 100 AS customer_id, md5(id::text) AS reference, now() AS placed_at
		FROM generate_series(1, 1000) AS id`))
}

// Latest asks for the latest orders of some customer. The rows hold a connection until they end or are closed.
func Latest(pool *sql.DB) *sql.Rows {
	return pace.Must(pool.Query(`SELECT orders.id, orders.customer_id, orders.reference, orders.placed_at
		FROM orders WHERE orders.customer_id = $1 ORDER BY orders.placed_at DESC LIMIT 10`, rand.Intn(100)))
}

// Work keeps a pool of this size busy from start on. Each of its workers makes rate queries a window, and holds the
// rows for most of the time between two, as one does that calls another service for each row.
func Work(pool *sql.DB, size int, start, rate float64) {
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	for worker := 0; worker < size; worker++ {
		first := start + rand.Float64()/rate
		go pace.Repeat(first, rate, func(count int) {
			rows := Latest(pool)
			pace.Until(first + (float64(count)+0.5+0.45*rand.Float64())/rate)
			pace.Check(rows.Close())
		})
	}
}
