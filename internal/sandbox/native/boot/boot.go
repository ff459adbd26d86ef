//go:build linux

// Package boot starts init, the first process of a sandbox; see package native.
//
// Starting init is the longest part of a run, so the ws command begins it before anything else. Go initialises a
// package as soon as all of its imports are ready, and this package comes before nearly all others only because it
// imports so little. It must not come to import os, time, fmt or unicode. CI checks that.
package boot

import (
	"sync/atomic"
	"syscall"
)

// Name is the argv[0] by which this program knows that it has been started as init.
const Name = "ws-init"

// Options are the settings that init needs from its start. Namespaces asks for new namespaces, and the other fields are
// those of sandbox.Options.
type Options struct{ Namespaces, OwnNetwork, Foreground, AsRoot bool }

// Started is an init that is waiting for its first message on the other end of Socket.
type Started struct{ Pid, Socket int }

// promise is an init that Anticipate is starting. Its results are set when done is closed.
type promise struct {
	options Options
	done    chan struct{}
	started Started
	err     error
}

var anticipated atomic.Pointer[promise]

// Anticipate starts an init with the options that the ws command most often needs, for the next Start to use. It does
// not wait. If that init is never used, it exits.
func Anticipate(asRoot bool) {
	p := &promise{options: Options{Namespaces: true, Foreground: true, AsRoot: asRoot}, done: make(chan struct{})}
	if !anticipated.CompareAndSwap(nil, p) {
		return
	}
	go func() {
		p.started, p.err = start(p.options)
		close(p.done)
	}()
}

// Start returns the init from Anticipate if that has the right options, and otherwise starts a new one.
func Start(o Options) (Started, error) {
	p := anticipated.Swap(nil)
	if p == nil {
		return start(o)
	}
	<-p.done
	if o == p.options {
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

// drop makes an init exit that has not been sent any message.
func (s Started) drop() {
	syscall.Close(s.Socket)
	go func() { _, _ = syscall.Wait4(s.Pid, nil, 0, nil) }()
}

// Words returns the first 16 KiB of a file, split at white space and NULs, or nil if the file can't be read. It is for
// files in /proc, and works before package os is initialised.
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
