//go:build !linux

package main

import "log"

func main() { log.Fatal("ws needs Linux") }
