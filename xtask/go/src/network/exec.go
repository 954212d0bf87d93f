package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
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

// slowToNotice reports the peer's goodbye late. The leak is a race between that and the client's last writes,
// which a real client loses about once in twenty calls.
type slowToNotice struct{ net.Conn }

func (c slowToNotice) Read(buffer []byte) (int, error) {
	read, err := c.Conn.Read(buffer)
	if err != nil {
		time.Sleep(200 * time.Millisecond)
	}
	return read, err
}

// execClient cleans up as client-go 0.21 does: it resets its stream, and closes the connection.
// The writes meet a closed peer, so closing TLS fails, and spdystream 0.2.0 waits to hand that error to somebody.
func execClient(conn net.Conn) {
	secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	session := must(spdystream.NewConnection(slowToNotice{secure}, false))
	go session.Serve(spdystream.NoOpStreamHandler)
	stream := must(session.CreateStream(http.Header{"streamType": {"stdout"}}, nil, false))
	time.Sleep(50 * time.Millisecond)
	_ = stream.Reset()
	_ = session.Close()
}
