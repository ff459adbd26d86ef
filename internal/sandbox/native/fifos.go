//go:build linux

package native

import (
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// A FIFO that a task makes under gVisor exists only in that kernel's memory, and no step can hold it. This file finds
// such FIFOs before the kernel ends, so that ws can name them.

// halt is killAll for a task that is still running. Under gVisor, it first has the keeper stop every process and name
// the FIFOs. Each wait for the keeper is at most a second, so a task can't escape the kill by stalling the keeper.
func (in *initProcess) halt(reason string) {
	in.halting.Lock()
	defer in.halting.Unlock()
	k := in.liveKernel()
	if k == nil {
		in.killAll(reason)
		return
	}
	patience := 250 * time.Millisecond
	if reason == sandbox.StopKilled {
		patience = time.Second // the task has broken no limit or rule
	}
	deadline := time.Now().Add(patience)
	in.blame(reason)
	k.isHalting.Store(true)
	if in.lockRunningBy(deadline) { // a paused keeper could not answer
		defer in.running.Unlock()
		if _, isStopped := k.ask(time.Until(deadline), func(n int) any { return haltRequest{n} }); isStopped {
			in.noteFIFOs()
		}
	}
	in.killAll(reason)
}

// lockRunningBy takes in.running, and reports whether it could before a deadline.
func (in *initProcess) lockRunningBy(deadline time.Time) bool {
	for !in.running.TryLock() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(time.Millisecond)
	}
	return true
}

// noteFIFOs adds the FIFOs that the task has made in the project to in.fifos. gVisor keeps the directory of each one
// open on the host, so only those directories are searched. The caller holds in.running.
func (in *initProcess) noteFIFOs() {
	k := in.liveKernel()
	if k == nil {
		return
	}
	dirs := in.heldByKernel(k, func(st unix.Stat_t) bool { return fsx.Mode(st.Mode).IsDir() })
	answer, isAnswered := k.ask(time.Second, func(number int) any { return fifosRequest{number, dirs} })
	k.isListed.Store(isAnswered)
	for _, named := range answer.FIFOs {
		if path := in.InProject(string(named)); fsx.Beneath(path, in.Project) && !fsx.Probe(path).Exists() {
			in.fifos = append(in.fifos, path)
		}
	}
}

// reportFIFOs puts what is known of the FIFOs into the result of the kernel's last command. The caller holds
// in.running.
func (in *initProcess) reportFIFOs(result *sandbox.Result) {
	in.noteFIFOs()
	slices.Sort(in.fifos)
	result.LostFIFOs = slices.Compact(in.fifos)
	result.MayHaveLostFIFOs = result.Stopped != "" && in.kernel != nil && !in.kernel.isListed.Load()
	in.fifos = nil
}

// fifosIn returns the FIFOs in some directories. The keeper calls it.
func fifosIn(dirs []string) (fifos []text.Raw) {
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir) // it may be no directory
		for _, entry := range entries {
			if entry.Type() == fs.ModeNamedPipe {
				fifos = append(fifos, text.Raw(dir+"/"+entry.Name()))
			}
		}
	}
	return fifos
}
