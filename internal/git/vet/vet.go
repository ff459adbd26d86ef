package vet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/overlay"
)

// Vetter vets the repositories of one project. The caller must keep layers from being collected.
type Vetter struct {
	Layers  overlay.Store
	Cache   string   // the directory for the notes that name the layers
	Stashes string   // the file that remembers which stashes are tainted
	Boot    string   // identifies this boot
	Env     []string // the user's environment, in which git runs
	// IsSecret reports whether an untracked file is to be hidden. read returns the file's content.
	IsSecret func(name string, read func() string) bool
	// Hides reports whether the user's own patterns hide a file of the git directory dir, tracked or not. Patterns
	// identifies those patterns, and is "" if there are none.
	Hides    func(dir, name string) bool
	Patterns string
	Notify   func(message string)
}

// Roots are the objects that a state of git names. Both lists are sorted, and in hex.
type Roots struct {
	Tips   []string // named by refs and logs
	Staged []string // named by an index
}

// note is a file in Vetter.Cache. Its first line is the layer's ID, which keeps the layer from being collected. The
// rest is this struct as JSON.
type note struct {
	Layer overlay.Layer
	Key   string   // a digest of what the layer was made from
	Tips  []string // of the base: the roots whose history it has
	Large []string // the names of the files of LFS that the layer's objects point to

	files []overlay.Entry
}

// recall returns the note in a file; zero unless the note has the given key and its layer is still there.
func (v Vetter) recall(file, key string) (n note) {
	data, _ := fsx.ReadFile(fsx.Disk, file)
	_, rest, _ := bytes.Cut(data, []byte("\n"))
	err := json.Unmarshal(rest, &n)
	if err == nil && n.Key == key {
		n.files, err = v.Layers.Entries(n.Layer)
	}
	if err != nil || n.Key != key {
		return note{}
	}
	return n
}

// write replaces a note. If that fails, the next call makes the layer again.
func (n note) write(file string) {
	data, _ := json.Marshal(n)
	_ = fsx.ReplaceFile(file, slices.Concat([]byte(n.Layer.ID+"\n"), data), 0o600, false)
}

func digest(values ...any) string {
	return fmt.Sprintf("%.12x", fsx.HashBytes(fmt.Appendln(nil, values...)))
}

// The top joins the base once it is too large to make again for each commit. A base of too many files starts afresh.
const (
	mostTopObjects = 500
	mostTopBytes   = 8 << 20
	mostBaseFiles  = 200
)

// Files returns the packs for the git directory dir, and its files of LFS. They hold all that the roots lead to, and
// nothing that was never committed and is no longer staged.
func (v Vetter) Files(ctx context.Context, dir string, roots Roots) ([]overlay.Entry, error) {
	if len(roots.Tips)+len(roots.Staged) == 0 {
		return nil, nil
	}
	lock, err := v.lock(ctx) // workspaces that start side by side wait for one walk
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	slow := time.AfterFunc(3*time.Second, func() {
		v.Notify("finding which of git's objects the task may read, in " + text.Path(dir))
	})
	defer slow.Stop()
	p, err := v.newPacker(ctx, dir, roots)
	if err != nil {
		return nil, err
	}
	defer p.close()
	base, top, err := v.packs(p, roots)
	if err != nil {
		return nil, err
	}
	large, err := v.large(p, slices.Concat(base.Large, top.Large))
	return slices.Concat(base.files, top.files, large.files), err
}

// noteFile depends on the patterns, since a base keeps a stash that other patterns may hide.
func (v Vetter) noteFile(kind, dir string) string {
	return v.Cache + "/" + kind + "-" + digest(dir+v.Patterns)
}

// packs returns the base and the top for some roots. It makes only what has changed.
func (v Vetter) packs(p *packer, roots Roots) (base, top note, err error) {
	// These two files say where history ends, and so what a tip leads to.
	shallow, _ := fsx.ReadFile(fsx.Disk, p.dir+"/shallow")
	grafts, _ := fsx.ReadFile(fsx.Disk, p.dir+"/info/grafts")
	baseKey := digest(string(shallow), string(grafts), usesLFS(p.dir))
	base = v.recall(v.noteFile("base", p.dir), baseKey)
	wanted := digest(v.Boot, baseKey, roots, realPacks(p.dir))
	if top = v.recall(v.noteFile("top", p.dir), wanted+base.Layer.ID); top.Key != "" {
		return base, top, nil
	}
	left, err := p.present(base.Tips)
	if err != nil {
		return base, top, err
	}
	if len(left) < len(base.Tips) || len(base.files) > mostBaseFiles {
		base = note{}
		_ = fsx.Disk.Remove(v.noteFile("base", p.dir)) // there may be none
	}
	if err := p.have(base.files); err != nil {
		return base, top, err
	}
	history, count, err := p.history(roots.Tips, base.Tips)
	if err == nil && (count > mostTopObjects || sizeOf(history) > mostTopBytes) {
		base.Key = baseKey
		base, err = v.grow(p, base, history, roots.Tips)
		history = nil
	}
	if err != nil {
		return base, top, err
	}
	staged, err := p.staged(roots.Staged)
	if err != nil {
		return base, top, err
	}
	top, err = v.lay(slices.Concat(history, staged))
	if err == nil {
		top.Key = wanted + base.Layer.ID
		top.Large = p.large
		top.write(v.noteFile("top", p.dir))
	}
	return base, top, err
}

// grow returns the base with more files, which hold the rest of the history of tips.
func (v Vetter) grow(p *packer, base note, files []overlay.Entry, tips []string) (note, error) {
	grown, err := v.lay(slices.Concat(base.files, files))
	if err != nil {
		return note{}, err
	}
	grown.Key = base.Key
	grown.Large = slices.Concat(base.Large, p.large)
	p.large = nil
	tips = slices.Concat(base.Tips, tips)
	slices.Sort(tips)
	grown.Tips, err = p.present(slices.Compact(tips)) // a log can name a commit that is long gone
	if err := cmp.Or(err, v.Layers.Sync(overlay.Stack{grown.Layer})); err != nil {
		return note{}, err
	}
	grown.write(v.noteFile("base", p.dir))
	return grown, nil
}

// large returns a layer with the files of LFS that have some names. It reads only those that the last such layer lacks.
func (v Vetter) large(p *packer, names []string) (note, error) {
	paths := storedLarge(p.dir, names)
	last := v.recall(v.noteFile("large", p.dir), "large")
	if slices.EqualFunc(last.files, paths, func(e overlay.Entry, path string) bool { return e.Path == path }) {
		return last, nil
	}
	files, err := p.largeFiles(paths, last.files)
	if err != nil {
		return note{}, err
	}
	next, err := v.lay(files)
	if err == nil {
		err = v.Layers.Sync(overlay.Stack{next.Layer})
	}
	if err == nil {
		next.Key = "large"
		next.write(v.noteFile("large", p.dir))
	}
	return next, err
}

// Missing returns the files of a pack with the real objects that a workspace needs and that its view lacks. The user
// may have unstaged a blob that the task has committed, for one. roots are those of the view's state, and tips are
// those that Files was given. shown has the view's packs so far, and own the workspace's objects.
func (v Vetter) Missing(
	ctx context.Context, dir string, roots Roots, tips []string, shown, own []overlay.Entry,
) ([]overlay.Entry, error) {
	if len(roots.Tips)+len(roots.Staged) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute) // a task wrote some of what git reads
	defer cancel()
	p, err := v.newPacker(ctx, dir, roots)
	if err != nil {
		return nil, err
	}
	defer p.close()
	if err := p.have(shown); err != nil {
		return nil, err
	}
	needed, err := v.neededBy(p, own, slices.Concat(roots.Tips, roots.Staged), tips)
	if err := cmp.Or(err, p.notePointers(needed)); err != nil || len(needed) == 0 {
		return nil, err
	}
	pack, packErr := p.pack(needed)
	large, largeErr := p.largeFiles(storedLarge(dir, p.large), nil)
	if err := cmp.Or(packErr, largeErr); err != nil {
		return nil, err
	}
	laid, err := v.lay(slices.Concat(pack, large))
	return laid.files, err
}

// neededBy is packer.walkWith that never enters a tainted stash. A task could name one, since packed-refs may still
// have a stash's name.
func (v Vetter) neededBy(p *packer, own []overlay.Entry, roots, known []string) ([]string, error) {
	needed, err := p.walkWith(own, roots, known)
	if err != nil || len(needed) == 0 {
		return nil, err
	}
	stashes, err := p.git().Run(p.ctx, gitcmd.Lines(needed),
		"rev-list", "--no-walk", "--merges", "--extended-regexp", "--grep=^(WIP on|On) ", "--stdin")
	if err != nil {
		return nil, err
	}
	tainted, err := v.Tainted(p.ctx, p.dir, strings.Fields(stashes))
	if err != nil || len(tainted) == 0 {
		return needed, err
	}
	return p.walkWith(own, roots, slices.Concat(known, tainted))
}

// lay stores files as a new layer.
func (v Vetter) lay(files []overlay.Entry) (n note, err error) {
	overlay.Sort(files)
	n.Layer, err = v.Layers.Lay(files)
	if err == nil {
		n.files, err = v.Layers.Entries(n.Layer)
	}
	return n, err
}

func (v Vetter) lock(ctx context.Context) (*fsx.Lock, error) {
	if err := fsx.MkdirAll(fsx.Disk, v.Cache); err != nil {
		return nil, err
	}
	lock, err := fsx.OpenLock(v.Cache + ".lock")
	if err != nil {
		return nil, err
	}
	return lock, lock.Wait(ctx, fsx.Exclusive, func() error { return nil })
}

func sizeOf(files []overlay.Entry) (size int64) {
	for _, e := range files {
		size += e.After.Size
	}
	return size
}
