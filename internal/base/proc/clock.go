//go:build linux

package proc

import (
	"time"

	"golang.org/x/sys/unix"
)

// TimeOnCPU returns how long the threads of a process have run. It is finer than Process.CPU, and much quicker to read.
// It returns false if the process is gone.
func TimeOnCPU(pid int) (time.Duration, bool) {
	const schedulersClock = 2
	clock := int32(^pid<<3 | schedulersClock) // as clock_getcpuclockid(3) makes it
	var ran unix.Timespec
	err := unix.ClockGettime(clock, &ran)
	return time.Duration(ran.Nano()), err == nil
}
