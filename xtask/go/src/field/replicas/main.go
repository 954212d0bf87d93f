// Replicas plays the clients of the backend as they scale out. Each has an address of its own, and
// workers that keep one connection each.
package main

import (
	"flag"
	"fmt"
	"io"
	"math/rand"
	"net"
	"net/http"

	"field/pace"
)

const (
	workersPerReplica = 5
	callsPerWindow    = 3
)

func start(replica int, now float64) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 2, byte(1+replica))}}
	for worker := 0; worker < workersPerReplica; worker++ {
		client := http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}
		go pace.Repeat(now+rand.Float64()/callsPerWindow, callsPerWindow, func(product int) {
			response, err := client.Get(fmt.Sprintf("http://127.0.0.1:8080/products/%d", product))
			pace.Check(err)
			defer response.Body.Close()
			pace.Must(io.ReadAll(response.Body))
		})
	}
}

func main() {
	count := flag.Int("count", 0, "replicas in the end")
	rate := flag.Float64("rate", 0, "new replicas a window")
	flag.Parse()
	pace.Ready()
	for replica := 0; replica < *count; replica++ {
		now := float64(replica) / *rate
		pace.Until(now)
		start(replica, now)
	}
	select {}
}
