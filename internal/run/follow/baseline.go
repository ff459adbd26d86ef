package follow

import (
	"context"
	"encoding/hex"
	"slices"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// baseline remembers what the project held when a run began, for the files that the user edits before the task first
// touches them. Git's blob will do only for a file that is known to have been clean. If the file had an uncommitted
// line that the user then removed, a merge from the blob would bring the line back.
type baseline struct {
	project *project.Project
	repo    gitrepo.Repo
	budget  int64 // how many more bytes may be kept in memory

	untouched func(path string, st fsx.Stat) bool

	// mu guards the maps, since a task can ask for a checkpoint while the baseline is still being taken.
	mu    sync.Mutex
	clean map[string]cleanFile
	kept  map[string]overlay.Version
}

// cleanFile is a file that was as git's index has it. object is the hash of its blob.
type cleanFile struct {
	mode        fsx.Mode
	ino         uint64
	size, ctime int64
	object      string
}

// These bound what is kept in memory: the bytes in all, and the number of files that git does not track.
const (
	baselineBytes = 32 << 20
	baselineFiles = 4000
)

// newBaseline returns a baseline that knows nothing until take is called.
func newBaseline(p *project.Project) *baseline {
	return &baseline{
		project: p,
		repo:    p.Repo(),
		budget:  baselineBytes,
		clean:   map[string]cleanFile{},
		kept:    map[string]overlay.Version{},
	}
}

// take reads the project. A file is remembered only if untouched says that it is still as it was when the run began.
func (b *baseline) take(ctx context.Context, untouched func(path string, st fsx.Stat) bool) {
	b.untouched = untouched
	if b.repo.Top == "" {
		b.takeTree(ctx, b.project.Root)
		return
	}
	b.takeTracked(ctx)
	// If git fails, the untracked files have no base.
	untracked, _ := b.repo.Git().List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	for _, name := range untracked[:min(len(untracked), baselineFiles)] {
		path := b.repo.Top + "/" + name
		b.keep(path, fsx.Probe(path))
	}
}

func (b *baseline) takeTree(ctx context.Context, dir string) {
	visited := 0
	_ = fsx.Walk(dir, func(path string, st fsx.Stat) bool { // what can't be read has no base
		visited++
		if visited >= baselineFiles {
			return false
		}
		b.keep(path, st)
		return ctx.Err() == nil && fsx.Base(path) != "node_modules" && path != b.project.Store.State
	})
}

func (b *baseline) takeTracked(ctx context.Context) {
	indexWritten := fsx.Probe(b.repo.Dir + "/index").Mtime
	index, _ := b.repo.Index() // without the index there are fewer bases, and so more conflicts
	visited := map[string]bool{}
	for _, e := range index.Entries {
		if ctx.Err() != nil {
			return
		}
		path := b.repo.Top + "/" + e.Name
		for dir := fsx.Parent(path); fsx.Beneath(dir, b.repo.Top) && !visited[dir]; dir = fsx.Parent(dir) {
			visited[dir] = true
			b.keep(dir, fsx.Probe(dir))
		}
		st := fsx.Probe(path)
		if st.IsRegular() && e.Describes(st, indexWritten) && b.untouched(path, st) {
			b.mu.Lock()
			b.clean[path] = cleanFile{st.Mode, st.Ino, st.Size, st.Ctime, e.Object}
			b.mu.Unlock()
		} else if !st.Exists() && b.untouched(path, st) {
			b.put(path, overlay.Version{})
		} else {
			b.keep(path, st)
		}
	}
}

// keep remembers a directory, or the content of a file that fits in the budget.
func (b *baseline) keep(path string, st fsx.Stat) {
	if st.IsDir() && b.untouched(path, st) {
		b.put(path, overlay.Version{Mode: st.Mode, Ino: st.Ino, Mtime: st.Mtime})
	}
	if !st.IsRegular() || st.Size > min(b.budget, overlay.MaxText) || !b.untouched(path, st) {
		return
	}
	data, err := fsx.ReadFile(fsx.Disk, path)
	if err != nil || fsx.Probe(path).Ctime != st.Ctime {
		return
	}
	v := overlay.WithData(st.Mode, data)
	v.Ino = st.Ino
	v.Ctime = st.Ctime
	v.Mtime = st.Mtime
	b.put(path, v)
	b.budget -= st.Size
}

func (b *baseline) put(path string, v overlay.Version) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept[path] = v
}

// directories returns the inodes of the directories taken so far, by path.
func (b *baseline) directories() map[string]uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	inodes := map[string]uint64{}
	for path, v := range b.kept {
		if v.Mode.IsDir() {
			inodes[path] = v.Ino
		}
	}
	return inodes
}

// dirty returns the paths of the files that were not known to be as git's index has them.
func (b *baseline) dirty() (paths []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for path, v := range b.kept {
		if !v.Mode.IsDir() {
			paths = append(paths, path)
		}
	}
	return paths
}

// lookup returns what a path held when the run began, and whether that is known.
func (b *baseline) lookup(path string) (overlay.Version, bool) {
	b.mu.Lock()
	c, wasClean := b.clean[path]
	kept, wasKept := b.kept[path]
	b.mu.Unlock()
	if !wasClean || c.size > overlay.MaxText {
		return kept, wasKept
	}
	v, st, err := overlay.Real(path, overlay.Version{})
	if err == nil && st.Ino == c.ino && fsx.Probe(path).Ctime == c.ctime {
		return v, true
	}
	// The working file was either the blob as it is, or the blob after git's filters. The size says which.
	object := hex.EncodeToString([]byte(c.object))
	for _, how := range [][]string{{"blob"}, {"--filters", "--path=" + path[len(b.repo.Top)+1:]}} {
		args := slices.Concat([]string{"cat-file"}, how, []string{object})
		data, err := b.repo.Git().Run(context.Background(), nil, args...)
		if err == nil && int64(len(data)) == c.size {
			return overlay.WithData(c.mode, []byte(data)), true
		}
	}
	return overlay.Version{}, false
}
