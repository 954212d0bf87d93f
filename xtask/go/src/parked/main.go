// Parked holds goroutines in known places, prints runtime.NumGoroutine, and lives until its input ends.
//
//	parked N         N goroutines in a channel send, and a few in each other place
//	parked N exec    the same for a moment, then it executes itself again, for ever
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"kit/wait"
)

// Filled by the files that only some builds have.
var extras []func()

type mailbox struct{ letters chan int }

// Inlined into deliver.
func (m mailbox) post(letter int) { m.letters <- letter }

//go:noinline
func deliver(m mailbox, letter int) { m.post(letter) }

type queue[T any] struct {
	filled *sync.Cond
	items  []T
}

func (q *queue[T]) take() {
	q.filled.L.Lock()
	for len(q.items) == 0 {
		q.filled.Wait()
	}
}

func resync() { wait.Until(func() {}, time.Hour, nil) }

func readPolled() {
	reader, writer, err := os.Pipe()
	check(err)
	_, _ = io.ReadAll(reader)
	runtime.KeepAlive(writer)
}

func readBlocking() {
	var ends [2]int
	check(syscall.Pipe2(ends[:], syscall.O_CLOEXEC))
	for {
		_, _ = syscall.Read(ends[0], make([]byte, 1))
	}
}

func descend(depth int) {
	if depth == 0 {
		select {}
	}
	descend(depth - 1)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	senders, err := strconv.Atoi(os.Args[1])
	check(err)
	box := mailbox{make(chan int)}
	for i := 0; i < senders; i++ {
		go deliver(box, i)
	}
	var group wait.Group
	jobs := &queue[string]{filled: sync.NewCond(new(sync.Mutex))}
	for i := 0; i < 7; i++ {
		group.Start(func() { jobs.take() })
	}
	for i := 0; i < 6; i++ {
		group.Start(resync)
	}
	for i := 0; i < 5; i++ {
		go readPolled()
	}
	for i := 0; i < 4; i++ {
		go readBlocking()
	}
	for i := 0; i < 3; i++ {
		go descend(1000)
	}
	for _, start := range extras {
		start()
	}
	staying := runtime.NumGoroutine()
	// These end, and leave dead entries in the runtime's list.
	for i := 0; i < 50; i++ {
		go time.Sleep(time.Millisecond)
	}
	if len(os.Args) > 2 {
		time.Sleep(5 * time.Millisecond)
		check(syscall.Exec(os.Args[0], os.Args, nil))
	}
	// The collector starts goroutines of the runtime's own.
	runtime.GC()
	time.Sleep(200 * time.Millisecond)
	for runtime.NumGoroutine() > staying {
		time.Sleep(time.Millisecond)
	}
	fmt.Println(runtime.NumGoroutine())
	_, _ = io.ReadAll(os.Stdin)
}
