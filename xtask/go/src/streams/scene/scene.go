// Package scene is what the programs beside it share. Each serves itself over one connection, holds some streams open,
// and cancels others whose handlers never return.
//
//	PROGRAM HELD CANCELLED
//
// It prints the descriptors of the server's and the client's end of the connection, and ends with its input.
package scene

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
)

var accepted, dialled = make(chan uintptr, 1), make(chan uintptr, 1)

type listener struct{ net.Listener }

// wrapped hides a connection in a structure that is passed by value, as some servers' limiters do.
type wrapped struct {
	limit int
	net.Conn
}

func (l listener) Accept() (net.Conn, error) {
	conn := Must(l.Listener.Accept())
	accepted <- descriptor(conn)
	return wrapped{1, conn}, nil
}

// Listen opens the server's port.
func Listen() net.Listener {
	return listener{Must(net.Listen("tcp", "127.0.0.1:0"))}
}

// Dial makes the client's one connection.
func Dial(_ context.Context, address string) (net.Conn, error) {
	conn := Must(net.Dial("tcp", address))
	dialled <- descriptor(conn)
	return conn, nil
}

// Play calls open for each stream. That returns once the stream's handler runs.
func Play(open func(context.Context)) {
	for count := Must(strconv.Atoi(os.Args[1])); count > 0; count-- {
		open(context.Background())
	}
	for count := Must(strconv.Atoi(os.Args[2])); count > 0; count-- {
		ctx, cancel := context.WithCancel(context.Background())
		open(ctx)
		cancel()
	}
	fmt.Println(<-accepted, <-dialled)
	Must(io.Copy(io.Discard, os.Stdin))
}

func descriptor(conn net.Conn) (number uintptr) {
	Must(0, Must(conn.(*net.TCPConn).SyscallConn()).Control(func(fd uintptr) { number = fd }))
	return number
}

// Must panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
