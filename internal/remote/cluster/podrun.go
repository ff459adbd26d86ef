//go:build linux

package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/ws/ws/internal/ops/attempts"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// Exit statuses, as shells and timeout(1) give them.
const (
	exitTimedOut  = 124
	exitNotFound  = 127
	exitSignalled = 128
)

// run runs the command, and returns once ws is the only process left. ws must be the container's first process.
func (o orders) run(number int, output io.Writer) (step artifact.Step, _ error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return step, err
	}
	argv := text.Convert[string](o.Argv)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = string(o.Dir)
	cmd.Env = policy.Set(os.Environ(), "HOME="+string(o.Home), "PWD="+cmd.Dir,
		fmt.Sprint("WS_SANDBOX=", o.Workspace, "-", number), fmt.Sprint(attempts.Variable, "=", number))
	cmd.Env = policy.Set(cmd.Env, text.Convert[string](o.Env)...)
	cmd.Stdout = writer
	cmd.Stderr = writer
	step.Started = time.Now().UTC()
	err = cmd.Start()
	writer.Close()
	if err != nil {
		fmt.Fprintln(output, "ws:", err)
		step.ExitCode = exitNotFound
		return step, nil
	}
	copied := make(chan error)
	go func() {
		_, err := io.Copy(output, reader)
		copied <- err
	}()
	step.ExitCode, step.Stopped = o.supervise(cmd.Process.Pid)
	step.Duration = time.Since(step.Started)
	return step, <-copied
}

// supervise waits for the command with the given process ID. It enforces the limits that Kubernetes has no field for,
// or would enforce by killing the pod and so losing the task's changes.
func (o orders) supervise(command int) (exitCode int, stopped string) {
	defer endAll()
	began := time.Now()
	for {
		var status unix.WaitStatus
		// There is a child for as long as the command runs.
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		switch {
		case pid == command && status.Signaled():
			return exitSignalled + int(status.Signal()), ""
		case pid == command:
			return status.ExitStatus(), ""
		case o.Timeout > 0 && time.Since(began) > o.Timeout:
			return exitTimedOut, sandbox.StopTimeout
		case o.Tasks > 0 && countTasks() > o.Tasks:
			return exitSignalled + int(unix.SIGKILL), sandbox.StopTasks
		case pid <= 0: // otherwise an orphan has ended, and more may have
			time.Sleep(40 * time.Millisecond)
		}
	}
}

// endAll kills every other process in the container, and waits until all have ended.
func endAll() {
	for {
		_ = unix.Kill(-1, unix.SIGKILL) // from the first process, this reaches only the container's
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}

// countTasks counts the container's processes and threads, except those of ws.
func countTasks() int {
	all, _ := filepath.Glob("/proc/[0-9]*/task/*") // the patterns are right
	own, _ := filepath.Glob("/proc/1/task/*")
	return len(all) - len(own)
}
