package main

// #include <unistd.h>
import "C"

func waitInC() {
	for {
		C.pause()
	}
}

func init() { extras = append(extras, func() { go waitInC() }) }
