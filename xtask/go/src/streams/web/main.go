// Web plays the scene with net/http, over HTTP/2 and TLS.
package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"

	"streams/scene"
)

func main() {
	handler := http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		response.(http.Flusher).Flush()
		select {}
	})
	server := &httptest.Server{Listener: scene.Listen(), EnableHTTP2: true, Config: &http.Server{Handler: handler}}
	server.StartTLS()
	client := server.Client()
	client.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		return scene.Dial(ctx, address)
	}
	scene.Play(func(ctx context.Context) {
		scene.Must(client.Do(scene.Must(http.NewRequestWithContext(ctx, "GET", server.URL, nil))))
	})
}
