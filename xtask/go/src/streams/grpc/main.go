// Grpc plays the scene with grpc-go.
package main

import (
	"context"

	"google.golang.org/grpc"

	"streams/scene"
)

func main() {
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		scene.Must(0, stream.SendHeader(nil))
		select {}
	}))
	listener := scene.Listen()
	go server.Serve(listener)
	client := scene.Must(grpc.Dial(listener.Addr().String(), grpc.WithInsecure(), grpc.WithContextDialer(scene.Dial)))
	scene.Play(func(ctx context.Context) {
		stream := scene.Must(client.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/shop.Orders/Watch"))
		scene.Must(stream.Header())
	})
}
