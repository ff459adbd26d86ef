package vet

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/overlay"
)

// packer gathers objects of one real repository into packs.
type packer struct {
	ctx      context.Context
	dir      string // the real git directory
	env      []string
	hashSize int
	scratch  string // an empty repository, in which git runs
	// stage holds the new files. It lies among the layers, so that a layer can link to those files.
	stage   string
	indexes map[string]packIndex // of the packs that the task has so far, by path in the view
	large   []string             // the names of the files of LFS that the gathered objects point to
}

// newPacker returns a packer for a repository that has some roots. The caller closes the packer.
func (v Vetter) newPacker(ctx context.Context, dir string, roots Roots) (p *packer, err error) {
	p = &packer{ctx: ctx, dir: dir, env: v.Env, stage: v.Layers.Path(overlay.NewID())}
	p.indexes = map[string]packIndex{}
	p.hashSize = len(slices.Concat(roots.Tips, roots.Staged)[0]) / 2
	p.scratch, err = gitcmd.NewScratch(p.hashSize)
	if err := cmp.Or(err, fsx.MkdirAll(fsx.Disk, p.stage+"/objects/pack")); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *packer) close() {
	for _, index := range p.indexes {
		index.close()
	}
	_ = os.RemoveAll(p.scratch)          // it is in the system's temporary directory
	_ = fsx.RemoveAll(fsx.Disk, p.stage) // or else the next collection does
}

// git returns a git that reads the real objects and those in more directories, and writes only to the stage.
func (p *packer) git(more ...string) gitcmd.Git {
	return gitcmd.In(p.scratch, p.env,
		"GIT_DIR="+p.scratch, "GIT_OBJECT_DIRECTORY="+p.stage+"/objects",
		"GIT_SHALLOW_FILE="+p.dir+"/shallow", "GIT_GRAFT_FILE="+p.dir+"/info/grafts",
		gitcmd.Borrowing(append(more, p.dir+"/objects")...))
}

// have notes that the task has the packs among some files.
func (p *packer) have(files []overlay.Entry) (err error) {
	for _, e := range files {
		if strings.HasSuffix(e.Path, ".idx") && e.After.Mode.IsRegular() && err == nil {
			p.indexes[e.Path], err = openIndex(e.After.Source.File(), p.hashSize)
		}
	}
	return err
}

// lacking returns the objects that the task does not have so far.
func (p *packer) lacking(objects []string) []string {
	return slices.DeleteFunc(slices.Clone(objects), func(object string) bool {
		for _, index := range p.indexes {
			if index.has(object) {
				return true
			}
		}
		return false
	})
}

// present returns the objects that the real repository has.
func (p *packer) present(objects []string) (found []string, _ error) {
	if len(objects) == 0 {
		return nil, nil
	}
	out, err := p.git().Run(p.ctx, gitcmd.Lines(objects), "cat-file", "--buffer", "--batch-check=%(objectname)")
	for line := range strings.Lines(out) {
		if !strings.HasSuffix(line, " missing\n") {
			found = append(found, strings.TrimSpace(line))
		}
	}
	return found, err
}

// walk returns the objects that roots lead to and that the task lacks. The task has all the history of known.
func (p *packer) walk(git gitcmd.Git, roots, known []string) ([]string, error) {
	revisions := p.lacking(roots)
	if len(revisions) == 0 {
		return nil, nil
	}
	for _, tip := range known {
		revisions = append(revisions, "^"+tip)
	}
	out, err := git.Run(p.ctx, gitcmd.Lines(revisions),
		"rev-list", "--objects", "--no-object-names", "--ignore-missing", "--missing=allow-any", "--stdin")
	return p.lacking(strings.Fields(out)), err
}

// walkWith is walk through a workspace's objects too. It returns only real objects that the workspace does not have
// loose.
func (p *packer) walkWith(own []overlay.Entry, roots, known []string) ([]string, error) {
	objects, links := p.dir+"/objects", p.scratch+"/"+overlay.NewID()
	isOwn := map[string]bool{}
	err := os.Mkdir(links, 0o700)
	for _, e := range own {
		if rest := fsx.Rest(e.Path, objects); e.After.Mode.IsRegular() && !strings.HasPrefix(rest, "/info/") {
			isOwn[strings.ReplaceAll(rest, "/", "")] = true
			err = cmp.Or(err, os.MkdirAll(fsx.Parent(links+rest), 0o700), os.Symlink(e.After.Source.File(), links+rest))
		}
	}
	if err != nil {
		return nil, err
	}
	found, err := p.walk(p.git(links), roots, known)
	if err != nil && !gitcmd.ExitedWith(err, 128) { // a task that has broken its history must be able to mend it
		return nil, err
	}
	return p.present(slices.DeleteFunc(found, func(object string) bool { return isOwn[object] }))
}

// history returns packs with what the task lacks of the history of tips, and the number of those objects. The task has
// all the history of known.
func (p *packer) history(tips, known []string) (files []overlay.Entry, count int, _ error) {
	objects, err := p.walk(p.git(), tips, known)
	if err != nil {
		return nil, 0, err
	}
	if err := p.notePointers(objects); err != nil {
		return nil, 0, err
	}
	sorted := slices.Sorted(slices.Values(objects))
	for _, name := range realPacks(p.dir) {
		shared, err := p.share(name, sorted)
		if err := cmp.Or(err, p.have(shared)); err != nil {
			return nil, 0, err
		}
		files = append(files, shared...)
	}
	rest, err := p.pack(p.lacking(objects))
	return append(files, rest...), len(objects), err
}

// realPacks returns the names of a repository's packs, without their extensions.
func realPacks(dir string) (packs []string) {
	names, _ := fsx.Disk.ReadDir(dir + "/objects/pack") // there may be no packs
	for _, name := range names {
		if pack, isIndex := strings.CutSuffix(name, ".idx"); isIndex && !strings.HasPrefix(name, ".tmp-") {
			packs = append(packs, pack)
		}
	}
	return packs
}

// share returns the files of a real pack, if the task may have the whole pack: each object is among the sorted
// allowed ones, or the pack came from the remote of a partial clone.
func (p *packer) share(name string, allowed []string) (files []overlay.Entry, _ error) {
	pack := p.dir + "/objects/pack/" + name
	if _, isShared := p.indexes[pack+".idx"]; isShared {
		return nil, nil
	}
	extensions := []string{".idx", ".pack"}
	if fsx.Probe(pack + ".promisor").Exists() {
		extensions = append(extensions, ".promisor")
	} else if !listsOnly(pack+".idx", p.hashSize, allowed) {
		return nil, nil
	}
	for _, extension := range extensions {
		e, err := p.linked(pack + extension)
		if errors.Is(err, os.ErrNotExist) || err == nil && !e.After.Mode.IsRegular() {
			return nil, nil // git gc has just moved the objects
		}
		if err != nil {
			return nil, err
		}
		if extension == ".promisor" {
			e.After = overlay.WithData(0o444, nil) // only its name counts
		}
		files = append(files, e)
	}
	return files, nil
}

// staged returns a pack with what the task lacks of an index's blobs and trees.
func (p *packer) staged(roots []string) ([]overlay.Entry, error) {
	objects, err := p.walk(p.git(), roots, nil)
	if err := cmp.Or(err, p.notePointers(objects)); err != nil {
		return nil, err
	}
	return p.pack(objects)
}

// pack has git copy real objects into a new pack, and returns its files. Git keeps the deltas that it has, and looks
// for no others. The name is none that git would choose, so a task's git gc never takes the pack for its own.
func (p *packer) pack(objects []string) (files []overlay.Entry, _ error) {
	if len(objects) == 0 {
		return nil, nil
	}
	names, err := p.git().Run(p.ctx, gitcmd.Lines(objects), "pack-objects", "--quiet", "--window=0", "--compression=1",
		"--delta-base-offset", "--index-version=2", p.stage+"/vetted")
	if err != nil {
		return nil, err
	}
	for _, name := range strings.Fields(names) {
		for _, file := range []string{"/vetted-" + name + ".idx", "/vetted-" + name + ".pack"} {
			e, err := entryFor(p.dir+"/objects/pack"+file, p.stage+file)
			if err != nil {
				return nil, err
			}
			files = append(files, e)
		}
	}
	return files, p.have(files)
}

// linked returns the entry that shows a real file which never changes, by a hard link if that can be made.
func (p *packer) linked(path string) (overlay.Entry, error) {
	source := p.stage + "/" + fsx.Base(path)
	if fsx.HardLink(path, source) != nil {
		source = path // the layer gets a copy
	}
	return entryFor(path, source)
}

// entryFor returns the entry that shows the file source at path. The entry has no time: git gives a pack a new time
// whenever it finds an object there, and a layer copies a file whose time is not the wanted one.
func entryFor(path, source string) (overlay.Entry, error) {
	v, err := overlay.Describe(fsx.Source{Rel: source}, fsx.Probe(source))
	v = overlay.Version{Mode: v.Mode, Size: v.Size, Hash: v.Hash, Source: v.Source}
	return overlay.Entry{Path: path, After: v}, err
}
