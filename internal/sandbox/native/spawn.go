//go:build linux

package native

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/cgroup"
	"github.com/ws/ws/internal/sandbox/native/boot"
	"github.com/ws/ws/internal/sandbox/seccomp"
	"golang.org/x/sys/unix"
)

// spawner is the confined thread that commands are forked from.
type spawner struct {
	in       *initProcess
	jobs     chan func()
	listener int // on which the filter reports calls; -1 if there is none
}

func newSpawner(in *initProcess) *spawner {
	s := &spawner{in: in, jobs: make(chan func())}
	// The main goroutine keeps the main thread, whose credentials stand for the process.
	runtime.LockOSThread()
	go func() {
		runtime.LockOSThread() // for good: the thread is no use to anyone else
		for job := range s.jobs {
			job()
		}
	}()
	return s
}

// do runs job on the spawner's thread, and waits for it.
func (s *spawner) do(job func()) {
	done := make(chan struct{})
	s.jobs <- func() {
		job()
		close(done)
	}
	<-done
}

// filter takes away the thread's privileges and dangerous system calls.
func (s *spawner) filter() (err error) {
	in := s.in
	// Package managers give files away and switch users. Where there is only one user, they would stop at the failure.
	pretends := in.SwitchUsers && hasOneUser()
	s.do(func() {
		boot.EndBatch(0) // commands inherit this thread's policy, so it is not left to the search for all threads
		err = errors.Join(
			unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
			in.dropCapabilities(),
			limitCPUs(in.Limits.CPUs),
		)
		if err != nil {
			return
		}
		s.listener, err = seccomp.Install(seccomp.Options{
			ReportRenames: in.hasOverlays(),
			ReportJobs:    in.namespaces && in.Guest == nil,
			WithoutMounts: !in.namespaces,
			Offline:       in.Offline && !in.ownNetwork,
			Strict:        in.Strict,
			Pinned:        in.Limits.CPUs > 0,
			ForGVisor:     in.Guest != nil,
			IgnoreChown:   pretends,
			IgnoreSetID:   pretends && in.Guest == nil, // gVisor has users of its own
		})
	})
	if err != nil {
		return fmt.Errorf("confining the command: %w", err)
	}
	return nil
}

// hasOneUser reports whether only one user id is mapped in this namespace, as is the case unless root started ws.
func hasOneUser() bool {
	fields := boot.Words("/proc/self/uid_map")
	return len(fields) == 3 && fields[2] == "1"
}

func (in *initProcess) hasOverlays() bool {
	return slices.ContainsFunc(in.Mounts, func(m sandbox.Mount) bool { return m.Kind == sandbox.Overlay })
}

// confine adds the Landlock rules, which need the view, and starts to answer the calls that the filter reports.
func (s *spawner) confine() (gaps sandbox.Gaps, err error) {
	s.do(func() { gaps, err = s.in.landlock() })
	if err != nil {
		return gaps, fmt.Errorf("confining the command: %w", err)
	}
	if s.in.Guest != nil {
		gaps.Shares = unreachableShares(s.in.Mounts)
	}
	gaps.Rename = s.in.hasOverlays() && s.listener < 0
	gaps.Metadata = !s.in.namespaces && s.listener < 0
	if s.listener >= 0 {
		go s.in.supervise(s.listener)
	}
	if tasks := s.in.Limits.Tasks; tasks > 0 && s.in.namespaces {
		// A backstop for a fork bomb that outruns the watchdog. The count is per user namespace.
		limit := unix.Rlimit{Cur: uint64(tasks + cgroup.TaskSlack), Max: uint64(tasks + cgroup.TaskSlack)}
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &limit) // fails only if the limit is lower already
	}
	return gaps, nil
}

// dropCapabilities takes the calling thread's capabilities away. Root keeps those that it needs to work with files, and
// with SwitchUsers those that it needs to become another user.
func (in *initProcess) dropCapabilities() error {
	if in.Guest != nil {
		return nil // runsc needs them to build its own confinement
	}
	var keep uint32
	if os.Geteuid() == 0 {
		keep = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID
	}
	if os.Geteuid() == 0 && in.SwitchUsers {
		keep |= 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID | 1<<unix.CAP_KILL
	}
	for c := uintptr(0); c < 64; c++ {
		if c < 32 && keep&(1<<c) != 0 {
			continue
		}
		// Without the right to do this, no_new_privs is what keeps them from coming back.
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); err != nil {
			break
		}
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	keep &= sets[0].Permitted
	sets = [2]unix.CapUserData{{Effective: keep, Permitted: keep}} // no inheritable ones means no ambient ones
	return unix.Capset(&header, &sets[0])
}

// limitCPUs confines the calling thread, and so the commands, to that many CPUs, rounded up.
func limitCPUs(cpus float64) error {
	if cpus == 0 {
		return nil
	}
	var allowed, chosen unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	// Start anywhere, so that tasks side by side spread out.
	const most = 1024
	first := rand.IntN(most)
	var list []int
	for cpu := range most {
		if allowed.IsSet(cpu) {
			list = append(list, cpu)
		}
	}
	for i := range min(len(list), int(math.Ceil(cpus))) {
		chosen.Set(list[(first+i)%len(list)])
	}
	return unix.SchedSetaffinity(0, &chosen)
}

// startFailure is a command that could not be started, with a shell's exit status for it.
type startFailure struct {
	code    int
	problem string
}

func (s *spawner) spawn(c *child, asked runRequest, stdio []int) (failure *startFailure) {
	cmd := asked.Command
	attr := &syscall.ProcAttr{
		Dir:   cmd.Dir,
		Env:   cmd.Env,
		Files: []uintptr{uintptr(stdio[0]), uintptr(stdio[1]), uintptr(stdio[2])},
		Sys:   &syscall.SysProcAttr{Setsid: c.ownSession, Setctty: asked.OwnTTY},
	}
	s.do(func() { c.pid, failure = forkCommand(asked, attr) })
	return failure
}

// forkCommand starts a command. In init, it must run on the spawner's thread, whose confinement the command inherits.
func forkCommand(asked runRequest, attr *syscall.ProcAttr) (pid int, _ *startFailure) {
	cmd := asked.Command
	if err := unix.Access(cmd.Dir+"/.", unix.X_OK); err != nil {
		problem := fmt.Sprintf("the directory %s can't be entered in this workspace: %v", text.Path(cmd.Dir), err)
		return 0, &startFailure{exitSetupFailed, problem}
	}
	unix.Umask(asked.Umask)
	path, err := lookPath(cmd)
	if err == nil {
		pid, err = syscall.ForkExec(path, cmd.Argv, attr)
	}
	if err == unix.ENOEXEC {
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", path}, cmd.Argv[1:]...), attr)
	}
	name := text.Path(cmd.Argv[0])
	switch {
	case err == unix.ENOENT && (path == "" || unix.Access(path, unix.F_OK) != nil):
		return pid, &startFailure{exitNotFound, name + ": command not found"}
	case err == unix.ENOENT:
		return pid, &startFailure{exitNotFound, name + ": its interpreter was not found"}
	case err != nil:
		return pid, &startFailure{exitCannotRun, fmt.Sprintf("%s: %v", name, err)}
	}
	return pid, nil
}

// lookPath searches the command's own PATH in the view, as a shell would.
func lookPath(cmd *sandbox.Command) (string, error) {
	name := cmd.Argv[0]
	search := "/usr/local/bin:/usr/bin:/bin"
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return cmd.Dir + "/" + path
	}
	if strings.Contains(name, "/") {
		return name, unix.Access(absolute(name), unix.F_OK)
	}
	for _, setting := range cmd.Env {
		if value, ok := strings.CutPrefix(setting, "PATH="); ok {
			search = value
		}
	}
	var err error = unix.ENOENT
	for dir := range strings.SplitSeq(search, ":") {
		path := absolute(dir) + "/" + name
		if info, _ := os.Stat(path); info != nil && !info.IsDir() {
			err = unix.Access(path, unix.X_OK)
			if err == nil {
				return path, nil
			}
		}
	}
	return "", err
}
