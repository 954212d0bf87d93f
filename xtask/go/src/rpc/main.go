// Rpc dials a gRPC server in one call of ten, and neither uses nor closes the connection. gRPC connects and sends from
// goroutines of its own, and by then their creator is busy with healthy calls. So no line can be named.
//
//	rpc serve
//	rpc dial PERIOD
//
// It is apart from shop, so that gRPC is compiled by one release only.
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
		go call(must(time.ParseDuration(os.Args[2])))
	}
	fmt.Println("ready")
	must(io.Copy(io.Discard, os.Stdin))
}

func call(period time.Duration) {
	shared := healthpb.NewHealthClient(must(grpc.Dial(address, grpc.WithInsecure())))
	for range time.Tick(period) {
		must(grpc.Dial(address, grpc.WithInsecure()))
		for count := 0; count < 9; count++ {
			must(shared.Check(context.Background(), &healthpb.HealthCheckRequest{}))
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
