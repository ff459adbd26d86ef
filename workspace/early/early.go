package early

import "github.com/ws/ws/internal/sandbox/native/boot"

func init() {
	// Package os, and so os.Args, is not ready yet.
	if args := boot.Words("/proc/self/cmdline"); len(args) > 1 && args[1] == "try" {
		boot.Anticipate(namesGVisor(args))
	}
}

// namesGVisor guesses whether the run is under gVisor, for which init must be root. A wrong guess only costs time.
func namesGVisor(args []string) bool {
	for i, arg := range args {
		if arg == "--runtime=gvisor" || arg == "gvisor" && i > 0 && args[i-1] == "--runtime" {
			return true
		}
	}
	return false
}
