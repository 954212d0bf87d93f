// Package pace is the clock of the Go drivers. Times are in windows since the harness released the driver.
package pace

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"time"
)

var (
	window   = Must(time.ParseDuration(os.Getenv("FIELD_WINDOW") + "s"))
	released time.Time
)

// Check ends the driver on an error, which spoils the run.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must is Check for a call that also gives a value.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Windows converts a number of windows to a duration.
func Windows(count float64) time.Duration {
	return time.Duration(count * float64(window))
}

// Ready says that the driver is ready, and waits for the line that releases it.
func Ready() {
	fmt.Println("ready")
	Must(bufio.NewReader(os.Stdin).ReadString('\n'))
	released = time.Now()
}

// Until waits until then. A driver that is over an eighth of a window late no longer plays its scene, so it fails.
func Until(then float64) {
	due := released.Add(Windows(then))
	time.Sleep(time.Until(due))
	if late := time.Since(due); late > window/8 {
		log.Fatalf("%v behind its schedule", late)
	}
}

// Repeat calls work rate times a window, from start on and for ever.
func Repeat(start, rate float64, work func(count int)) {
	for count := 0; ; count++ {
		Until(start + float64(count)/rate)
		work(count)
	}
}
