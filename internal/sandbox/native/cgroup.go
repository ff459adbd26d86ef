//go:build linux

package native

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
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// cgroup is where the kernel holds a sandbox to its limits. The watchdog covers
// whichever controllers it lacks. A nil cgroup has none.
type cgroup struct {
	dirs    map[string]string // by controller
	own     []string          // the directories to remove afterwards
	kind    string
	problem string // why there is none, if there should have been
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
		c.problem = c.askSystemd(pid, name+".scope", limits)
	}
	return c
}

// enter has one controller hold a process, if it can.
func (c *cgroup) enter(dir string, pid int, controller string, files []control, kind string) {
	if err := unix.Mkdir(dir, 0o755); err == nil {
		c.own = append(c.own, dir)
		sweep(filepath.Dir(dir))
	}
	if !writeControl(dir, files[0]) || !writeControl(dir, control{"cgroup.procs", strconv.Itoa(pid)}) {
		return
	}
	c.dirs[controller] = dir
	c.kind = kind
	writeControl(dir, files[len(files)-1]) // swap may not be accounted
}

// ownLeaf is the cgroup to which ws moves itself.
const ownLeaf = "ws.itself"

// delegated returns the v2 cgroup beneath which to make one, with some controllers turned on if they can be.
// That takes a cgroup with no process of its own. So if it holds only ws and its children, they first move down.
func delegated(own string, controllers []string) string {
	if filepath.Base(own) == ownLeaf {
		own = filepath.Dir(own)
	}
	members := readWords(own + "/cgroup.procs")
	isOthers := func(member string) bool {
		pid, _ := strconv.Atoi(member)
		return pid != os.Getpid() && !isDescendant(pid)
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
	data, _ := os.ReadFile(path) // then it has none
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

// sweep removes the cgroups of runs whose ws was killed. The kernel refuses for any in use.
func sweep(parent string) {
	old, _ := filepath.Glob(parent + "/ws-??????????")
	for _, dir := range old {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = unix.Rmdir(dir)
		}
	}
}

func (c *cgroup) has(controller string) bool { return c != nil && c.dirs[controller] != "" }

// counters opens the files in which the kernel counts what it has enforced, for init to read. It
// is there when any command ends, and a scope may be gone before its client gets to look.
func (c *cgroup) counters() (fds []int) {
	files := map[string][]string{"memory": {"memory.events", "memory.oom_control"}, "pids": {"pids.events"}}
	for controller, names := range files {
		for i := 0; i < len(names) && c.has(controller); i++ {
			if fd, err := unix.Open(c.dirs[controller]+"/"+names[i], unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
				fds = append(fds, fd)
			}
		}
	}
	return fds
}

// enforced is how often the kernel has stepped in.
type enforced struct{ kills, refusals int64 }

func readCounters(fds []int) (count enforced) {
	for _, fd := range fds {
		buffer := make([]byte, 512)
		n, _ := unix.Pread(fd, buffer, 0)
		if text := string(buffer[:max(n, 0)]); strings.Contains(text, "oom") {
			count.kills += valueAfter(text, "oom_kill ")
		} else {
			count.refusals += valueAfter(text, "max ")
		}
	}
	return count
}

// since names the limit that the kernel has enforced after an earlier count, if it has.
func (now enforced) since(earlier enforced) string {
	switch {
	case now.kills > earlier.kills:
		return sandbox.StopMemory
	case now.refusals > earlier.refusals:
		return sandbox.StopTasks
	}
	return ""
}

// exceeded names the limit that the kernel enforced, if it did.
func (c *cgroup) exceeded() string {
	fds := c.counters()
	defer closeAll(fds)
	return readCounters(fds).since(enforced{})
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
