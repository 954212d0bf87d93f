// Transports asks the backend for products, with one http.Transport or with a new one for each call.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"syscall"

	"field/pace"
)

var (
	rate    = flag.Float64("rate", 0, "calls a window")
	perCall = flag.Bool("per-call", false, "make a transport for each call, which keeps its one connection for ever")
	shared  = &http.Transport{}
)

func fetch(product int) {
	client := http.Client{Transport: shared}
	if *perCall {
		client.Transport = &http.Transport{}
	}
	response, err := client.Get(fmt.Sprintf("http://127.0.0.1:8080/products/%d", product))
	// Without a free port it drops the call and lives on. Any other error ends it.
	if *perCall && errors.Is(err, syscall.EADDRNOTAVAIL) {
		fmt.Printf("%.2f W: %v\n", float64(product) / *rate, err)
		return
	}
	pace.Check(err)
	defer response.Body.Close()
	pace.Must(io.ReadAll(response.Body))
}

func main() {
	flag.Parse()
	pace.Ready()
	pace.Repeat(0, *rate, fetch)
}
