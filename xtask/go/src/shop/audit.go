package main

// The callers that leak.

import (
	"bufio"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

// The collector would close a connection or a file that nothing refers to.
var kept []io.Closer

// auditStock wants only the status, and leaves the body open.
func auditStock(url string) {
	response := must(client.Get(url)) // site: body
	if response.StatusCode != http.StatusOK {
		log.Fatal(response.Status)
	}
}

// auditPrices gives its connection back, to a pool that is never used again.
func auditPrices() {
	own := http.Client{Transport: &http.Transport{}}
	response, err := own.Get(plainURL) // site: transport
	check(err)
	defer response.Body.Close()
	must(io.Copy(io.Discard, response.Body))
}

// auditOrders wants only the first row, and leaves the rows open.
func auditOrders() {
	rows := must(database.Query(ordersSQL)) // site: rows
	if !rows.Next() {
		log.Fatal("no first row: ", rows.Err())
	}
}

// auditWarehouse only sees whether it can connect.
func auditWarehouse() {
	connection := must(net.Dial("tcp", warehouseAddress)) // site: dial
	kept = append(kept, connection)
}

// auditSessions forgets a session, whose keepalive goes on.
func auditSessions() {
	connection := must(net.Dial("tcp", warehouseAddress)) // site: pinged
	answers := bufio.NewReader(connection)
	must(connection.Write(order))
	must(answers.ReadString('\n'))
	go keepAlive(connection, answers)
}

func keepAlive(connection net.Conn, answers *bufio.Reader) {
	for range time.Tick(time.Second) {
		must(io.WriteString(connection, "PING\n"))
		must(answers.ReadString('\n'))
	}
}

// auditTerms only sees whether a file can be read.
func auditTerms() {
	kept = append(kept, must(os.Open(os.Args[0]))) // site: file
}

// auditCarts begins a watch, and never ends it.
func auditCarts() {
	must(streamer.Get(watchURL)) // site: watch
}
