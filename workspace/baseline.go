//go:build linux

package workspace

import (
	"context"
	"encoding/hex"
	"io"
	"os"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/overlay"
	"golang.org/x/sys/unix"
)

// baseline remembers what the project held when a run began, for the files that
// the user edits before the task first touches them. Git's blob will do only
// for a file known to have been clean: had it an uncommitted line that the user
// then removed, a merge from the blob would bring the line back.
type baseline struct {
	project *Project
	repo    gitstate.Repo
	start   int64
	// pinned holds git's own files open. Git replaces them, so these keep the old content.
	pinned map[string]*os.File
	clean  map[string]cleanFile
	kept   map[string]overlay.Version
	budget int64

	untouched func(path string, st fsx.Stat) bool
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

func (p *Project) newBaseline(start int64) *baseline {
	b := &baseline{project: p, repo: p.repo(), start: start, pinned: map[string]*os.File{}, budget: baselineBytes}
	if b.repo.Top != "" {
		for _, path := range []string{b.repo.Dir + "/index", b.repo.Dir + "/HEAD", b.repo.Common + "/packed-refs", b.repo.Common + "/logs/refs/stash"} {
			if f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
				b.pinned[path] = f
			}
		}
	}
	return b
}

func (b *baseline) close() {
	for _, f := range b.pinned {
		f.Close()
	}
}

// take looks at the project. Each file counts only if it is still as it was at the start.
func (b *baseline) take(ctx context.Context, scanner *overlay.Scanner) {
	b.untouched = scanner.Untouched()
	b.clean, b.kept = map[string]cleanFile{}, map[string]overlay.Version{}
	walk := func(dir string) {
		visited := 0
		_ = fsx.Walk(dir, func(path string, st fsx.Stat) bool { // what can't be read has no base
			if visited++; visited < baselineFiles {
				b.keep(path, st)
			}
			return ctx.Err() == nil && visited < baselineFiles && fsx.Base(path) != "node_modules" && path != b.project.state
		})
	}
	if b.repo.Top == "" {
		walk(b.project.root)
		return
	}
	walk(b.repo.Common + "/refs")
	written := fsx.Probe(b.repo.Dir + "/index").Mtime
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
		if st := fsx.Probe(path); st.IsRegular() && e.Describes(st, written) && b.untouched(path, st) {
			b.clean[path] = cleanFile{st.Mode, st.Ino, st.Size, st.Ctime, e.Object}
		} else {
			b.keep(path, st)
		}
	}
	untracked, _ := b.repo.Git().List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	for _, name := range untracked[:min(len(untracked), baselineFiles)] {
		b.keep(b.repo.Top+"/"+name, fsx.Probe(b.repo.Top+"/"+name))
	}
}

func (b *baseline) keep(path string, st fsx.Stat) {
	if st.IsDir() && b.untouched(path, st) {
		b.kept[path] = overlay.Version{Mode: st.Mode, Ino: st.Ino, Mtime: st.Mtime}
	}
	if !st.IsRegular() || st.Size > min(b.budget, overlay.MaxText) || !b.untouched(path, st) {
		return
	}
	if data, err := fsx.ReadFile(fsx.Disk, path); err == nil && fsx.Probe(path).Ctime == st.Ctime {
		v := overlay.WithData(st.Mode, data)
		v.Ino, v.Ctime, v.Mtime = st.Ino, st.Ctime, st.Mtime
		b.kept[path], b.budget = v, b.budget-st.Size
	}
}

func (b *baseline) lookup(path string) (overlay.Version, bool) {
	if f := b.pinned[path]; f != nil {
		info, err := f.Stat()
		if err != nil || info.ModTime().UnixNano() >= b.start {
			return overlay.Version{}, false
		}
		data, err := io.ReadAll(io.NewSectionReader(f, 0, info.Size()))
		return overlay.WithData(fsx.Mode(info.Mode().Perm()), data), err == nil
	}
	c, wasClean := b.clean[path]
	if !wasClean || c.size > overlay.MaxText {
		v, ok := b.kept[path]
		return v, ok
	}
	if v, st, err := overlay.Real(path, overlay.Version{}); err == nil && st.Ino == c.ino && fsx.Probe(path).Ctime == c.ctime {
		return v, true
	}
	// The working file is the blob as it is, or the blob after filters. Its size says which.
	object := hex.EncodeToString([]byte(c.object))
	for _, how := range [][]string{{"blob"}, {"--filters", "--path=" + path[len(b.repo.Top)+1:]}} {
		data, err := b.repo.Git().Run(context.Background(), nil, append(append([]string{"cat-file"}, how...), object)...)
		if err == nil && int64(len(data)) == c.size {
			return overlay.WithData(c.mode, []byte(data)), true
		}
	}
	return overlay.Version{}, false
}
