package session

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/watch"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
)

// ProjectWatch tells the warm sandboxes of one project what the user has changed. They share it, since watching a
// project takes longer than starting a sandbox. It holds inotify watches only while some sandbox is a reader. The zero
// value is ready for use.
//
// It watches every directory, and also each file that a sandbox has its own version of; see watch.Files. Those files
// are added only when a sandbox gets its second command. So a new sandbox never takes the watch's word that the last
// snapshot is current.
type ProjectWatch struct {
	index ground.Memo // the sandboxes share this too

	mu          sync.Mutex
	watcher     *watch.Watcher
	files       watch.Files
	roots       []string // the directories that the watcher is on, each with its inode
	cannotWatch bool     // the project can't be watched, and the user has been told
	// unread has a key for each reader, with the changed paths that the reader has not taken yet.
	unread map[*WarmSandbox][]string
}

// mostUnread is how many paths are kept for a reader. Past that, the project's top directories stand for them.
const mostUnread = 10_000

// take returns the paths that have changed since the reader's last call, and whether the project is being watched. If
// it can't tell the paths, as at a reader's first call, it returns the project's top directories.
func (w *ProjectWatch) take(reader *WarmSandbox) (changed []string, isWatched bool) {
	p := reader.workspace.Project
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unread == nil {
		w.unread = map[*WarmSandbox][]string{}
	}
	if _, isKnown := w.unread[reader]; !isKnown {
		w.unread[reader] = p.OwnDirs()
	}
	w.update(p)
	changed = w.unread[reader]
	w.unread[reader] = nil
	return changed, w.watcher != nil
}

// addFiles watches some real files of the project, and returns those whose ctime is not before an instant.
func (w *ProjectWatch) addFiles(paths []string, since int64) (changed []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.files.Add(paths, since)
}

// leave forgets a reader. The last one to leave ends the watches.
func (w *ProjectWatch) leave(reader *WarmSandbox) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.unread, reader)
	if len(w.unread) == 0 {
		w.dropWatcher()
		w.files.Close()
		w.cannotWatch = false
	}
}

// update hands the latest changes to every reader.
func (w *ProjectWatch) update(p *project.Project) {
	changed := w.poll(p)
	changed = append(changed, w.files.Changes(changed)...)
	if len(changed) == 0 {
		return
	}
	for reader, earlier := range w.unread {
		if len(earlier) > 0 && len(earlier)+len(changed) > mostUnread {
			w.unread[reader] = p.OwnDirs()
			continue
		}
		all := slices.Concat(earlier, changed)
		slices.Sort(all)
		w.unread[reader] = slices.Compact(all)
	}
}

// poll returns the paths that have changed since the last call. If it can't tell, it returns the project's top
// directories, and opens a new watcher.
func (w *ProjectWatch) poll(p *project.Project) []string {
	dirs := p.OwnDirs()
	var roots []string
	for _, dir := range dirs {
		roots = append(roots, fmt.Sprint(dir, fsx.Probe(dir).Ino))
	}
	if w.watcher != nil && slices.Equal(roots, w.roots) {
		paths, err := w.watcher.Changes()
		if err == nil {
			return slices.DeleteFunc(paths, p.Repo().IsLock)
		}
	}
	w.dropWatcher()
	if w.cannotWatch || len(w.unread) == 0 {
		return dirs
	}
	var err error
	w.roots = roots
	w.watcher, err = watch.Open(dirs, func(dir string) bool {
		return dir == p.Store.State || strings.HasSuffix(dir, "/fsmonitor--daemon")
	})
	if err != nil {
		w.cannotWatch = true
		p.Notify("each command gets a new sandbox, which is slower: " + err.Error())
	}
	return dirs
}

func (w *ProjectWatch) dropWatcher() {
	if w.watcher != nil {
		w.watcher.Close()
		w.watcher = nil
	}
}
