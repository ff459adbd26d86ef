package gitmerge

import (
	"errors"
	"os"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// preview is a scratch repository with the objects that a repository would have after a merge.
type preview struct {
	store   string // the real git directory
	merged  []overlay.Entry
	scratch string
	// real is git in the repository itself, if that exists yet. plain is git in the scratch repository, which has the
	// same objects but knows no remote, and so fetches nothing.
	real, plain gitcmd.Git
	// borrowing is the environment setting that lends those objects to any other git.
	borrowing string
}

// newPreview makes links to exactly the object files that would be there. The workspace's layers can't be used instead,
// because they also hold objects that a later step deleted. The caller closes the preview.
func newPreview(r gitrepo.Repo, store string, merged []overlay.Entry, hashSize int) (*preview, error) {
	scratch, err := gitcmd.NewScratch(hashSize)
	if err != nil {
		return nil, err
	}
	p := &preview{store: store, merged: merged, scratch: scratch}
	lenders, err := p.linkObjects()
	shallow, shallowErr := p.shallowSetting()
	if err := errors.Join(err, shallowErr); err != nil {
		p.close()
		return nil, err
	}
	p.borrowing = gitcmd.Borrowing(append(lenders, scratch+"/objects")...)
	env := append(shallow, "LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1", "GIT_WORK_TREE="+scratch,
		"GIT_OBJECT_DIRECTORY="+scratch+"/objects", gitcmd.Borrowing(lenders...))
	p.plain = r.GitIn(scratch, append(env, "GIT_DIR="+scratch)...)
	p.real = p.plain
	if fsx.Probe(store + "/HEAD").Exists() {
		p.real = r.GitIn(scratch, append(env, "GIT_DIR="+store)...)
	}
	return p, nil
}

func (p *preview) close() { _ = os.RemoveAll(p.scratch) } // it is in the system's temporary directory

// planned returns what a file of the git directory would hold after the merge.
func (p *preview) planned(rel string) ([]byte, error) {
	if e := overlay.Find(p.merged, p.store+"/"+rel); e != nil && !e.Unchanged() {
		return e.After.Read()
	}
	now, _, err := overlay.Real(p.store+"/"+rel, overlay.Version{})
	if err != nil {
		return nil, err
	}
	return now.Read()
}

// linkObjects puts the new objects in the scratch repository, and returns the directories that hold the others.
func (p *preview) linkObjects() (lenders []string, _ error) {
	own := p.store + "/objects"
	alternates, err := p.planned(gitdir.Alternates)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(alternates)) {
		lenders = append(lenders, gitdir.Absolute(own, strings.TrimSpace(line)))
	}
	for _, objects := range append([]string{own}, lenders...) {
		if err := p.linkNew(objects); err != nil {
			return nil, err
		}
	}
	// The real objects are linked too, so as to leave out the real list of alternates.
	real := p.scratch + "/real"
	names, _ := os.ReadDir(own) // a new repository has none
	err = os.Mkdir(real, 0o700)
	for _, name := range names {
		if name.Name() != "info" {
			err = errors.Join(err, os.Symlink(own+"/"+name.Name(), real+"/"+name.Name()))
		}
	}
	return append(lenders, real), err
}

func (p *preview) linkNew(objects string) error {
	made := map[string]bool{}
	for _, e := range overlay.Beneath(p.merged, objects) {
		if !e.After.Mode.IsRegular() || fsx.Beneath(e.Path, objects+"/info") {
			continue
		}
		link := p.scratch + "/objects" + e.Path[len(objects):]
		if dir := fsx.Parent(link); !made[dir] {
			made[dir] = true
			_ = os.MkdirAll(dir, 0o700) // if it fails, so does the link
		}
		if err := linkTo(e.After.Source, link); err != nil && !os.IsExist(err) {
			return err
		}
	}
	return nil
}

func linkTo(content fsx.Source, link string) error {
	if content.Data != nil { // an object that the merge has made
		return os.WriteFile(link, content.Data, 0o400)
	}
	return os.Symlink(content.File(), link)
}

// shallowSetting tells git at which commits history would stop.
func (p *preview) shallowSetting() (env []string, _ error) {
	commits, err := p.planned("shallow")
	if err != nil {
		return nil, err
	}
	file := p.scratch + "/planned-shallow"
	if len(commits) > 0 {
		err = os.WriteFile(file, commits, 0o600)
	}
	return []string{"GIT_SHALLOW_FILE=" + file}, err
}

// Lender lets git read the objects of a repository together with a workspace's, under no configuration that a task
// wrote.
type Lender struct {
	Git gitcmd.Git // runs in an empty repository that has those objects
	// Borrowing is the environment setting that lends the same objects to any other git.
	Borrowing string
	Close     func() // deletes the empty repository
}

// NewLender returns a Lender for the project's repository, whose object names have hashSize bytes.
func NewLender(r gitrepo.Repo, entries []overlay.Entry, hashSize int) (*Lender, error) {
	p, err := newPreview(r, r.Common, entries, hashSize)
	if err != nil {
		return nil, err
	}
	return &Lender{p.plain, p.borrowing, p.close}, nil
}
