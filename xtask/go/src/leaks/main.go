// Leaks runs one pattern of goroutines that involves no socket, until its input ends.
//
//	leaks PATTERN PERIOD
package main

import (
	"io"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"kit/wait"
)

// A listener is what an informer starts for each event handler.
type listener struct {
	events chan int
	stop   chan struct{}
}

func (l *listener) run() {
	wait.Until(func() {
		for range l.events {
		}
	}, time.Second, l.stop)
}

func (l *listener) remove() {
	close(l.stop)
	close(l.events)
}

// workspace adds handlers to a shared informer, and is deleted a moment later.
func workspace(informer *wait.Group, removeHandlers bool) {
	for i := 0; i < 3; i++ {
		handler := &listener{make(chan int), make(chan struct{})}
		informer.Start(handler.run)
		if removeHandlers {
			time.AfterFunc(time.Second, handler.remove)
		}
	}
}

type watcher struct{ results chan int }

func (w *watcher) receive() error {
	defer close(w.results)
	for event := 0; event < 3; event++ {
		w.results <- event
	}
	return nil
}

// healthCheck watches until it has seen the event that it wanted.
func healthCheck(watches *errgroup.Group, drain bool) {
	watch := &watcher{make(chan int)}
	watches.Go(watch.receive)
	<-watch.results
	if drain {
		for range watch.results {
		}
	}
}

// busyPool has workers that are nearly always blocked in a send, and each gets its turn.
func busyPool() func() {
	const workers = 600
	results := make(chan int)
	for i := 0; i < workers; i++ {
		go func(worker int) {
			for {
				results <- worker
			}
		}(i)
	}
	return func() {
		for i := 0; i < workers/20; i++ {
			<-results
		}
	}
}

func main() {
	period, err := time.ParseDuration(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	var informer wait.Group
	var watches errgroup.Group
	var step func()
	switch pattern := os.Args[1]; pattern {
	case "kept-handlers", "removed-handlers":
		step = func() { workspace(&informer, pattern == "removed-handlers") }
	case "undrained-watches", "drained-watches":
		step = func() { healthCheck(&watches, pattern == "drained-watches") }
	case "busy-pool":
		step = busyPool()
	default:
		log.Fatalf("no pattern %q", pattern)
	}
	go func() {
		for range time.Tick(period) {
			step()
		}
	}()
	_, _ = io.ReadAll(os.Stdin)
}
