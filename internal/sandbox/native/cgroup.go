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

// settings gives the files to write for each controller, in order.
func settings(l sandbox.Limits, v2 bool) map[string][][2]string {
	all := map[string][][2]string{}
	if memory := fmt.Sprint(l.Memory + initMemory); l.Memory > 0 && v2 {
		all["memory"] = [][2]string{{"memory.max", memory}, {"memory.swap.max", "0"}}
	} else if l.Memory > 0 {
		all["memory"] = [][2]string{{"memory.limit_in_bytes", memory}, {"memory.memsw.limit_in_bytes", memory}}
	}
	if l.Tasks > 0 {
		all["pids"] = [][2]string{{"pids.max", strconv.Itoa(l.Tasks + taskSlack)}}
	}
	if quota := strconv.Itoa(int(l.CPUs * 100_000)); l.CPUs > 0 && v2 {
		all["cpu"] = [][2]string{{"cpu.max", quota + " 100000"}}
	} else if l.CPUs > 0 {
		all["cpu"] = [][2]string{{"cpu.cfs_quota_us", quota}}
	}
	return all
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
				serves := m.FSType == "cgroup2" && controller == "" || slices.Contains(strings.Split(m.VFSOptions, ","), controller)
				if rel, inside := strings.CutPrefix(fields[2], m.Root); serves && inside {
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
	c, parents, name := &cgroup{dirs: map[string]string{}}, memberships(pid), "ws-"+rand.Text()[:10]
	for controller := range wanted {
		parent, v1 := parents[controller]
		if !v1 {
			parent = parents[""]
			if enabled, _ := os.ReadFile(parent + "/cgroup.subtree_control"); !slices.Contains(strings.Fields(string(enabled)), controller) {
				continue
			}
		}
		dir := parent + "/" + name
		if unix.Mkdir(dir, 0o755) == nil {
			c.own = append(c.own, dir)
			sweep(parent)
		}
		files := settings(limits, !v1)[controller]
		if writeControl(dir, files[0]) && writeControl(dir, [2]string{"cgroup.procs", strconv.Itoa(pid)}) {
			c.dirs[controller], c.kind = dir, map[bool]string{true: "cgroup v1", false: "cgroup v2"}[v1]
			writeControl(dir, files[len(files)-1]) // swap may not be accounted
		}
	}
	if len(c.dirs) == 0 {
		c.askSystemd(pid, name+".scope", limits)
	}
	return c
}

func writeControl(dir string, setting [2]string) bool {
	fd, err := unix.Open(dir+"/"+setting[0], unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(setting[1]))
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
	properties := [][]string{{"PIDs", "au", "1", strconv.Itoa(pid)}, {"CollectMode", "s", "inactive-or-failed"}}
	for name, value := range map[string]int64{"MemoryMax": l.Memory, "TasksMax": int64(l.Tasks), "CPUQuotaPerSecUSec": int64(l.CPUs * 1e6)} {
		if slack := map[string]int64{"MemoryMax": initMemory, "TasksMax": taskSlack}[name]; value > 0 {
			properties = append(properties, []string{name, "t", fmt.Sprint(value + slack)})
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	args := slices.Concat([]string{"--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", strconv.Itoa(len(properties))}, slices.Concat(properties...), []string{"0"})
	if exec.CommandContext(ctx, "busctl", args...).Run() != nil {
		return
	}
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if dir := memberships(pid)[""]; filepath.Base(dir) == unit {
			for controller, files := range settings(l, true) {
				if unix.Access(dir+"/"+files[0][0], unix.F_OK) == nil { // the controller is delegated
					c.dirs[controller], c.kind = dir, "a systemd scope"
					writeControl(dir, files[len(files)-1])
				}
			}
			return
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
