// Package gvisor finds runsc, which is gVisor's runtime, prepares its arguments, and explains its failures. Package
// native starts it.
//
// runsc is started inside a sandbox that is already built, and serves that sandbox's files and network to the task
// through a kernel of its own. So layers, hiding and the proxy work as they do without gVisor.
package gvisor

import (
	"cmp"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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

// Container is one instance of gVisor's kernel.
type Container struct {
	Bundle string // an empty directory for runsc's own files, out of the task's reach
	Root   string // the directory that the task is to see as /
}

// Process describes a process that runsc starts in a Container. The process runs as root.
type Process struct {
	Argv         []string
	Terminal     bool // runsc's standard streams are a terminal
	Passed       int  // how many of runsc's descriptors, from 3 on, the process is to get
	Capabilities []string
}

const containerName = "ws"

// Boot writes the container's configuration into Bundle, and returns the command line that starts the container with
// its first process. That runsc exits once the process runs, and so keeps none of the process's streams open. The
// container lasts as long as its first process.
func (c Container) Boot(first Process) ([]string, error) {
	hostname, _ := os.Hostname() // the container can do without one
	err := writeJSON(c.Bundle+"/config.json", specs.Spec{
		Version:  "1.0.2",
		Root:     &specs.Root{Path: c.Root},
		Hostname: hostname,
		Process:  first.spec(),
		Mounts: []specs.Mount{
			// Unless it is named, runsc puts a /tmp in memory over one that is empty.
			{Destination: "/tmp", Type: "bind", Source: c.Root + "/tmp", Options: []string{"rbind"}},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"mode=1777"}},
		},
	})
	return c.commandLine(first, "run", "--detach", "--bundle="+c.Bundle, "--pid-file="+c.pidFile()), err
}

// Exec returns the command line that starts one more process in a container that has booted. That runsc exits when the
// process does.
func (c Container) Exec(p Process) ([]string, error) {
	dir, err := os.MkdirTemp(c.Bundle, "process")
	if err != nil {
		return nil, err
	}
	path := dir + "/process.json"
	return c.commandLine(p, "exec", "--process="+path), writeJSON(path, p.spec())
}

func (p Process) spec() *specs.Process {
	caps := p.Capabilities
	// Threads and signals are slow under gVisor, and Go would use both while the process starts. It would also read its
	// cgroup's limit on CPUs.
	env := []string{"GOMAXPROCS=1", "GOGC=400", "GODEBUG=asyncpreemptoff=1,containermaxprocs=0", "HOME=/"}
	return &specs.Process{
		Terminal:        p.Terminal,
		Args:            p.Argv,
		Env:             env,
		Cwd:             "/",
		NoNewPrivileges: true,
		Capabilities:    &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps},
	}
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func (c Container) commandLine(p Process, command ...string) []string {
	argv := []string{
		"runsc", "--root=" + c.Bundle, "--log=" + c.Log(), "--panic-log=" + c.Log(), "--ignore-cgroups",
		"--network=host",       // the sandbox's, which is where the proxy is
		"--overlay2=none",      // or writes would stay in gVisor's memory, and be lost
		"--file-access=shared", // ws writes to the view too
		"--dcache=0",           // an overlay never looks again for a file that is kept open
	}
	argv = append(argv, command...)
	for fd := 3; fd < 3+p.Passed; fd++ {
		argv = append(argv, fmt.Sprintf("--pass-fd=%d:%[1]d", fd))
	}
	return append(argv, containerName)
}

func (c Container) pidFile() string { return c.Bundle + "/pid" }

// Pid returns the id of the host's process that is gVisor's kernel, or 0 if the container has not got that far.
func (c Container) Pid() int {
	data, _ := os.ReadFile(c.pidFile())
	pid, _ := strconv.Atoi(string(data))
	return pid
}

// Log returns the path of the file that gets all of runsc's messages.
func (c Container) Log() string { return c.Bundle + "/log" }

// Failure explains, from the log and runsc's exit status, why a process did not get as far as starting its command.
func (c Container) Failure(status int) string {
	data, _ := os.ReadFile(c.Log()) // runsc may have written nothing
	log := strings.TrimSpace(string(data))
	const usageStatus = 2
	if strings.Contains(log, "flag provided but not defined") || log == "" && status == usageStatus {
		return "this runsc is too old; " + howToGet
	}
	cause := cmp.Or(c.Panic(), text.Line(log[strings.LastIndexByte(log, '\n')+1:]))
	said := strings.TrimSuffix(fmt.Sprintf("runsc failed with status %d: %.400s", status, cause), ": ")
	return said + "; ws doctor tests it"
}

// Panic returns the line with which gVisor's kernel has crashed, or "" if it has not.
func (c Container) Panic() string {
	data, _ := os.ReadFile(c.Log()) // runsc may have written nothing
	for line := range strings.SplitSeq(string(data), "\n") {
		if strings.HasPrefix(line, "panic: ") {
			return text.Line(line)
		}
	}
	return ""
}
