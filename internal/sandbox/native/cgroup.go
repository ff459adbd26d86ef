//go:build linux

package native

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// cgroup is where the kernel holds a sandbox to its limits. The watchdog covers
// whichever controllers it lacks. A nil cgroup has none.
type cgroup struct {
	dirs map[string]string // by controller
	own  []string          // the directories to remove afterwards
	kind string
}

// initMemory is allowed on top of a limit, for init itself.
const initMemory = 16 << 20

// cpuPeriod is the time, in microseconds, that a quota of CPU is counted over.
const cpuPeriod = 100_000

// control is a value for one of a cgroup's files.
type control struct{ file, value string }

// settings gives the files to write for each controller, in order.
func settings(l sandbox.Limits, v2 bool) map[string][]control {
	all := map[string][]control{}
	if l.Memory > 0 {
		memory := fmt.Sprint(l.Memory + initMemory)
		if v2 {
			all["memory"] = []control{{"memory.max", memory}, {"memory.swap.max", "0"}}
		} else {
			all["memory"] = []control{{"memory.limit_in_bytes", memory}, {"memory.memsw.limit_in_bytes", memory}}
		}
	}
	if l.Tasks > 0 {
		all["pids"] = []control{{"pids.max", strconv.Itoa(l.Tasks + taskSlack)}}
	}
	if l.CPUs > 0 {
		quota := strconv.Itoa(int(l.CPUs * cpuPeriod))
		if v2 {
			all["cpu"] = []control{{"cpu.max", quota + " " + strconv.Itoa(cpuPeriod)}}
		} else {
			all["cpu"] = []control{{"cpu.cfs_quota_us", quota}}
		}
	}
	return all
}

// serves reports whether a mount holds a v1 controller, or for "" the v2 hierarchy.
func serves(m *mountinfo.Info, controller string) bool {
	if m.FSType == "cgroup2" && controller == "" {
		return true
	}
	return slices.Contains(strings.Split(m.VFSOptions, ","), controller)
}

// memberships maps each v1 controller, and "" for v2, to a process's directory there.
func memberships(pid int) map[string]string {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	dirs := map[string]string{}
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		for controller := range strings.SplitSeq(fields[1], ",") {
			for _, m := range mounts {
				rel, inside := strings.CutPrefix(fields[2], m.Root)
				if inside && serves(m, controller) {
					dirs[controller] = filepath.Join(m.Mountpoint, rel)
				}
			}
		}
	}
	return dirs
}

// newCgroup puts pid in a new cgroup beneath its present one, or failing that
// asks the user's systemd for a scope.
func newCgroup(pid int, limits sandbox.Limits) *cgroup {
	wanted := settings(limits, false)
	if len(wanted) == 0 {
		return nil
	}
	c := &cgroup{dirs: map[string]string{}}
	parents := memberships(pid)
	name := "ws-" + rand.Text()[:10]
	for controller := range wanted {
		parent, v1 := parents[controller]
		if !v1 {
			parent = parents[""]
			enabled, _ := os.ReadFile(parent + "/cgroup.subtree_control")
			if !slices.Contains(strings.Fields(string(enabled)), controller) {
				continue
			}
		}
		dir := parent + "/" + name
		if err := unix.Mkdir(dir, 0o755); err == nil {
			c.own = append(c.own, dir)
			sweep(parent)
		}
		files := settings(limits, !v1)[controller]
		if !writeControl(dir, files[0]) {
			continue
		}
		if !writeControl(dir, control{"cgroup.procs", strconv.Itoa(pid)}) {
			continue
		}
		c.dirs[controller] = dir
		c.kind = "cgroup v2"
		if v1 {
			c.kind = "cgroup v1"
		}
		writeControl(dir, files[len(files)-1]) // swap may not be accounted
	}
	if len(c.dirs) == 0 {
		c.askSystemd(pid, name+".scope", limits)
	}
	return c
}

func writeControl(dir string, setting control) bool {
	fd, err := unix.Open(dir+"/"+setting.file, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(setting.value))
		unix.Close(fd)
	}
	return err == nil
}

// sweep removes the cgroups of runs whose ws was killed. The kernel refuses for any in use.
func sweep(parent string) {
	old, _ := filepath.Glob(parent + "/ws-??????????")
	for _, dir := range old {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = unix.Rmdir(dir)
		}
	}
}

// askSystemd goes through busctl: a D-Bus client of our own would slow every start.
func (c *cgroup) askSystemd(pid int, unit string, l sandbox.Limits) {
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); runtime == "" || unix.Access(runtime+"/systemd", unix.F_OK) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if err := exec.CommandContext(ctx, "busctl", scopeRequest(pid, unit, l)...).Run(); err != nil {
		return
	}
	for ctx.Err() == nil {
		if dir := memberships(pid)[""]; filepath.Base(dir) == unit {
			c.adoptScope(dir, l)
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// scopeRequest returns the arguments with which busctl moves pid to a new scope.
func scopeRequest(pid int, unit string, l sandbox.Limits) []string {
	properties := [][]string{{"PIDs", "au", "1", strconv.Itoa(pid)}, {"CollectMode", "s", "inactive-or-failed"}}
	limit := func(name string, value, slack int64) {
		if value > 0 {
			properties = append(properties, []string{name, "t", fmt.Sprint(value + slack)})
		}
	}
	limit("MemoryMax", l.Memory, initMemory)
	limit("TasksMax", int64(l.Tasks), taskSlack)
	limit("CPUQuotaPerSecUSec", int64(l.CPUs*1e6), 0)
	args := []string{
		"--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", strconv.Itoa(len(properties)),
	}
	args = append(args, slices.Concat(properties...)...)
	return append(args, "0") // no auxiliary units
}

// adoptScope notes the controllers that systemd has delegated to the scope in dir.
func (c *cgroup) adoptScope(dir string, l sandbox.Limits) {
	for controller, files := range settings(l, true) {
		if unix.Access(dir+"/"+files[0].file, unix.F_OK) == nil {
			c.dirs[controller] = dir
			c.kind = "a systemd scope"
			writeControl(dir, files[len(files)-1])
		}
	}
}

func (c *cgroup) has(controller string) bool { return c != nil && c.dirs[controller] != "" }

// exceeded names the limit that the kernel enforced, if it did.
func (c *cgroup) exceeded() string {
	count := func(controller, file, key string) int64 {
		if !c.has(controller) {
			return 0
		}
		data, _ := os.ReadFile(c.dirs[controller] + "/" + file)
		return valueAfter(string(data), key)
	}
	switch {
	case count("memory", "memory.events", "oom_kill ")+count("memory", "memory.oom_control", "oom_kill ") > 0:
		return sandbox.StopMemory
	case count("pids", "pids.events", "max ") > 0:
		return sandbox.StopTasks
	}
	return ""
}

func (c *cgroup) remove() {
	if c != nil {
		for _, dir := range c.own {
			_ = unix.Rmdir(dir) // sweep gets what is left
		}
	}
}

// Enforcer says what holds this sandbox to its limits on memory and tasks.
func (s *client) Enforcer() string {
	if s.cgroup.has("memory") || s.cgroup.has("pids") {
		return s.cgroup.kind + " and a watchdog"
	}
	return "rlimits and a watchdog"
}
