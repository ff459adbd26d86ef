// Package gvisor finds runsc, which is gVisor's runtime, prepares its arguments, and explains its failures. Package
// native starts it.
//
// runsc is started inside a sandbox that is already built, and serves that sandbox's files and network to the task
// through a kernel of its own. So layers, hiding and the proxy work as they do without gVisor.
package gvisor

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
)

const howToGet = "install a release of 2024 or later from https://gvisor.dev, or Debian 13's runsc package"

// Find returns the real path of the first runsc in searched, which is a value of PATH. It skips relative directories.
func Find(searched string) (string, error) {
	for _, dir := range filepath.SplitList(searched) {
		info, err := os.Stat(dir + "/runsc")
		if filepath.IsAbs(dir) && err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return filepath.EvalSymlinks(dir + "/runsc")
		}
	}
	return "", fault.New(fault.Failed, "the gvisor runtime needs runsc, and there is none on PATH").Next(howToGet)
}

// IsStatic reports whether a program is statically linked, and so needs no other file to start.
func IsStatic(program string) bool {
	file, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer file.Close()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

// Container describes one call of runsc.
type Container struct {
	Bundle   string   // an empty directory for runsc's own files, out of the task's reach
	Root     string   // the directory that the task is to see as /
	Argv     []string // the command line of the first process
	Terminal bool     // runsc's standard streams are a terminal
	Passed   int      // how many descriptors, from 3 on, the first process is to get
	// Capabilities are those of the first process, which runs as root.
	Capabilities []string
}

// Prepare writes the container's configuration into Bundle, and returns runsc's command line.
func (c Container) Prepare() ([]string, error) {
	caps := c.Capabilities
	hostname, _ := os.Hostname() // the container can do without one
	config, err := json.Marshal(specs.Spec{
		Version:  "1.0.2",
		Root:     &specs.Root{Path: c.Root},
		Hostname: hostname,
		Process: &specs.Process{
			Terminal:        c.Terminal,
			Args:            c.Argv,
			Env:             []string{"GOMAXPROCS=1", "GOGC=400", "HOME=/"},
			Cwd:             "/",
			NoNewPrivileges: true,
			Capabilities:    &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps},
		},
		Mounts: []specs.Mount{
			// Unless it is named, runsc puts a /tmp in memory over one that is empty.
			{Destination: "/tmp", Type: "bind", Source: c.Root + "/tmp", Options: []string{"rbind"}},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"mode=1777"}},
		},
	})
	if err != nil {
		return nil, err
	}
	argv := []string{
		"runsc", "--root=" + c.Bundle, "--log=" + c.Log(), "--panic-log=" + c.Log(), "--ignore-cgroups",
		"--network=host",       // the sandbox's, which is where the proxy is
		"--overlay2=none",      // or writes would stay in gVisor's memory, and be lost
		"--file-access=shared", // ws writes to the view too
		"--dcache=0",           // an overlay never looks again for a file that is kept open
		"run", "--bundle=" + c.Bundle,
	}
	for fd := 3; fd < 3+c.Passed; fd++ {
		argv = append(argv, fmt.Sprintf("--pass-fd=%d:%[1]d", fd))
	}
	return append(argv, "ws"), os.WriteFile(c.Bundle+"/config.json", config, 0o600)
}

// Log returns the path of the file that gets all of runsc's messages.
func (c Container) Log() string { return c.Bundle + "/log" }

// Failure explains, from the log and runsc's exit status, why runsc ended before the task did.
func (c Container) Failure(status int) string {
	data, _ := os.ReadFile(c.Log()) // runsc may have written nothing
	log := strings.TrimSpace(string(data))
	const usageStatus = 2
	if strings.Contains(log, "flag provided but not defined") || log == "" && status == usageStatus {
		return "this runsc is too old; " + howToGet
	}
	lines := strings.Split(log, "\n")
	cause := lines[len(lines)-1]
	if at := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "panic: ") }); at >= 0 {
		cause = lines[at]
	}
	said := strings.TrimSuffix(fmt.Sprintf("runsc failed with status %d: %.400s", status, text.Line(cause)), ": ")
	return said + "; ws doctor tests it"
}
