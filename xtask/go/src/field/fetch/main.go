// Fetch asks the backend for products with net/http's default client. One call in ten, at random, gets a 404.
package main

import (
	"flag"
	"fmt"
	"io"
	"math/rand"
	"net/http"

	"field/pace"
)

var (
	rate   = flag.Float64("rate", 0, "calls a window")
	forget = flag.Bool("forget", false, "return from a 404 without closing its body")
)

func fetch(product int) {
	collection := "products"
	if rand.Intn(10) == 0 {
		collection = "discontinued"
	}
	response := pace.Must(http.Get(fmt.Sprintf("http://127.0.0.1:8080/%s/%d", collection, product)))
	if response.StatusCode != http.StatusOK && *forget {
		return
	}
	defer response.Body.Close()
	pace.Must(io.ReadAll(response.Body))
}

func main() {
	flag.Parse()
	pace.Ready()
	pace.Repeat(0, *rate, fetch)
}
