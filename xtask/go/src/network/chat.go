package main

import (
	"io"
	"math/rand"
	"net"
	"time"
)

// chatServer has a reader and a writer for each connection, which end with it.
func chatServer(conn net.Conn) {
	outbox := make(chan []byte)
	defer close(outbox)
	go func() {
		defer conn.Close()
		for message := range outbox {
			_, _ = conn.Write(message)
		}
	}()
	outbox <- []byte("welcome\n")
	_, _ = io.Copy(io.Discard, conn)
}

// chatClient stays for an exponentially distributed time.
func chatClient(meanStay time.Duration) func(net.Conn) {
	return func(conn net.Conn) {
		time.AfterFunc(time.Duration(rand.ExpFloat64()*float64(meanStay)), func() { conn.Close() })
		_, _ = io.Copy(io.Discard, conn)
	}
}
