// Network is either end of some loopback traffic, until its input ends. A server prints its address.
//
//	network exec-server
//	network exec-client ADDRESS PERIOD
//	network chat-server
//	network chat-clients ADDRESS PERIOD MEAN_STAY
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func serve(handle func(net.Conn)) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr())
	for {
		go handle(must(listener.Accept()))
	}
}

func dialEvery(period string, address string, use func(net.Conn)) {
	for range time.Tick(must(time.ParseDuration(period))) {
		go use(must(net.Dial("tcp", address)))
	}
}

func main() {
	switch args := os.Args[1:]; args[0] {
	case "exec-server":
		go serve(execServer())
	case "exec-client":
		go dialEvery(args[2], args[1], execClient)
	case "chat-server":
		go serve(chatServer)
	case "chat-clients":
		go dialEvery(args[2], args[1], chatClient(must(time.ParseDuration(args[3]))))
	default:
		log.Fatalf("no role %q", args[0])
	}
	_, _ = io.ReadAll(os.Stdin)
}
