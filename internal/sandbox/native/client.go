//go:build linux

package native

import (
	"context"
	"os"
	"os/signal"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// Run starts one command and waits for it. Cancelling ctx stops it, with the
// cause as Result.Stopped.
func (s *client) Run(
	ctx context.Context,
	cmd sandbox.Command,
	stdio [3]*os.File,
	serve func(sandbox.Listeners),
) (sandbox.Result, error) {
	start := request{Command: &cmd, Umask: Umask()}
	fds := []int{descriptor(stdio[0]), descriptor(stdio[1]), descriptor(stdio[2])}
	terminal, err := s.lendTerminal(cmd, fds)
	defer terminal.end()
	if err != nil {
		return sandbox.Result{}, err
	}
	start.OwnTTY = terminal.relay != nil
	if cmd.Foreground && s.signals == nil {
		s.catch(start.OwnTTY)
	}
	signals := s.signals
	if err := send(s.wire, start, fds...); err != nil {
		return sandbox.Result{}, err
	}
	terminal.begin(s.wire)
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
			return sandbox.Result{ExitCode: killed, Last: true, Stopped: s.cgroup.exceeded()}, nil
		case answer.Event == started:
			serve(listenersOf(cmd, fds))
		case answer.Event == portForwarded:
			serve(listenersOf(sandbox.Command{}, fds))
		case answer.Event == suspended:
			terminal.suspend(signals)
		case answer.Event == exited:
			terminal.result = &answer.Result
			return answer.Result, nil
		}
	}
}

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

// descriptor is File.Fd without making the file blocking for whoever shares it.
func descriptor(f *os.File) (n int) {
	n = -1
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n = int(fd) })
	}
	return n
}

// Umask reads the process's umask without changing it, which other threads would notice.
func Umask() int {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "Umask:\t")
	mask, err := strconv.ParseInt(rest[:min(4, len(rest))], 8, 0)
	if err != nil {
		return 0o022
	}
	return int(mask)
}

var endingSignals = []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP}

// notify leaves ignored signals ignored, as under nohup, so that commands inherit that.
func notify(c chan<- os.Signal, signals ...os.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
}

func (s *client) catch(ownTTY bool) {
	signals := make(chan os.Signal, 16)
	s.signals = signals
	notify(signals, endingSignals...)
	notify(signals, unix.SIGUSR1, unix.SIGUSR2)
	if hasTerminal() && !ownTTY {
		// We stop when the command does, not when the key is pressed: it may not want to.
		notify(signals, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH)
	}
}

func (s *client) forward(ctx context.Context, signals <-chan os.Signal, finished <-chan struct{}) {
	cancelled := ctx.Done()
	for {
		// A failed send means that init is gone, which Run finds out.
		select {
		case sig := <-signals:
			_ = send(s.wire, request{Signal: int(sig.(unix.Signal))})
		case <-cancelled:
			_ = send(s.wire, request{Stop: context.Cause(ctx).Error()})
			cancelled = nil
		case <-finished:
			return
		}
	}
}
