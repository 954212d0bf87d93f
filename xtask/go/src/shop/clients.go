package main

import (
	"crypto/tls"
	"database/sql"
	"net/http"
	"strings"

	_ "github.com/lib/pq"
)

const (
	plainURL  = "http://" + plainAddress + "/products/1"
	tlsURL    = "https://" + tlsAddress + "/products/1"
	watchURL  = "https://" + tlsAddress + "/api/v1/namespaces/shop/pods"
	ordersSQL = "SELECT id, md5(id::text) AS reference, now() AS placed_at FROM generate_series(1, 10) AS id"
)

// What the healthy and the leaking callers share.
var (
	// The peer's certificate is httptest's.
	client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	// This one puts all its requests on one connection.
	streamer = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}}
	database = must(sql.Open("postgres", "user=postgres sslmode=disable host=127.0.0.1"))
	// A line for the warehouse, too long to pass for a ping.
	order = []byte(strings.Repeat("a fine thing ", 30) + "\n")
)
