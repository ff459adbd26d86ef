//go:build unix

package project

import (
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
)

const collectorName = "ws-gc"

// CollectSoon starts this program again in the background to collect the garbage of all projects, if a collection is
// due.
func (p *Project) CollectSoon() {
	if p.options.NoCollector || !p.Store.Known() || !p.Store.CollectionDue() {
		return
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{collectorName},
		Env:  []string{"WS_HOME=" + p.state, "HOME=" + p.Home, "XDG_CONFIG_HOME=" + p.Getenv("XDG_CONFIG_HOME")},
	}
	fsx.Detach(cmd)
	if cmd.Start() == nil {
		go func() { _ = cmd.Wait() }()
	}
}

// ServeCollector returns at once, unless CollectSoon started this process. In that case it calls collect for each
// project, and exits.
func ServeCollector(collect func(*Project)) {
	if len(os.Args) == 0 || os.Args[0] != collectorName {
		return
	}
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, 10)
	// Nobody is listening, so errors wait for ws gc to report them.
	p, err := Open(Options{})
	if err == nil {
		all, _ := p.All()
		for _, each := range all {
			collect(each)
		}
	}
	os.Exit(0)
}
