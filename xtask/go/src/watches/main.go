// Command watches watches its namespace's pods with client-go, from inside a cluster, and forgets one watch in ten.
// All of them share a connection, so the leak adds no socket.
//
// Usage: watches PERIOD
package main

import (
	"context"
	"log"
	"os"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// A real server ends a watch after up to an hour. The tests' server does so in seconds, unless the client asks for longer.
var timeout int64 = 3600

var options = meta.ListOptions{FieldSelector: "metadata.name=none", TimeoutSeconds: &timeout}

func main() {
	pods := must(core.NewForConfig(must(rest.InClusterConfig()))).Pods("default")
	for range time.Tick(must(time.ParseDuration(os.Args[1]))) {
		auditPods(pods)
		for count := 0; count < 9; count++ {
			awaitPod(pods)
		}
	}
}

func awaitPod(pods core.PodInterface) {
	must(pods.Watch(context.Background(), options)).Stop()
}

func auditPods(pods core.PodInterface) {
	must(pods.Watch(context.Background(), options)) // site: pods
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
