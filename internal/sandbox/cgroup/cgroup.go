//go:build linux

// Package cgroup has the kernel hold a sandbox to its limits on memory, tasks and CPU, where the machine allows that.
//
// A controller is the part of the kernel that enforces one kind of limit: "memory", "pids" or "cpu". With cgroup v1
// each controller has a tree of its own, and with v2 they share one tree. A scope is a cgroup that the user's systemd
// makes on request. A task, here, is a process or a thread. Init is the sandbox's first process, and the client is the
// ws that started it.
//
// # Invariants
//
//   - Having no cgroup is never an error. Init's watchdog, in package native, enforces the same limits less promptly.
//   - Init joins the cgroup before any command starts, so every process of the sandbox is born in it.
//   - The kernel's limits on memory and tasks are a little higher than the user's, to leave room for init itself.
//
// # Example
//
// For "ws try --memory 1G make" on a desktop, New first tries to make the cgroup ws-XXXXXXXXXX beneath the one that
// init is in. The shell is in that cgroup too, so the kernel allows no controllers beneath it, and New asks systemd for
// a scope. The client sends the files from Counters to init. When the kernel kills a compiler, the count of kills
// rises, and Counts.Since tells init that the command failed because of the limit on memory.
package cgroup

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"golang.org/x/sys/unix"
)

// Group is the set of cgroups that hold one sandbox. The methods accept a nil Group, which has no controllers.
type Group struct {
	Kind    string // for the user: "cgroup v1", "cgroup v2" or "a systemd scope"
	Problem string // why there is no cgroup, on a machine whose systemd should have made one

	dirs map[string]string // by controller
	own  []string          // the directories to remove afterwards
}

// TaskSlack is added to a limit on tasks wherever the kernel enforces it. It leaves room for init's threads, and lets
// the watchdog see the user's limit passed first, so that the watchdog can name the cause.
const TaskSlack = 48

// initMemory is added to a limit on memory, for init itself.
const initMemory = 16 << 20

// cpuPeriod is the time, in microseconds, that a quota of CPU is counted over.
const cpuPeriod = 100_000

// control is a value for one of a cgroup's files.
type control struct{ file, value string }

// settings returns the files to write for each controller. The first file is the limit. A second file limits swap.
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
		all["pids"] = []control{{"pids.max", strconv.Itoa(l.Tasks + TaskSlack)}}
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
	return m.FSType == "cgroup2" && controller == "" || slices.Contains(strings.Split(m.VFSOptions, ","), controller)
}

// memberships returns the directory of a process's cgroup for each v1 controller, and under "" for v2.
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

// New puts the process pid in a new cgroup beneath its present one, or failing that asks the user's systemd for a
// scope. It returns nil if limits has nothing that a cgroup could enforce.
func New(pid int, limits sandbox.Limits) *Group {
	wanted := settings(limits, false)
	if len(wanted) == 0 {
		return nil
	}
	c := &Group{dirs: map[string]string{}}
	parents := memberships(pid)
	name := "ws-" + rand.Text()[:10]
	var unified []string
	for controller := range wanted {
		if parent, v1 := parents[controller]; v1 {
			c.enter(parent+"/"+name, pid, controller, wanted[controller], "cgroup v1")
		} else {
			unified = append(unified, controller)
		}
	}
	if len(unified) > 0 && parents[""] != "" {
		parent := delegated(parents[""], unified)
		for _, controller := range unified {
			if slices.Contains(readWords(parent+"/cgroup.subtree_control"), controller) {
				c.enter(parent+"/"+name, pid, controller, settings(limits, true)[controller], "cgroup v2")
			}
		}
	}
	if len(c.dirs) == 0 {
		c.Problem = c.askSystemd(pid, name+".scope", limits)
	}
	return c
}

// enter makes the cgroup dir, sets one controller's limits, and moves a process there. If the kernel refuses, the Group
// goes without that controller.
func (c *Group) enter(dir string, pid int, controller string, files []control, kind string) {
	if err := unix.Mkdir(dir, 0o755); err == nil {
		c.own = append(c.own, dir)
		sweep(filepath.Dir(dir))
	}
	if !writeControl(dir, files[0]) || !writeControl(dir, control{"cgroup.procs", strconv.Itoa(pid)}) {
		return
	}
	c.dirs[controller] = dir
	c.Kind = kind
	writeControl(dir, files[len(files)-1]) // swap may not be accounted
}

// ownLeaf is the cgroup to which ws moves itself.
const ownLeaf = "ws.itself"

// delegated returns the v2 cgroup beneath which to make a new one, and tries to turn on the given controllers there.
// The kernel allows that only for a cgroup with no process of its own. So if the cgroup holds only ws and its
// descendants, they are first moved down into ownLeaf.
func delegated(own string, controllers []string) string {
	if filepath.Base(own) == ownLeaf {
		own = filepath.Dir(own)
	}
	members := readWords(own + "/cgroup.procs")
	isOthers := func(member string) bool {
		pid, _ := strconv.Atoi(member)
		return pid != os.Getpid() && !proc.IsDescendant(pid)
	}
	if slices.ContainsFunc(members, isOthers) || unix.Access(own+"/cgroup.subtree_control", unix.W_OK) != nil {
		return own
	}
	offered := readWords(own + "/cgroup.controllers")
	controllers = slices.DeleteFunc(slices.Clone(controllers), func(name string) bool {
		return !slices.Contains(offered, name)
	})
	if len(controllers) == 0 {
		return own
	}
	_ = unix.Mkdir(own+"/"+ownLeaf, 0o755) // if it is not there, nothing moves
	for _, member := range members {
		writeControl(own+"/"+ownLeaf, control{"cgroup.procs", member})
	}
	if len(readWords(own+"/cgroup.procs")) == 0 {
		writeControl(own, control{"cgroup.subtree_control", "+" + strings.Join(controllers, " +")})
	}
	return own
}

func readWords(path string) []string {
	data, _ := os.ReadFile(path) // a missing file has no words
	return strings.Fields(string(data))
}

func writeControl(dir string, setting control) bool {
	fd, err := unix.Open(dir+"/"+setting.file, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(setting.value))
		unix.Close(fd)
	}
	return err == nil
}

// sweep removes the cgroups of runs whose ws was killed. The kernel refuses to remove a cgroup that is in use.
func sweep(parent string) {
	old, _ := filepath.Glob(parent + "/ws-??????????")
	for _, dir := range old {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = unix.Rmdir(dir)
		}
	}
}

// Has reports whether a controller, such as "cpu", is enforcing its limit.
func (c *Group) Has(controller string) bool { return c != nil && c.dirs[controller] != "" }

// Counters opens the files in which the kernel counts how often it has enforced a limit. They are for init to read when
// a command ends, since a scope may be gone before the client could read them. The caller closes them.
func (c *Group) Counters() (fds []int) {
	files := map[string][]string{"memory": {"memory.events", "memory.oom_control"}, "pids": {"pids.events"}}
	for controller, names := range files {
		for i := 0; i < len(names) && c.Has(controller); i++ {
			if fd, err := unix.Open(c.dirs[controller]+"/"+names[i], unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
				fds = append(fds, fd)
			}
		}
	}
	return fds
}

// Counts says how often the kernel has killed a process for lack of memory, and refused to start a task.
type Counts struct{ kills, refusals int64 }

// ReadCounters reads the files that Group.Counters has opened.
func ReadCounters(fds []int) (count Counts) {
	for _, fd := range fds {
		buffer := make([]byte, 512)
		n, _ := unix.Pread(fd, buffer, 0)
		if text := string(buffer[:max(n, 0)]); strings.Contains(text, "oom") {
			count.kills += proc.ValueAfter(text, "oom_kill ")
		} else {
			count.refusals += proc.ValueAfter(text, "max ")
		}
	}
	return count
}

// Since returns sandbox.StopMemory or sandbox.StopTasks if the kernel has enforced that limit after the earlier counts
// were read, and otherwise "".
func (now Counts) Since(earlier Counts) string {
	switch {
	case now.kills > earlier.kills:
		return sandbox.StopMemory
	case now.refusals > earlier.refusals:
		return sandbox.StopTasks
	}
	return ""
}

// Exceeded is like Counts.Since, for the whole life of the Group.
func (c *Group) Exceeded() string {
	fds := c.Counters()
	defer rawfd.Close(fds...)
	return ReadCounters(fds).Since(Counts{})
}

// Remove deletes the cgroups that New made. It is called once init has exited.
func (c *Group) Remove() {
	if c != nil {
		for _, dir := range c.own {
			_ = unix.Rmdir(dir) // sweep gets what is left
		}
	}
}
