package early

import "github.com/ws/ws/internal/sandbox/native/boot"

func init() {
	// Package os, and so os.Args, is not ready yet.
	if args := boot.Words("/proc/self/cmdline"); len(args) > 1 && args[1] == "try" {
		boot.Anticipate()
	}
}
