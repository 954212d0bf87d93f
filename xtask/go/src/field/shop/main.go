// Shop is the Go shop. shoppers.py describes its routes and settings.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"field/pace"
)

var (
	backend    = os.Getenv("BACKEND")
	forget     = os.Getenv("FORGET") == "yes"
	errMissing = errors.New("no such order")
)

// number reads a setting, which is 0 if it is not given.
func number(name string) float64 {
	if os.Getenv(name) == "" {
		return 0
	}
	return pace.Must(strconv.ParseFloat(os.Getenv(name), 64))
}

// route serves a path with work, whose context ends when the user leaves.
func route(path string, work func(ctx context.Context, seconds float64) error) {
	http.HandleFunc(path, func(response http.ResponseWriter, request *http.Request) {
		switch err := work(request.Context(), pace.Must(strconv.ParseFloat(request.URL.RawQuery, 64))); err {
		case nil:
			fmt.Fprint(response, strings.Repeat("A fine order. ", 60))
		case errMissing:
			http.NotFound(response, request)
		default:
			log.Print(err)
			http.Error(response, err.Error(), http.StatusInternalServerError)
		}
	})
}

func main() {
	map[string]func(){"sql": routeToDatabase, "http": routeToUpstream}[os.Getenv("STORE")]()
	route("/wait", func(_ context.Context, seconds float64) error {
		time.Sleep(time.Duration(seconds * float64(time.Second)))
		return nil
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
