// Rpc dials a gRPC server in one call of ten, and neither uses nor closes the connection. gRPC connects and sends from
// goroutines of its own, and by then their creator is busy with healthy calls. So no line can be named.
//
//	rpc serve
//	rpc dial PERIOD
//	rpc watch PERIOD    leaks a stream on the shared connection instead
//
// It is separate from shop, so that only one release of Go has to compile gRPC.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

const address = "127.0.0.1:9000"

func main() {
	if os.Args[1] == "serve" {
		server := grpc.NewServer()
		healthpb.RegisterHealthServer(server, health.NewServer())
		go server.Serve(must(net.Listen("tcp", address)))
	} else {
		go call(os.Args[1], must(time.ParseDuration(os.Args[2])))
	}
	fmt.Println("ready")
	must(io.Copy(io.Discard, os.Stdin))
}

func call(mode string, period time.Duration) {
	shared := healthpb.NewHealthClient(must(grpc.Dial(address, grpc.WithInsecure())))
	for range time.Tick(period) {
		if mode == "dial" {
			must(grpc.Dial(address, grpc.WithInsecure()))
		} else {
			auditHealth(shared)
		}
		for count := 0; count < 9; count++ {
			checkHealth(shared)
		}
	}
}

func checkHealth(client healthpb.HealthClient) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	must(must(client.Watch(ctx, &healthpb.HealthCheckRequest{})).Recv())
}

func auditHealth(client healthpb.HealthClient) {
	stream := must(client.Watch(context.Background(), &healthpb.HealthCheckRequest{})) // site: stream
	must(stream.Recv())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
