//go:build linux

package detached

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/creack/pty"
	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"golang.org/x/sys/unix"
)

// The descriptors that a holder inherits, besides its standard streams.
const (
	masterFd   = 3
	launcherFd = 4 // a pipe, on which the holder sends a Launched
)

// Launched says how the start of a detached command went. workspace.Launched explains the fields.
type Launched struct {
	Workspace string
	Number    int
	ExitCode  int
}

// Launch starts this program again as a holder, with args. It returns when the holder's command has started, or else
// when the holder has ended. Meanwhile it passes on the signals that would end a foreground run.
func Launch(args []string) (launched Launched, _ error) {
	signals := make(chan os.Signal, 4)
	// A signal that is ignored here, as under nohup, would stay ignored in the holder. Catching it prevents that.
	signal.Notify(signals, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP)
	defer close(signals)
	defer signal.Stop(signals)
	holder, news, err := startHolder(args)
	if err != nil {
		return launched, fault.New(fault.Failed, "the command can't have a terminal of its own: %w", err).
			Next("run it without --detach")
	}
	defer news.Close()
	go func() {
		for sig := range signals {
			_ = holder.Process.Signal(sig) // the holder may have ended
		}
	}()
	if json.NewDecoder(news).Decode(&launched) == nil {
		go func() { _ = holder.Wait() }() // leaves no zombie if this program goes on
		return launched, nil
	}
	if err := holder.Wait(); holder.ProcessState == nil {
		return launched, fmt.Errorf("waiting for the command to start: %w", err)
	}
	const signalled = 128
	status := holder.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return Launched{ExitCode: signalled + int(status.Signal())}, nil
	}
	return Launched{ExitCode: status.ExitStatus()}, nil
}

// startHolder starts a holder on a new terminal, and returns the pipe on which the holder will report.
func startHolder(args []string) (holder *exec.Cmd, news *os.File, _ error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer master.Close()
	defer slave.Close()
	first := size{Rows: 24, Columns: 80}
	if own := sizeOf(unix.Stderr); own.isKnown() {
		first = own
	}
	first.set(int(slave.Fd()))
	news, report, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer report.Close()
	holder = exec.Command("/proc/self/exe", args...)
	holder.Args[0] = os.Args[0]
	holder.Stdin, holder.Stdout, holder.Stderr = slave, slave, os.Stderr
	fsx.Detach(holder)
	holder.Dir = "" // the arguments may be relative paths
	holder.SysProcAttr.Setctty = true
	holder.ExtraFiles = append([]*os.File{master, report}, holder.ExtraFiles...)
	if err := holder.Start(); err != nil {
		news.Close()
		return nil, nil, err
	}
	return holder, news, nil
}
