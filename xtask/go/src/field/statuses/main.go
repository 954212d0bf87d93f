// Statuses is a server of gRPC's health service on port 9000, or one of its clients. A client has one connection, and
// runs jobs that leave goroutines behind if -forget is given.
//
//	statuses [-forget] serve             a watch's handler does not notice that its stream has ended
//	statuses [-forget] -rate N heartbeat a job does not stop its heartbeat
//	statuses [-forget] -rate N watch     a job stops its watcher without draining it
package main

import (
	"context"
	"flag"
	"net"
	"time"

	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"field/pace"
)

const address = "127.0.0.1:9000"

var (
	rate   = flag.Float64("rate", 0, "jobs a window")
	forget = flag.Bool("forget", false, "leave goroutines behind")

	serving = &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}
)

type server struct {
	health.UnimplementedHealthServer
	shutdown chan struct{}
}

func (*server) Check(context.Context, *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return serving, nil
}

func (s *server) Watch(_ *health.HealthCheckRequest, stream health.Health_WatchServer) error {
	if err := stream.Send(serving); err != nil {
		return err
	}
	ended := stream.Context()
	if *forget {
		ended = context.Background()
	}
	select {
	case <-ended.Done():
		return ended.Err()
	case <-s.shutdown:
		return stream.Send(&health.HealthCheckResponse{Status: health.HealthCheckResponse_NOT_SERVING})
	}
}

// heartbeat calls the server four times a window, until stop is closed.
func heartbeat(client health.HealthClient, stop <-chan struct{}) {
	ticker := time.NewTicker(pace.Windows(0.25))
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			pace.Must(client.Check(context.Background(), &health.HealthCheckRequest{}))
		}
	}
}

func workWithHeartbeat(client health.HealthClient) {
	stop := make(chan struct{})
	go heartbeat(client, stop)
	time.Sleep(pace.Windows(0.1))
	if !*forget {
		close(stop)
	}
}

// forward passes on the outcome of each receive, including the error that ends the stream.
func forward(stream health.Health_WatchClient, results chan<- error) {
	defer close(results)
	for {
		_, err := stream.Recv()
		results <- err
		if err != nil {
			return
		}
	}
}

func awaitFirstStatus(client health.HealthClient) {
	ctx, stop := context.WithCancel(context.Background())
	results := make(chan error)
	go forward(pace.Must(client.Watch(ctx, &health.HealthCheckRequest{})), results)
	pace.Check(<-results)
	stop()
	if !*forget {
		for range results {
		}
	}
}

func main() {
	flag.Parse()
	if flag.Arg(0) == "serve" {
		rpc := grpc.NewServer()
		health.RegisterHealthServer(rpc, &server{shutdown: make(chan struct{})})
		pace.Check(rpc.Serve(pace.Must(net.Listen("tcp4", address))))
		return
	}
	job := map[string]func(health.HealthClient){"heartbeat": workWithHeartbeat, "watch": awaitFirstStatus}[flag.Arg(0)]
	client := health.NewHealthClient(pace.Must(grpc.Dial(address, grpc.WithInsecure(), grpc.WithBlock())))
	pace.Ready()
	pace.Repeat(0, *rate, func(int) { go job(client) })
}
