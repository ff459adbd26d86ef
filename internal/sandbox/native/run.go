//go:build unix

package native

import (
	"context"
	"os"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/rawfd"
	"github.com/ws/ws/internal/sandbox/terminal"
	"golang.org/x/sys/unix"
)

// Run starts one command and waits for it. Meanwhile it lends the command the terminal, and passes signals on.
func (s *client) Run(
	ctx context.Context,
	cmd sandbox.Command,
	stdio [3]*os.File,
	serve func(sandbox.Listeners),
) (sandbox.Result, error) {
	fds := []int{rawfd.Of(stdio[0]), rawfd.Of(stdio[1]), rawfd.Of(stdio[2])}
	// A command that joins is in another session, where our terminal can't be its own.
	loan, err := terminal.Lend(fds, cmd.Foreground, s.joined && !s.sharesTerminal)
	defer loan.End()
	if err != nil {
		return sandbox.Result{}, err
	}
	start := runRequest{Command: &cmd, Umask: currentUmask(), OwnTTY: cmd.Terminal || loan.IsRelayed()}
	if cmd.Foreground && s.signals == nil {
		s.catch(start.OwnTTY)
	}
	signals := s.signals
	if err := send(s.wire, start, fds...); err != nil {
		return sandbox.Result{}, err
	}
	// If a note can't be sent, init is gone, which the loop below finds out.
	loan.Begin(func(note terminal.Note, fds ...int) { _ = send(s.wire, note, fds...) })
	finished := make(chan struct{})
	forwarded := make(chan struct{})
	defer func() {
		close(finished)
		<-forwarded
	}()
	go func() {
		defer close(forwarded)
		s.forward(ctx, signals, finished)
	}()
	for {
		answer, fds, err := receive[reply](s.wire)
		switch {
		case err != nil: // init was killed, and took the command with it
			const killed = exitSignalled + int(unix.SIGKILL)
			return sandbox.Result{ExitCode: killed, Last: true, Stopped: s.cgroup.Exceeded()}, nil
		case answer.Event == started:
			serve(listenersOf(cmd, fds))
		case answer.Event == portForwarded:
			serve(listenersOf(sandbox.Command{}, fds))
		case answer.Event == running:
			serve(sandbox.Listeners{IsRunning: true, Signal: s.signal})
		case answer.Event == suspended:
			loan.Suspend(signals)
		case answer.Event == terminalReturned:
			terminal.Reclaim()
		case answer.Event == exited:
			loan.Result = &answer.Result
			return answer.Result, nil
		}
	}
}

func (s *client) signal(number int) error { return send(s.wire, signalRequest{number}) }

// listenersOf sorts the sockets that init sends for a command.
func listenersOf(cmd sandbox.Command, fds []int) (l sandbox.Listeners) {
	for _, fd := range fds {
		socket := os.NewFile(uintptr(fd), "listener")
		switch {
		case cmd.Socket != "" && l.Socket == nil:
			l.Socket = socket
		case len(cmd.Proxy) > 0 && l.Proxy == nil:
			l.Proxy = socket
		default:
			l.Forwarded = append(l.Forwarded, socket)
		}
	}
	return l
}

// currentUmask reads the process's umask from /proc. umask(2) would change it, which other threads would notice.
func currentUmask() int {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "Umask:\t")
	mask, err := strconv.ParseInt(rest[:min(4, len(rest))], 8, 0)
	if err != nil {
		return 0o022
	}
	return int(mask)
}

var endingSignals = []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP}

// catch starts to collect the signals that are to be passed on to the command.
func (s *client) catch(ownTTY bool) {
	signals := make(chan os.Signal, 16)
	s.signals = signals
	terminal.Catch(signals, endingSignals...)
	terminal.Catch(signals, unix.SIGUSR1, unix.SIGUSR2)
	if terminal.Exists() && !ownTTY {
		// We stop when the command does, not when the key is pressed: it may not want to.
		terminal.Catch(signals, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH)
	}
}

// forward passes signals and the end of ctx on to the command, until finished is closed.
func (s *client) forward(ctx context.Context, signals <-chan os.Signal, finished <-chan struct{}) {
	cancelled := ctx.Done()
	for {
		// A failed send means that init is gone, which Run finds out.
		select {
		case sig := <-signals:
			_ = send(s.wire, signalRequest{int(sig.(unix.Signal))})
		case <-cancelled:
			_ = send(s.wire, stopRequest{context.Cause(ctx).Error()})
			cancelled = nil
		case <-finished:
			return
		}
	}
}
