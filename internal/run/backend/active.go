package backend

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Active is the view of one run, as seen from outside the sandbox. It is for one goroutine at a time.
type Active struct {
	workspace project.Workspace
	run       *store.Run
	scanner   *overlay.Scanner
	loaded    map[string]bool // the stored sets of bases that the scanner has, by name
	opened    int64           // an instant a little before Open was called
	pending   overlay.Stack   // the workspace's layers, with its catch-up
	git       gitdir.Stored
	boot      store.Boot // the run's
	open      openFiles
	recorder  Recorder // nil in a process that has none
}

// Open returns the view of h's run. It reads nothing from the view yet.
func Open(w project.Workspace, h *store.Head) *Active {
	caches := cachesOfRun(h.Run, w.Project.Root)
	return &Active{
		workspace: w,
		run:       h.Run,
		scanner:   newScanner(w, h.Shown(), h.Run, caches),
		loaded:    map[string]bool{},
		pending:   h.CaughtUp(),
		git:       h.Git,
		boot:      h.Boot,
		opened:    time.Now().Add(-time.Second).UnixNano(),
	}
}

func newScanner(w project.Workspace, stack overlay.Stack, run *store.Run, caches []string) *overlay.Scanner {
	p := w.Project
	s := &overlay.Scanner{
		Store:  p.Store.Layers,
		Stack:  stack,
		Start:  run.Start,
		Hidden: text.Convert[string](run.Hidden),
	}
	s.DirInode = dirInodes(w.Folder(), run.Start)
	s.Removed = func() map[string]bool { return removedIn(w.Folder()) }
	repo := sync.OnceValue(p.Repo)
	s.Parsed = func(path string) bool { return repo().KindAt(path) == gitdir.State }
	s.Fleeting = func(path string) bool { return repo().IsLock(path) }
	staged := sync.OnceValue(func() index.Index { return stagedIn(s.Store, stack, repo()) })
	s.WasTracked = func(path string) bool {
		top := repo().Top
		return top != "" && fsx.Beneath(path, top) && len(staged().Lookup(path[len(top)+1:])) > 0
	}
	s.Scratch = []string{p.Store.State} // a ws run by the task keeps its own state where ours is hidden
	s.Private = text.Convert[string](slices.Concat(run.Agent.Private, run.Agent.Logins))
	for _, cache := range caches {
		if cache != p.Root {
			s.Scratch = append(s.Scratch, cache)
		}
	}
	for _, root := range run.Roots {
		path, upper := string(root.Path), w.Folder().Path(string(root.Upper))
		s.Roots = append(s.Roots, overlay.Root{
			Path:   path,
			Upper:  upper,
			Copied: root.Copied,
			Empty:  root.Empty,
			Mode:   root.Mode,
			Inode:  root.Inode,
		})
		if path == "/" {
			s.Owners = true
			s.Scratch = append(s.Scratch, systemCaches...)
		}
		if root.Scratch {
			s.Scratch = append(s.Scratch, path)
		}
	}
	if run.Isolation == store.NoNamespaces {
		s.StandIns = pointersToCopies(p.Repo(), s.Roots)
	}
	return s
}

// removedIn reads a run's sandbox.RemovedFile.
func removedIn(folder store.Folder) map[string]bool {
	data, _ := fsx.ReadFile(fsx.Disk, folder.Path(store.OneRun.Named(sandbox.RemovedFile))) // usually absent
	paths := map[string]bool{}
	for path := range strings.SplitSeq(string(data), "\x00") {
		paths[path] = true
	}
	return paths
}

// MovedOut returns the paths in the project that the task has moved to a place which an apply does not cover, such as
// /tmp.
func (a *Active) MovedOut() (paths []string) {
	// Most runs move nothing, and have no such file.
	data, _ := fsx.ReadFile(fsx.Disk, a.workspace.Folder().Path(store.OneRun.Named(sandbox.MovedFile)))
	for move := range slices.Chunk(strings.Split(string(data), "\x00"), 2) {
		if len(move) < 2 || !fsx.Beneath(move[0], a.workspace.Project.Root) {
			continue
		}
		if !a.Writable(move[1]) || a.scanner.IsScratch(move[1]) {
			paths = append(paths, move[0])
		}
	}
	return paths
}

// stagedIn returns git's index as a view of some layers shows it. The result is empty if the index can't be read.
func stagedIn(layers overlay.Store, stack overlay.Stack, repo gitrepo.Repo) index.Index {
	file, _ := layers.VersionAt(stack, repo.Dir+"/index")
	staged, _ := gitmerge.IndexOf(file)
	return staged
}

// pointersToCopies returns a stand-in for the .git file of a linked worktree, which names the copy of the worktree's
// git directory.
func pointersToCopies(repo gitrepo.Repo, roots []overlay.Root) map[string]string {
	if repo.Top == "" || repo.Dir == repo.Top+"/.git" {
		return nil
	}
	return map[string]string{repo.Top + "/.git": "gitdir: " + unmounted(roots, repo.Dir) + "\n"}
}

// Fill copies the roots that are copies and not overlays. The task's first write must get a time after the returned
// instant.
func (a *Active) Fill() (quietUntil int64, _ error) {
	quietUntil = a.run.Start
	a.scanner.Progress = a.workspace.Project.Progress("copying the project")
	defer func() { a.scanner.Progress = nil }()
	for i, root := range a.scanner.Roots {
		if !root.Copied {
			continue
		}
		a.workspace.Folder().TakeCopy(a.run.Roots[i])
		if err := a.copy(root); err != nil {
			return 0, err
		}
		quietUntil = time.Now().UnixNano()
	}
	return quietUntil, nil
}

// copy copies one root. If the user's git gc packs objects meanwhile, the copy may have missed both the loose files and
// their new pack, so it is made again.
func (a *Active) copy(root overlay.Root) error {
	packs := a.workspace.Project.Repo().Common + "/objects/pack"
	for {
		before := fsx.Probe(packs).Ctime
		err := a.scanner.Copy(root)
		if err != nil || fsx.Probe(packs).Ctime == before || !fsx.Within(packs, root.Path) {
			return err
		}
	}
}

// Unmounted returns the path at which a task that has no mounts finds its copy of a real path.
func (a *Active) Unmounted(path string) string { return unmounted(a.scanner.Roots, path) }

func unmounted(roots []overlay.Root, path string) string {
	for _, root := range roots {
		if fsx.Within(path, root.Path) {
			return root.Upper + path[len(root.Path):]
		}
	}
	return path
}

// Writable reports whether the task can write at a real path, and sees what is there.
func (a *Active) Writable(path string) bool {
	return slices.ContainsFunc(a.scanner.Roots, func(r overlay.Root) bool {
		return fsx.Within(path, r.Path) && !r.Empty
	})
}

// Recorder is what a ws has learnt of the real files during a run. follow.Recorder implements it, and explains the
// methods.
type Recorder interface {
	AtStart(path string) (overlay.Version, bool)
	Dirty() []string
	Saves(path string) int
	MayHaveLost(path string) bool
}

// UseRecorder lets the view tell the bases of real files that have changed since the run began.
func (a *Active) UseRecorder(recorder Recorder) {
	a.recorder = recorder
	a.scanner.Baseline = recorder.AtStart
	a.scanner.Saves = recorder.Saves
	a.scanner.MayHaveLost = recorder.MayHaveLost
}

// LastGitUse returns roughly when the task's git, or ws, last changed the repository in the view. The result is never
// 0.
func (a *Active) LastGitUse() (ctime int64) {
	repo := a.workspace.Project.Repo()
	for _, dir := range []string{repo.Dir, repo.Common, repo.Common + "/refs", repo.Common + "/reftable"} {
		ctime = max(ctime, fsx.Probe(a.written(dir)).Ctime)
	}
	return max(ctime, 1)
}

// Untouched returns a function that reports whether a real file is unchanged since the run began. The function is good
// for one pass over the files.
func (a *Active) Untouched() func(path string, st fsx.Stat) bool { return a.scanner.Untouched() }

// Changes returns the entries of the run since its last checkpoint.
func (a *Active) Changes() ([]overlay.Entry, error) {
	if a.run.Phase == store.Drained {
		return nil, nil
	}
	scan, err := a.Scan(false, nil)
	if err != nil {
		return nil, err
	}
	own, err := a.scanner.Running(scan)
	if err != nil || len(own) == 0 {
		return nil, err
	}
	parted, err := a.part(own)
	return parted.Changes, err
}

// Bases returns the run's entries so far, without reading what the task wrote. fresh holds the entries whose base has
// become known since the last call.
func (a *Active) Bases() (all, fresh []overlay.Entry, _ error) {
	if err := a.load(); err != nil {
		return nil, nil, err
	}
	return a.scanner.Bases()
}

// HasLeftovers reports whether any of a workspace's upper directories has more than caches in it.
func HasLeftovers(folder store.Folder) (found bool) {
	caches := policy.Caches("")
	for _, upper := range folder.Uppers() {
		_ = fsx.Walk(upper, func(path string, _ fsx.Stat) bool { // an unlistable directory counts too
			rel := path[len(upper):]
			if slices.Contains(caches, rel) {
				return false
			}
			found = found || !fsx.HoldsAny(rel, caches)
			return !found
		})
	}
	return found
}

// IsBetweenGits reports whether the task has used git a moment ago, or has just made a stash that it still has.
func (a *Active) IsBetweenGits() bool {
	const nextCommand, nextPop = 60 * time.Millisecond, time.Second
	stash := fsx.Probe(a.written(a.workspace.Project.Repo().Common + "/refs/stash"))
	return time.Since(time.Unix(0, a.LastGitUse())) < nextCommand ||
		stash.IsRegular() && time.Since(time.Unix(0, stash.Ctime)) < nextPop
}
