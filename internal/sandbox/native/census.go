//go:build linux

package native

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/sandbox"
	"golang.org/x/sys/unix"
)

// census is what a client needs to know of the processes under gVisor, which the host's /proc does not show.
type census struct {
	RunsGit    bool
	Open       []sandbox.OpenFile
	IsComplete bool  // Open has the files of every process
	at         int64 // set by init; see sandbox.OpenFiles
}

func (c census) openFiles() *sandbox.OpenFiles {
	if !c.IsComplete {
		return nil
	}
	return &sandbox.OpenFiles{At: c.at, Files: c.Open}
}

// deletedSuffix follows the path of an open file that gVisor no longer finds at that path.
const deletedSuffix = " (deleted)"

func (c census) hasOpen(path string) bool {
	return slices.ContainsFunc(c.Open, func(file sandbox.OpenFile) bool { return string(file.Path) == path })
}

// countProcesses makes a census. The keeper calls it.
func countProcesses(processes []proc.Process) census {
	c := census{RunsGit: runsGit(processes), IsComplete: true}
	open := map[sandbox.OpenFile]bool{}
	for _, p := range processes {
		// Any other error means that the process has ended, or has closed the file.
		if err := errors.Join(addOpened(open, p.PID), addMapped(open, p.PID)); errors.Is(err, fs.ErrPermission) {
			c.IsComplete = false
		}
	}
	c.Open = slices.Collect(maps.Keys(open))
	return c
}

func addOpened(open map[sandbox.OpenFile]bool, pid int) error {
	dir := fmt.Sprint("/proc/", pid)
	descriptors, failure := os.ReadDir(dir + "/fd")
	for _, fd := range descriptors {
		path, err := os.Readlink(dir + "/fd/" + fd.Name())
		failure = errors.Join(failure, err)
		if !strings.HasPrefix(path, "/") {
			continue
		}
		info, err := os.ReadFile(dir + "/fdinfo/" + fd.Name())
		failure = errors.Join(failure, err)
		_, rest, _ := strings.Cut(string(info), "flags:\t")
		octal, _, _ := strings.Cut(rest, "\n")
		flags, _ := strconv.ParseInt(octal, 8, 64)
		writes := flags&unix.O_ACCMODE != unix.O_RDONLY
		open[sandbox.OpenFile{Path: text.Raw(path), Writes: writes, Appends: flags&unix.O_APPEND != 0}] = true
	}
	return failure
}

func addMapped(open map[sandbox.OpenFile]bool, pid int) error {
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	for line := range strings.SplitSeq(string(table), "\n") {
		if fields, path, isFile := strings.Cut(line, " /"); isFile {
			writes := strings.Contains(fields, "w-s ") || strings.Contains(fields, "wxs ")
			open[sandbox.OpenFile{Path: text.Raw("/" + path), Writes: writes}] = true
		}
	}
	return err
}
