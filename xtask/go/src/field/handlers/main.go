// Handlers is a controller whose workspaces come and go. Each adds a handler to one broadcaster of docker/go-events,
// behind a queue that has a goroutine.
package main

import (
	"flag"
	"time"

	events "github.com/docker/go-events"

	"field/pace"
)

const eventsPerWindow = 5

var (
	rate   = flag.Float64("rate", 0, "new workspaces a window")
	forget = flag.Bool("forget", false, "leave the handler of a deleted workspace in place")
)

type handler struct{ latest events.Event }

func (h *handler) Write(event events.Event) error {
	h.latest = event
	return nil
}

func (*handler) Close() error { return nil }

func workspace(changes *events.Broadcaster) {
	queue := events.NewQueue(&handler{})
	pace.Check(changes.Add(queue))
	time.Sleep(pace.Windows(0.2))
	if !*forget {
		pace.Check(changes.Remove(queue))
		pace.Check(queue.Close())
	}
}

func main() {
	flag.Parse()
	changes := events.NewBroadcaster()
	pace.Ready()
	go pace.Repeat(0, eventsPerWindow, func(count int) { pace.Check(changes.Write(count)) })
	pace.Repeat(0, *rate, func(int) { go workspace(changes) })
}
