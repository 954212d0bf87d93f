// Package wait has generic starters of the kind that Kubernetes uses, which hide who started a goroutine.
package wait

import (
	"sync"
	"time"
)

// Group starts goroutines and can wait for them.
type Group struct{ running sync.WaitGroup }

// Start runs work in a new goroutine.
func (g *Group) Start(work func()) {
	g.running.Add(1)
	go func() {
		defer g.running.Done()
		work()
	}()
}

// Until repeats work, with a pause in between, until stop is closed.
func Until(work func(), pause time.Duration, stop <-chan struct{}) {
	for {
		work()
		select {
		case <-stop:
			return
		case <-time.After(pause):
		}
	}
}
