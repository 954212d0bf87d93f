// Tenants gains tenants one by one, each with a busy pool of its own.
package main

import (
	"flag"
	"fmt"

	"field/orders"
	"field/pace"
)

const (
	poolSize         = 4
	queriesPerWindow = 4
)

func main() {
	rate := flag.Float64("rate", 0, "new tenants a window")
	sharded := flag.Bool("sharded", false, "reach each tenant's database at an address of its own")
	flag.Parse()

	orders.Create()
	pace.Ready()
	pace.Repeat(0, *rate, func(tenant int) {
		host := "127.0.0.1"
		if *sharded {
			host = fmt.Sprintf("127.0.1.%d", 1+tenant)
		}
		orders.Work(orders.Open(host), poolSize, float64(tenant) / *rate, queriesPerWindow)
	})
}
