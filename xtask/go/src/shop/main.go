// Shop leaks a connection in one call of ten, beside a busier caller that leaks none.
//
//	shop serve               the peers of every other mode, and of the Python shop
//	shop send                makes requests on demand, for the benchmark
//	shop MODE PERIOD [COUNT] leaks once in each PERIOD, and ends after COUNT leaks
//
// With "served-" before the mode, both callers run in handlers of an HTTP server.
// A comment "site: NAME" marks a line that the tests expect kleak to name.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const healthyCallsPerLeak = 9

// callers are the two functions of a mode.
type callers struct{ healthy, leaking func() }

var modes = map[string]callers{
	"body":      {func() { checkOut(plainURL) }, func() { auditStock(plainURL) }},
	"tls-body":  {func() { checkOut(tlsURL) }, func() { auditStock(tlsURL) }},
	"transport": {func() { checkOut(plainURL) }, auditPrices},
	"rows":      {listOrders, auditOrders},
	"dial":      {reserve, auditWarehouse},
	"pinged":    {reserve, auditSessions},
	"file":      {readTerms, auditTerms},
	"watch":     {followCart, auditCarts},
}

// inHandlers serves both callers over HTTP, and gives callers that make a request for them.
func inHandlers(mode callers) callers {
	visitor := &http.Client{Transport: &http.Transport{}}
	serve := func(call func()) func() {
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { call() }))
		return func() { check(must(visitor.Get(server.URL)).Body.Close()) }
	}
	return callers{serve(mode.healthy), serve(mode.leaking)}
}

func main() {
	switch mode := os.Args[1]; mode {
	case "serve":
		serve()
	case "send":
		send()
		return
	default:
		chosen := modes[strings.TrimPrefix(mode, "served-")]
		if strings.HasPrefix(mode, "served-") {
			chosen = inHandlers(chosen)
		}
		go leak(chosen, must(time.ParseDuration(os.Args[2])), os.Args[3:])
	}
	fmt.Println("ready")
	// The end of the input ends the program. A line of input is a command to exec, with tabs between its words.
	if line, err := bufio.NewReader(os.Stdin).ReadString('\n'); err == nil {
		become(strings.Split(strings.TrimSpace(line), "\t"))
	}
}

func leak(mode callers, period time.Duration, count []string) {
	go func() {
		for range time.Tick(period / healthyCallsPerLeak) {
			mode.healthy()
		}
	}()
	// Between two healthy calls, the pool has an idle connection for the leak to take.
	time.Sleep(period / healthyCallsPerLeak / 2)
	leaks := 0
	for range time.Tick(period) {
		mode.leaking()
		if leaks++; len(count) > 0 && strconv.Itoa(leaks) == count[0] {
			os.Exit(0)
		}
	}
}

// become runs another program in this process, and hands it every socket, as a server does that upgrades itself.
func become(command []string) {
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		// One that has been closed meanwhile fails, and needs no handing on.
		syscall.Syscall(syscall.SYS_FCNTL, uintptr(must(strconv.Atoi(entry.Name()))), syscall.F_SETFD, 0)
	}
	check(syscall.Exec(command[0], command, os.Environ()))
}

// send answers each line "COUNT MICROSECONDS" by making that many requests, with that pause after each.
func send() {
	fmt.Println("ready")
	for {
		var count, pause int
		if _, err := fmt.Scanln(&count, &pause); err != nil {
			return
		}
		for ; count > 0; count-- {
			checkOut(plainURL)
			time.Sleep(time.Duration(pause) * time.Microsecond)
		}
		fmt.Println("done")
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
