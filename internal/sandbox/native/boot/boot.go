//go:build linux

// Package boot starts a sandbox's init process.
//
// That process's own start is the longest part of a run, so a command line begins it before
// anything else. Go initialises a package as soon as all that it imports is ready, and
// this one comes before nearly all others only because it imports so little. Keep it so.
package boot

import (
	"sync/atomic"
	"syscall"
)

// Name is the argv[0] by which the process knows that it is init.
const Name = "ws-init"

// Options are what init must know from its start.
type Options struct{ Namespaces, OwnNetwork, Foreground, AsRoot bool }

// Started is an init that is waiting for its first message.
type Started struct{ Pid, Socket int }

// usual is what a command line most often needs.
var usual = Options{Namespaces: true, Foreground: true}

type promise struct {
	done    chan struct{}
	started Started
	err     error
}

var anticipated atomic.Pointer[promise]

// Anticipate starts the usual init, for the next Start to use. An unused one exits.
func Anticipate() {
	p := &promise{done: make(chan struct{})}
	if !anticipated.CompareAndSwap(nil, p) {
		return
	}
	go func() {
		p.started, p.err = start(usual)
		close(p.done)
	}()
}

// Start starts init, unless the anticipated one will do.
func Start(o Options) (Started, error) {
	p := anticipated.Swap(nil)
	if p == nil {
		return start(o)
	}
	<-p.done
	if o == usual {
		return p.started, p.err
	}
	if p.err == nil {
		p.started.drop()
	}
	return start(o)
}

// The capabilities that init keeps in its namespace, by their numbers in capabilities(7).
const (
	capChown          = 0
	capDacOverride    = 1
	capDacReadSearch  = 2
	capFowner         = 3
	capFsetid         = 4
	capKill           = 5
	capSetpcap        = 8
	capNetBindService = 10
	capNetAdmin       = 12
	capSysPtrace      = 19
	capSysAdmin       = 21
	capMknod          = 27
)

func start(o Options) (Started, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return Started{}, err
	}
	defer syscall.Close(pair[1])
	attr := &syscall.SysProcAttr{Setsid: !o.Foreground}
	argv := []string{Name}
	mapsLater := o.Namespaces && !o.AsRoot && syscall.Geteuid() != 0
	if o.Namespaces {
		attr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC
		if mapsLater {
			attr.Cloneflags |= syscall.CLONE_VM | syscall.CLONE_VFORK
		} else {
			mapAtFork(attr)
		}
		attr.AmbientCaps = []uintptr{
			capChown, capDacOverride, capDacReadSearch, capFowner, capFsetid, capKill, capSetpcap,
			capNetBindService, capNetAdmin, capSysPtrace, capSysAdmin, capMknod,
		}
		if o.OwnNetwork {
			attr.Cloneflags |= syscall.CLONE_NEWNET
			argv = append(argv, "net")
		}
	}
	// Init gets the socket and nothing else: it must not keep the caller's streams open.
	process := &syscall.ProcAttr{Files: []uintptr{uintptr(pair[1])}, Env: []string{"GOGC=400"}, Sys: attr}
	pid, err := startAsBatch(argv, process)
	if err != nil {
		syscall.Close(pair[0])
		return Started{}, err
	}
	started := Started{Pid: pid, Socket: pair[0]}
	if mapsLater {
		err = mapOwnIDs(pid)
	}
	if err != nil {
		started.drop()
		return Started{}, err
	}
	return started, nil
}

// drop has an init exit that has had no message.
func (s Started) drop() {
	syscall.Close(s.Socket)
	go func() { _, _ = syscall.Wait4(s.Pid, nil, 0, nil) }()
}

// Words returns the start of a file in /proc, split at spaces, newlines and NULs; nothing if it can't be read.
func Words(path string) (words []string) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	data := make([]byte, 16<<10)
	n, _ := syscall.Read(fd, data)
	first := 0
	for i, c := range data[:max(n, 0)] {
		if c > ' ' {
			continue
		}
		if i > first {
			words = append(words, string(data[first:i]))
		}
		first = i + 1
	}
	return words
}
