// Rows has two pools to one PostgreSQL. One is busy, and retires its connections after three windows. The other
// serves look-ups that want only the first row.
package main

import (
	"flag"
	"log"

	"field/orders"
	"field/pace"
)

func main() {
	rate := flag.Float64("rate", 0, "look-ups a window")
	forget := flag.Bool("forget", false, "leave the rows of a look-up open")
	flag.Parse()

	orders.Create()
	busy, lookUps := orders.Open("127.0.0.1"), orders.Open("127.0.0.1")
	busy.SetConnMaxLifetime(pace.Windows(3))
	pace.Ready()
	orders.Work(busy, 40, 0, 8)
	pace.Repeat(0, *rate, func(int) {
		rows := orders.Latest(lookUps)
		if !rows.Next() {
			log.Fatal("no first row: ", rows.Err())
		}
		if !*forget {
			pace.Check(rows.Close())
		}
	})
}
