//go:build go1.25

package main

import (
	"sync"
	"time"
)

func nap() { time.Sleep(time.Hour) }

func init() { extras = append(extras, func() { new(sync.WaitGroup).Go(nap) }) }
