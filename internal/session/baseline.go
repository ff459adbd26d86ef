//go:build linux

package session

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// baseline remembers what the project held when a run began, for the files that
// the user edits before the task first touches them. Git's blob will do only
// for a file known to have been clean: had it an uncommitted line that the user
// then removed, a merge from the blob would bring the line back.
type baseline struct {
	project *project.Project
	repo    gitstate.Repo
	start   int64
	// pinned holds git's own files open. Git replaces them, so these keep the old content.
	pinned map[string]*os.File
	absent map[string]bool // those of them that did not exist, such as a packed branch's
	budget int64

	untouched func(path string, st fsx.Stat) bool

	// A task can ask for a checkpoint while these are still being taken.
	taking sync.Mutex
	clean  map[string]cleanFile
	kept   map[string]overlay.Version
}

type cleanFile struct {
	mode        fsx.Mode
	ino         uint64
	size, ctime int64
	object      string
}

// What is kept in memory: bytes in all, and files where there is no git to say which matter.
const (
	baselineBytes = 32 << 20
	baselineFiles = 4000
)

// newBaseline pins at once what says where HEAD is. The user may commit before there is time to take the rest.
func newBaseline(p *project.Project, start int64, untouched func(path string, st fsx.Stat) bool) *baseline {
	repo := p.Repo()
	b := &baseline{
		project:   p,
		repo:      repo,
		start:     start,
		pinned:    map[string]*os.File{},
		absent:    map[string]bool{},
		budget:    baselineBytes,
		untouched: untouched,
		clean:     map[string]cleanFile{},
		kept:      map[string]overlay.Version{},
	}
	if repo.Top == "" {
		return b
	}
	for _, dir := range slices.Compact([]string{repo.Dir, repo.Common}) {
		b.keep(dir, fsx.Probe(dir))
	}
	stashes := repo.Common + "/logs/refs/stash"
	b.keep(stashes, fsx.Probe(stashes)) // git appends to this one, so pinning would not do
	for _, path := range repo.HeadFiles() {
		b.pin(path)
	}
	return b
}

func (b *baseline) pin(path string) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, os.ErrNotExist) {
		b.absent[path] = b.untouched(path, fsx.Stat{})
	}
	if err != nil {
		return
	}
	// These are renamed into place, so the mtime can be older than the change.
	st, err := fsx.StatAt(int(f.Fd()), "")
	if err != nil || st.Ctime >= b.start {
		f.Close()
		return
	}
	b.pinned[path] = f
}

func (b *baseline) close() {
	for _, f := range b.pinned {
		f.Close()
	}
}

// take looks at the project. Each file counts only if it is still as it was at the start.
func (b *baseline) take(ctx context.Context, untouched func(path string, st fsx.Stat) bool) {
	b.untouched = untouched
	if b.repo.Top == "" {
		b.takeTree(ctx, b.project.Root)
		return
	}
	b.takeTree(ctx, b.repo.Common+"/refs")
	b.takeTracked(ctx)
	// If that fails, those have no base.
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
	index, _ := b.repo.Index() // without it there are fewer bases, and so more conflicts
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
			b.taking.Lock()
			b.clean[path] = cleanFile{st.Mode, st.Ino, st.Size, st.Ctime, e.Object}
			b.taking.Unlock()
		} else {
			b.keep(path, st)
		}
	}
}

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
	b.taking.Lock()
	defer b.taking.Unlock()
	b.kept[path] = v
}

// directories returns the inodes of the directories taken so far, by path.
func (b *baseline) directories() map[string]uint64 {
	b.taking.Lock()
	defer b.taking.Unlock()
	inodes := map[string]uint64{}
	for path, v := range b.kept {
		if v.Mode.IsDir() {
			inodes[path] = v.Ino
		}
	}
	return inodes
}

func (b *baseline) lookup(path string) (overlay.Version, bool) {
	if b.absent[path] {
		return overlay.Version{}, true
	}
	if f := b.pinned[path]; f != nil {
		info, err := f.Stat()
		if err != nil || info.ModTime().UnixNano() >= b.start {
			return overlay.Version{}, false
		}
		data, err := io.ReadAll(io.NewSectionReader(f, 0, info.Size()))
		return overlay.WithData(fsx.Mode(info.Mode().Perm()), data), err == nil
	}
	b.taking.Lock()
	c, wasClean := b.clean[path]
	kept, wasKept := b.kept[path]
	b.taking.Unlock()
	if !wasClean || c.size > overlay.MaxText {
		return kept, wasKept
	}
	v, st, err := overlay.Real(path, overlay.Version{})
	if err == nil && st.Ino == c.ino && fsx.Probe(path).Ctime == c.ctime {
		return v, true
	}
	// The working file is the blob as it is, or the blob after filters. Its size says which.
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
