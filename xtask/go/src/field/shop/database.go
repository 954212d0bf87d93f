package main

import (
	"context"
	"database/sql"
	"os"

	_ "github.com/lib/pq"

	"field/pace"
)

const query = "SELECT id, customer_id, reference, placed_at, pg_sleep($1) FROM orders WHERE id = $2"

func routeToDatabase() {
	orders, reports := open(backend), open(os.Getenv("REPORTS"))
	route("/order", func(ctx context.Context, seconds float64) error { return show(ctx, orders, seconds) })
	route("/missing", func(ctx context.Context, seconds float64) error { return cancel(ctx, orders, seconds) })
	route("/report", func(ctx context.Context, seconds float64) error { return show(ctx, reports, seconds) })
	route("/audit", func(ctx context.Context, seconds float64) error {
		own := open(backend)
		defer own.Close()
		return show(ctx, own, seconds)
	})
}

// open makes a pool, which dials when it is first used. Without SIZE it has no limit, and keeps two idle connections.
func open(address string) *sql.DB {
	pool := pace.Must(sql.Open("postgres", "postgres://app@"+address+"/postgres?sslmode=disable"))
	if size := int(number("SIZE")); size > 0 {
		pool.SetMaxOpenConns(size)
		pool.SetMaxIdleConns(size)
	}
	pool.SetConnMaxLifetime(pace.Windows(number("LIFETIME")))
	return pool
}

func show(ctx context.Context, pool *sql.DB, seconds float64) error {
	connection, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer connection.Close()
	// lib/pq would cancel the query of a user who leaves, and drop its connection. This one runs to its end.
	_, err = connection.ExecContext(context.Background(), query, seconds, 7)
	return err
}

// cancel is asked only for an order that does not exist.
func cancel(ctx context.Context, pool *sql.DB, seconds float64) error {
	connection, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	_, err = connection.ExecContext(context.Background(), query, seconds, 0)
	if err != nil || !forget {
		connection.Close()
	}
	if err != nil {
		return err
	}
	return errMissing
}
