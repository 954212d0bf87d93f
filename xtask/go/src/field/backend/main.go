// Backend serves products as JSON, on port 8080 of every address of its network.
package main

import (
	"encoding/json"
	"flag"
	"net"
	"net/http"
	"path"
	"strings"

	"field/pace"
)

func main() {
	idle := flag.Float64("idle", 0, "close connections that are idle for this many windows; net/http's default is never")
	flag.Parse()

	http.HandleFunc("/products/", func(response http.ResponseWriter, request *http.Request) {
		response.Header().Set("Content-Type", "application/json")
		product := map[string]string{"id": path.Base(request.URL.Path), "description": strings.Repeat("A fine thing. ", 100)}
		pace.Check(json.NewEncoder(response).Encode(product))
	})
	server := http.Server{IdleTimeout: pace.Windows(*idle)}
	listener := pace.Must(net.Listen("tcp4", ":8080"))
	pace.Ready()
	pace.Check(server.Serve(listener))
}
