package main

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"field/pace"
)

func routeToUpstream() {
	size := int(number("SIZE"))
	shared := &http.Transport{MaxConnsPerHost: size, MaxIdleConnsPerHost: size}
	route("/order", func(_ context.Context, seconds float64) error {
		return get(shared, fmt.Sprint("/item?wait=", seconds))
	})
	route("/missing", func(context.Context, float64) error { return get(shared, "/missing") })
	// A transport for each request keeps its idle connection for ever, unless it is told to close it.
	route("/audit", func(_ context.Context, seconds float64) error {
		own := &http.Transport{}
		if !forget {
			defer own.CloseIdleConnections()
		}
		return get(own, fmt.Sprint("/item?wait=", seconds))
	})
}

func get(transport *http.Transport, path string) error {
	response, err := transport.RoundTrip(pace.Must(http.NewRequest(http.MethodGet, "http://"+backend+path, nil)))
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusNotFound && forget {
		return errMissing
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); err == nil && response.StatusCode == http.StatusNotFound {
		return errMissing
	}
	return err
}
