//go:build unix

package cgroup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

const systemdPatience = 5 * time.Second

// askSystemd asks the user's systemd to move pid to a new scope. If the user has a systemd and gets no scope, it
// returns why. It runs busctl, because linking a D-Bus client would slow every start of ws.
func (c *Group) askSystemd(pid int, unit string, l sandbox.Limits) (problem string) {
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); runtime == "" || unix.Access(runtime+"/systemd", unix.F_OK) != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	defer cancel()
	said, err := exec.CommandContext(ctx, "busctl", scopeRequest(pid, unit, l)...).CombinedOutput()
	if err != nil && ctx.Err() == nil {
		return "systemd made no cgroup: " + cmp.Or(strings.TrimSpace(string(said)), err.Error())
	}
	for ctx.Err() == nil {
		if dir := memberships(pid)[""]; filepath.Base(dir) == unit {
			c.adoptScope(dir, l)
			return ""
		}
		time.Sleep(2 * time.Millisecond)
	}
	return fmt.Sprint("systemd made no cgroup within ", systemdPatience)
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
	limit("TasksMax", int64(l.Tasks), TaskSlack)
	limit("CPUQuotaPerSecUSec", int64(l.CPUs*1e6), 0)
	args := []string{
		"--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", strconv.Itoa(len(properties)),
	}
	args = append(args, slices.Concat(properties...)...)
	return append(args, "0") // no auxiliary units
}

// adoptScope notes the controllers that systemd has delegated to the scope in dir.
func (c *Group) adoptScope(dir string, l sandbox.Limits) {
	for controller, files := range settings(l, true) {
		if unix.Access(dir+"/"+files[0].file, unix.F_OK) == nil {
			c.dirs[controller] = dir
			c.Kind = "a systemd scope"
			writeControl(dir, files[len(files)-1])
		}
	}
}
