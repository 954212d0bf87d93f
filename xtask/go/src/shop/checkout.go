package main

// The healthy callers. Since they call most, it is they who dial the replacement of a connection that has leaked.

import (
	"bufio"
	"io"
	"net"
	"os"
)

func checkOut(url string) {
	response, err := client.Get(url)
	check(err)
	defer response.Body.Close()
	must(io.Copy(io.Discard, response.Body))
}

func listOrders() {
	rows := must(database.Query(ordersSQL))
	defer rows.Close()
	for rows.Next() {
	}
	check(rows.Err())
}

func reserve() {
	connection := must(net.Dial("tcp", warehouseAddress))
	defer connection.Close()
	must(connection.Write(order))
	must(bufio.NewReader(connection).ReadString('\n'))
}

func readTerms() {
	check(must(os.Open(os.Args[0])).Close())
}

func followCart() {
	check(must(streamer.Get(watchURL)).Body.Close())
}
