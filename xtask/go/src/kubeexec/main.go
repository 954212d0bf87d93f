// Command kubeexec runs `echo` in a pod again and again, from inside a cluster, speaking SPDY as
// client-go 0.21 does. The library under it, spdystream 0.2.0, strands a goroutine whenever closing fails.
//
// Usage: kubeexec NAMESPACE POD [PERIOD PATIENCE]
//
// With the two durations it makes one call in each PERIOD, and ends when a call fails or is over PATIENCE late.
package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/moby/spdystream"
)

const account = "/var/run/secrets/kubernetes.io/serviceaccount/"

func read(name string) []byte {
	content, err := os.ReadFile(account + name)
	if err != nil {
		log.Fatal(err)
	}
	return content
}

func main() {
	server := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	url := fmt.Sprintf("https://%s/api/v1/namespaces/%s/pods/%s/exec?command=echo&stdout=true&stderr=true",
		server, os.Args[1], os.Args[2])
	request, err := http.NewRequest(http.MethodPost, url, nil)
	if err != nil {
		log.Fatal(err)
	}
	request.Header = http.Header{
		"Authorization":             {"Bearer " + string(read("token"))},
		"Connection":                {"Upgrade"},
		"Upgrade":                   {"SPDY/3.1"},
		"X-Stream-Protocol-Version": {"v4.channel.k8s.io"},
	}
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(read("ca.crt"))
	if len(os.Args) > 3 {
		log.Fatal(execOnSchedule(request, trust, duration(os.Args[3]), duration(os.Args[4])))
	}
	for {
		if err := exec(request, trust); err != nil {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
}

func duration(text string) time.Duration {
	parsed, err := time.ParseDuration(text)
	if err != nil {
		log.Fatal(err)
	}
	return parsed
}

func execOnSchedule(request *http.Request, trust *tls.Config, period, patience time.Duration) error {
	for due := time.Now(); time.Since(due) < patience; due = due.Add(period) {
		time.Sleep(time.Until(due))
		if err := exec(request, trust); err != nil {
			return err
		}
	}
	return fmt.Errorf("over %v behind its schedule", patience)
}

// The bug is a race: the client has to close after the server has, and before it reads the server's GOAWAY.
// At full speed that is a few calls in a hundred, too few on a busy machine. A slow reader loses most of the time.
type slowReader struct{ net.Conn }

func (socket slowReader) Read(buffer []byte) (int, error) {
	time.Sleep(3 * time.Millisecond)
	return socket.Conn.Read(buffer)
}

func exec(request *http.Request, trust *tls.Config) error {
	socket, err := tls.Dial("tcp", request.URL.Host, trust)
	if err != nil {
		return err
	}
	if err := upgrade(socket, request); err != nil {
		socket.Close()
		return err
	}
	connection, err := spdystream.NewConnection(slowReader{socket}, false)
	if err != nil {
		return err
	}
	go connection.Serve(spdystream.NoOpStreamHandler)
	defer connection.Close()

	ended := make(chan struct{}, 3)
	for _, kind := range []string{"error", "stdout", "stderr"} {
		stream, err := connection.CreateStream(http.Header{"Streamtype": {kind}}, nil, false)
		if err != nil {
			return err
		}
		defer stream.Reset()
		if err := stream.WaitTimeout(30 * time.Second); err != nil {
			return err
		}
		go func() {
			io.Copy(io.Discard, stream)
			ended <- struct{}{}
		}()
	}
	for i := 0; i < cap(ended); i++ {
		<-ended
	}
	return nil
}

// The server sends nothing after its answer until a stream is opened, so the buffer swallows no frame.
func upgrade(socket net.Conn, request *http.Request) error {
	if err := request.Write(socket); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(socket), request)
	if err == nil && response.StatusCode != http.StatusSwitchingProtocols {
		return fmt.Errorf("exec: %s", response.Status)
	}
	return err
}
