//go:build linux

package native

import (
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// meter measures how much a run has written, for the limit on disk space.
type meter struct {
	dirs  []int     // those of Spec.Meter, opened before the view hides them
	start int64     // when the run began, in nanoseconds
	free  int64     // the free bytes of their filesystem, at the last count
	count int64     // the bytes written, at the last count
	due   time.Time // when to count again
}

func newMeter(spec sandbox.Spec) meter {
	m := meter{start: time.Now().UnixNano()}
	for _, path := range spec.Meter {
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
			m.dirs = append(m.dirs, fd)
		}
	}
	return m
}

// read returns the bytes written. Counting is slow, so unless it is forced, read counts again only when the filesystem
// has lost enough space to put the run over its limit, or as often as takes 2% of a core.
func (m *meter) read(limit int64, force bool) int64 {
	var fs unix.Statfs_t
	if len(m.dirs) == 0 || unix.Fstatfs(m.dirs[0], &fs) != nil {
		return 0
	}
	free := int64(fs.Bfree) * int64(fs.Bsize)
	began := time.Now()
	mayBeOver := m.count+m.free-free > limit
	if force || (limit > 0 && (mayBeOver || began.After(m.due))) {
		m.count = 0
		m.free = free
		for _, dir := range m.dirs {
			m.count += written(dir, ".", m.start)
		}
		m.due = time.Now().Add(50 * time.Since(began))
	}
	return m.count
}

// written returns the space taken by the files beneath a directory that have changed since start.
func written(parent int, name string, start int64) (bytes int64) {
	dir, err := rawfd.OpenDir(parent, name)
	if err != nil {
		return 0
	}
	defer unix.Close(dir)
	names, _ := fsx.Names(dir)
	for _, name := range names {
		st, err := fsx.StatAt(dir, name)
		if err == nil && st.Ctime >= start {
			bytes += st.Used
		}
		if err == nil && st.IsDir() {
			bytes += written(dir, name, start)
		}
	}
	return bytes
}

// measure returns what the sandbox is using now, and notes the peak.
func (in *initProcess) measure() sandbox.Usage {
	return in.measureTree(proc.Descendants(os.Getpid()), true)
}

// measureTree is measure, given the sandbox's processes. Unless it is exact, it may use an earlier count of the disk.
func (in *initProcess) measureTree(tree []proc.Process, exact bool) (now sandbox.Usage) {
	var files int64 // in the sandbox's own tmpfs mounts
	for _, path := range []string{"/dev", "/run"} {
		var fs unix.Statfs_t
		if in.namespaces && unix.Statfs(path, &fs) == nil {
			files += int64(fs.Blocks-fs.Bfree) * int64(fs.Bsize)
		}
	}
	now.Memory = files
	for _, p := range tree {
		now.Tasks += p.Threads
		now.Memory += p.Resident
		now.CPU += p.CPU
	}
	if limit := in.Limits.Memory; limit > 0 && now.Memory > limit {
		// Resident sizes are quick to read, but count shared pages many times.
		now.Memory = files
		for _, p := range tree {
			now.Memory += p.PrivateMemory()
		}
	}
	in.metering.Lock()
	now.Written = in.meter.read(in.Limits.Disk, exact)
	in.metering.Unlock()
	in.Lock()
	defer in.Unlock()
	in.peak = sandbox.Usage{
		Memory:  max(in.peak.Memory, now.Memory),
		Written: max(in.peak.Written, now.Written),
		Tasks:   max(in.peak.Tasks, now.Tasks),
	}
	return now
}

// The watchdog's pauses between looks.
const (
	shortestPause = 40 * time.Millisecond
	idlePause     = 200 * time.Millisecond
	longestPause  = 500 * time.Millisecond
)

// enforce is the watchdog: it measures the sandbox again and again, and kills every process when a limit is passed. It
// works with or without a cgroup.
//
// A sandbox in which nothing has run can't have grown. So while an agent waits for its user, perhaps for days, the
// watchdog only reads the processes' clocks.
func (in *initProcess) enforce() {
	time.Sleep(shortestPause / 2)
	var tree []proc.Process
	for {
		began := time.Now()
		// The clocks are read before the processes are listed, so that any fork which the list lacks moves a clock.
		timed, before := tree, in.activityOf(tree)
		tree = proc.Descendants(os.Getpid())
		now := in.measureTree(tree, false)
		limit := in.Limits
		switch {
		case limit.Memory > 0 && now.Memory > limit.Memory:
			in.halt(sandbox.StopMemory)
		case limit.Tasks > 0 && now.Tasks > limit.Tasks:
			in.halt(sandbox.StopTasks)
		case limit.Disk > 0 && now.Written > limit.Disk:
			in.halt(sandbox.StopDisk)
		}
		time.Sleep(min(max(50*time.Since(began), shortestPause), longestPause))
		areAllTimed := slices.EqualFunc(timed, tree, func(a, b proc.Process) bool { return a.PID == b.PID })
		for areAllTimed && in.activityOf(tree) == before {
			time.Sleep(idlePause)
		}
	}
}

// activity changes whenever one of some processes runs or ends, or init starts a command.
type activity struct {
	commands, processes int
	onCPU               time.Duration
}

func (in *initProcess) activityOf(tree []proc.Process) (a activity) {
	in.Lock()
	a.commands = in.started
	in.Unlock()
	for _, p := range tree {
		if onCPU, isThere := proc.TimeOnCPU(p.PID); isThere {
			a.processes++
			a.onCPU += onCPU
		}
	}
	return a
}
