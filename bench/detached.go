//go:build linux

package main

import (
	"fmt"
	"os"
	"time"

	"github.com/ws/ws/internal/base/proc"
)

// idleAgent measures what ws itself costs while a detached agent waits: the holder of the terminal, and init.
func idleAgent(w *fixture) {
	const settling, window = 3 * time.Second, 10 * time.Second
	w.populate()
	w.sh(`git init -q; git config gc.auto 0; git add -A; git commit -qm first
		mkdir ../bin; printf '#!/bin/sh\nread line\n' > ../bin/claude; chmod +x ../bin/claude
		PATH=$HOME/bin:$PATH ws agent --detach claude`)
	if w.err != nil {
		return
	}
	defer w.sh("ws kill")
	time.Sleep(settling)
	processes := w.ownProcesses()
	if len(processes) == 0 {
		w.err = fmt.Errorf("the detached agent is not running")
		return
	}
	before := timeOnCPU(processes)
	time.Sleep(window)
	share := 100 * float64(timeOnCPU(processes)-before) / float64(window)
	var memory int64
	for _, pid := range processes {
		usage, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		memory += proc.ValueAfter(string(usage), "Pss:") << 10 // a page that the two share counts once
	}
	fmt.Printf("| An idle detached agent, %d files | %.2f%% of a core | %d MB | the target | 0.5%%, 30 MB | |\n",
		*files, share, memory/1e6)
}

// ownProcesses returns the processes that run the fixture's build of ws.
func (w *fixture) ownProcesses() (pids []int) {
	program, _ := os.Stat(w.bin + "/ws")
	for _, pid := range proc.Numbered("/proc") {
		if running, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid)); err == nil && os.SameFile(running, program) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// timeOnCPU returns how long some processes have run in all.
func timeOnCPU(pids []int) (total time.Duration) {
	for _, pid := range pids {
		ran, _ := proc.TimeOnCPU(pid)
		total += ran
	}
	return total
}
