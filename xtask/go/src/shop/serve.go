package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
)

const (
	plainAddress     = "127.0.0.1:8080"
	tlsAddress       = "127.0.0.1:8443"
	warehouseAddress = "127.0.0.1:7000"
	sinkAddress      = "127.0.0.1:7001"
)

type object = map[string]any

var pod = object{"apiVersion": "v1", "kind": "Pod", "metadata": object{"name": "cart", "resourceVersion": "1"}}

// serve listens on every address above. It never closes a connection first.
func serve() {
	http.HandleFunc("/products/", func(response http.ResponseWriter, _ *http.Request) {
		reply(response, object{"description": strings.Repeat("A fine thing. ", 50)})
	})
	// The API server's answers to a read and to a watch.
	http.HandleFunc("/api/v1/namespaces/shop/pods/cart", func(response http.ResponseWriter, _ *http.Request) {
		reply(response, pod)
	})
	http.HandleFunc("/api/v1/namespaces/shop/pods", func(response http.ResponseWriter, request *http.Request) {
		reply(response, object{"type": "ADDED", "object": pod})
		response.(http.Flusher).Flush()
		<-request.Context().Done()
	})
	go http.Serve(must(net.Listen("tcp", plainAddress)), nil)
	secure := httptest.Server{Listener: must(net.Listen("tcp", tlsAddress)), Config: &http.Server{}, EnableHTTP2: true}
	secure.StartTLS()
	go accept(must(net.Listen("tcp", warehouseAddress)), answerTwice)
	go accept(must(net.Listen("tcp", sinkAddress)), func(connection net.Conn) { io.Copy(io.Discard, connection) })
}

func reply(response http.ResponseWriter, body object) {
	response.Header().Set("Content-Type", "application/json")
	// A client may have gone.
	json.NewEncoder(response).Encode(body)
}

func accept(listener net.Listener, handle func(net.Conn)) {
	for {
		connection := must(listener.Accept())
		go func() {
			defer connection.Close()
			handle(connection)
		}()
	}
}

// answerTwice answers each line with one of twice its length, so that a test can tell bytes sent from bytes received.
func answerTwice(connection net.Conn) {
	for lines := bufio.NewScanner(connection); lines.Scan(); {
		io.WriteString(connection, lines.Text()+" "+lines.Text()+"\n")
	}
}
