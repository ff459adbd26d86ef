//go:build linux

package native

import (
	"os"
	"time"

	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// taskSlack leaves room for init's threads under a hard limit on tasks, and lets
// the watchdog see the stated limit passed, so that it can name the cause.
const taskSlack = 48

// meter measures what a run has written.
type meter struct {
	dirs  []int // opened before the view hides them
	start int64
	free  int64 // on their filesystem, at the last count
	count int64
	due   time.Time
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

// read counts again when the filesystem has lost enough space to put the run
// over its limit, and otherwise only as often as takes 2% of a core.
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
			m.count += writtenBeneath(dir, ".", m.start)
		}
		m.due = time.Now().Add(50 * time.Since(began))
	}
	return m.count
}

// measure returns what the sandbox is using now, and notes the peak.
func (in *initProcess) measure(exact bool) (now sandbox.Usage) {
	tree := descendants(os.Getpid())
	var files int64 // in the sandbox's own tmpfs mounts
	for _, path := range []string{"/dev", "/run"} {
		var fs unix.Statfs_t
		if in.namespaces && unix.Statfs(path, &fs) == nil {
			files += int64(fs.Blocks-fs.Bfree) * int64(fs.Bsize)
		}
	}
	now.Memory = files
	for _, p := range tree {
		now.Tasks += p.threads
		now.Memory += p.resident
		now.CPU += p.cpu
	}
	if limit := in.Limits.Memory; limit > 0 && now.Memory > limit {
		// Resident sizes are quick to read, but count shared pages many times.
		now.Memory = files
		for _, p := range tree {
			now.Memory += p.privateMemory()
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

// enforce ends the run when it passes a limit. It works with or without a cgroup.
func (in *initProcess) enforce() {
	pause := 20 * time.Millisecond
	for {
		time.Sleep(pause)
		began := time.Now()
		now := in.measure(false)
		limit := in.Limits
		switch {
		case limit.Memory > 0 && now.Memory > limit.Memory:
			in.killAll(sandbox.StopMemory)
		case limit.Tasks > 0 && now.Tasks > limit.Tasks:
			in.killAll(sandbox.StopTasks)
		case limit.Disk > 0 && now.Written > limit.Disk:
			in.killAll(sandbox.StopDisk)
		}
		pause = min(max(50*time.Since(began), 40*time.Millisecond), 500*time.Millisecond)
	}
}
