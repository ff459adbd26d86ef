package backend

import (
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/sandbox"
)

// use is what a task does with a file. Each value restricts ws more than the one before.
type use int

const (
	unused   use = iota
	watched      // gVisor has the file open though no process does, which is how it holds an inotify watch
	read         // a process has the file open or mapped, for reading
	appended     // a process writes to the file, always at its end
	written      // a process may write to the file at an offset of its own
)

// openFiles is what the sandbox has said of the files that its processes have open. The zero value knows nothing.
type openFiles struct {
	at   int64
	uses map[string]use // by path
}

// UseOpenFiles tells the view of a paused task which files the task has open. list may be nil.
func (a *Active) UseOpenFiles(list *sandbox.OpenFiles) {
	a.open = openFiles{}
	if list == nil {
		return
	}
	a.open = openFiles{at: list.At, uses: map[string]use{}}
	for _, file := range list.Files {
		u := read
		if file.Writes && file.Appends {
			u = appended
		} else if file.Writes {
			u = written
		}
		a.open.uses[string(file.Path)] = max(u, a.open.uses[string(file.Path)])
	}
}

// useOf returns the most that the task can be doing with the file at path, whose metadata is st. hasWriter is what the
// host's kernel says.
func (o openFiles) useOf(path string, st fsx.Stat, hasWriter bool) use {
	listed := o.uses[path]
	canVouch := o.uses != nil && st.Links <= 1 // under another name, the list would miss the file
	switch {
	case !hasWriter && canVouch:
		return min(listed, read)
	case !hasWriter:
		return read
	case canVouch && (listed == appended || st.Ctime < o.at): // a later change may be from a writer that came since
		return listed
	}
	return written
}
