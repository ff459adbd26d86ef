//go:build linux

package detached

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/socket"
	"github.com/ws/ws/internal/sandbox/native"
	"github.com/ws/ws/internal/state/project"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// detachKey matches Ctrl-\ as a terminal sends it: plainly, in kitty's keyboard protocol with or without Caps Lock and
// Num Lock, and with xterm's modifyOtherKeys.
var detachKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1c|\x1b\[92(:\d*)*;(5|69|133|197)(:1)?u|\x1b\[27;5;92~`)
})

// Attach connects the terminal of this process to a detached command, until the user presses the detach key, the
// command ends, another viewer takes over, or ctx ends. It then resets the modes that the command has set.
func Attach(ctx context.Context, w project.Workspace, number int) (End, error) {
	if native.IsTask(os.Getpid()) { // the holder checks that too, but gives no reason
		return End{}, fault.New(fault.Usage, "a task can't attach to a command").Next("run that outside the sandbox")
	}
	if !term.IsTerminal(unix.Stdin) || !term.IsTerminal(unix.Stdout) {
		return End{}, fault.New(fault.Usage, "attaching needs a terminal for both input and output").
			Next("ws log --output%s shows what the command has printed", w.Flag())
	}
	conn, err := socket.Dial(dirOf(w.Folder().Terminals(), number) + "/socket")
	if err != nil {
		return End{}, fault.New(fault.Failed, "command %d is not running in workspace %q", number, w.Name).
			Next("ws log --output%s shows what it printed", w.Flag())
	}
	defer conn.Close()
	modes, err := term.MakeRaw(unix.Stdin)
	if err != nil {
		return End{}, err
	}
	defer func() {
		_, _ = os.Stdout.WriteString(tidy) // the terminal may have hung up
		_ = term.Restore(unix.Stdin, modes)
	}()
	ctx, detach := context.WithCancel(ctx)
	defer detach()
	context.AfterFunc(ctx, func() { conn.Close() })
	// The queue lets the detach key be read while a command that reads nothing holds up a long paste.
	keys := make(chan []byte, 1024)
	go func() {
		readKeys(ctx, keys)
		_ = conn.SetWriteDeadline(time.Now().Add(time.Second)) // for the keys that are still queued
	}()
	go func() {
		sendInput(ctx, conn, keys)
		detach()
	}()
	end, err := showOutput(conn)
	if err != nil && ctx.Err() == nil {
		return end, fault.New(fault.Failed, "the connection to command %d was lost: %w", number, err).
			Next("ws ps says whether it still runs, and ws log --output%s what it printed", w.Flag())
	}
	return end, nil
}

// readKeys queues what the user types. It closes keys at the detach key, or when the terminal hangs up.
func readKeys(ctx context.Context, keys chan<- []byte) {
	defer close(keys)
	buffer := make([]byte, 4096)
	for {
		n, err := os.Stdin.Read(buffer)
		key := detachKey().FindIndex(buffer[:n])
		if key != nil {
			n = key[0]
		}
		select {
		case keys <- slices.Clone(buffer[:n]):
		case <-ctx.Done():
			return
		}
		if err != nil || key != nil {
			return
		}
	}
}

// sendInput sends the holder the keys and each new size of the terminal, until keys is closed or ctx ends.
func sendInput(ctx context.Context, conn net.Conn, keys <-chan []byte) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	defer signal.Stop(resized)
	messages := json.NewEncoder(conn)
	// A write fails if the holder is gone, which showOutput finds out.
	_ = messages.Encode(message{Size: new(sizeOf(unix.Stdout))})
	for {
		select {
		case <-ctx.Done():
			return
		case <-resized:
			_ = messages.Encode(message{Size: new(sizeOf(unix.Stdout))})
		case typed, isOpen := <-keys:
			if !isOpen {
				return
			}
			_ = messages.Encode(message{Data: typed})
		}
	}
}

// showOutput writes the command's output to the terminal, up to the holder's last message.
func showOutput(conn net.Conn) (End, error) {
	messages := json.NewDecoder(conn)
	for {
		var m message
		if err := messages.Decode(&m); err != nil {
			return End{}, err
		}
		if _, err := os.Stdout.Write(m.Data); err != nil {
			return End{}, err
		}
		if m.End != nil {
			return *m.End, nil
		}
	}
}
