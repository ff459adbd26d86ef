//go:build !linux

package main

import (
	"fmt"
	"os"
	"runtime"
)

func main() {
	fmt.Fprintf(os.Stderr, "ws: ws needs Linux, for overlayfs and namespaces, and this is %s\n"+
		"ws: next: run it in a Linux virtual machine, or WSL 2\n", runtime.GOOS)
	os.Exit(1)
}
