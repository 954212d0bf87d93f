package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"math/big"
	"net"
	"net/http"
	"time"

	"github.com/moby/spdystream"
)

// execServer answers one stream and hangs up at once, as an API server does when the command has ended.
func execServer() func(net.Conn) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	return func(conn net.Conn) {
		secure := tls.Server(conn, config)
		must(spdystream.NewConnection(secure, true)).Serve(func(stream *spdystream.Stream) {
			_ = stream.SendReply(http.Header{}, false)
			secure.Close()
		})
	}
}

// execClient cleans up as client-go 0.21 does: it resets its stream, and closes the connection.
// The writes meet a closed peer, so closing TLS fails, and spdystream 0.2.0 waits to hand that error to somebody.
func execClient(conn net.Conn) {
	session := must(spdystream.NewConnection(tls.Client(conn, &tls.Config{InsecureSkipVerify: true}), false))
	go session.Serve(spdystream.NoOpStreamHandler)
	stream := must(session.CreateStream(http.Header{"streamType": {"stdout"}}, nil, false))
	_, _ = io.Copy(io.Discard, stream)
	_ = stream.Reset()
	time.Sleep(time.Millisecond)
	_ = session.Close()
}
