package staged

import (
	"context"
	"encoding/hex"
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Commit is what is about to be committed. Each of its files has three forms, which attributes can make differ. The
// gate judges the blob, the checks see what a checkout would write, and fixes go into the working file.
type Commit struct {
	gitrepo.Repo
	IndexPath string // not always the repository's own: git commit -a and git commit FILE use another
	Index     index.Index

	// Changes lead from the blobs of the parent commit to the staged ones. An LFS pointer stands for its file.
	Changes []overlay.Entry
	// View has the entries that turn the working tree into a checkout of the index. Ignored files stay.
	View []overlay.Entry

	indexData   []byte
	indexStat   fsx.Stat
	git         gitcmd.Git
	scratch     string
	staged      []gitrepo.RawChange
	conversions map[string]gitrepo.Conversion
	edited      []string                   // sorted; the files with unstaged edits
	same        map[string]overlay.Version // converted files whose working copies are as a checkout would write them
}

// ErrUnmerged means that the index has conflicts.
var ErrUnmerged = errors.New("the index has unmerged paths")

// Reading has the options of Read.
type Reading struct {
	Index   string // the path of the index file
	Scratch string // a directory for content that is in no working file
	Base    string // the commit or tree to compare the index with; default HEAD
	// View asks for Commit.View. With Untracked, the view keeps untracked files.
	View, Untracked bool
}

// Read compares an index with the base commit and, if how.View is set, with the working tree.
func Read(ctx context.Context, r gitrepo.Repo, how Reading) (*Commit, error) {
	git := r.FetchingGit("GIT_INDEX_FILE="+how.Index, "GIT_NO_REPLACE_OBJECTS=1")
	c := &Commit{Repo: r, IndexPath: how.Index, git: git, scratch: how.Scratch}
	var working workingTree
	var group errgroup.Group
	group.Go(func() error { return c.readStaged(ctx, how) })
	group.Go(func() (err error) {
		if err := c.readIndex(); err != nil || !how.View {
			return err
		}
		working, err = c.readWorkingTree(ctx, how)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(c.Index.Entries, index.Entry.IsUnmerged) {
		return nil, ErrUnmerged
	}
	for i := range c.Changes {
		e := &c.Changes[i]
		e.Before = c.Published(e.Before, e.Path)
		e.After = c.Published(e.After, e.Path)
	}
	if !how.View {
		return c, nil
	}
	return c, c.buildView(ctx, working)
}

func (c *Commit) readIndex() error {
	st := fsx.Probe(c.IndexPath)
	if !st.Exists() {
		return nil
	}
	data, err := fsx.ReadFile(fsx.Disk, c.IndexPath)
	if err != nil {
		return err
	}
	c.indexData = data
	c.indexStat = st
	c.Index, err = c.ParseIndex(data)
	return err
}

// indexFile returns the index file as it was read; zero if there is none.
func (c *Commit) indexFile() overlay.Version {
	if !c.indexStat.Exists() {
		return overlay.Version{}
	}
	v := overlay.WithData(c.indexStat.Mode, c.indexData)
	v.Mtime = c.indexStat.Mtime
	return v
}

func (c *Commit) readStaged(ctx context.Context, how Reading) (err error) {
	compared := []string{"--cached", "--ita-invisible-in-index", "--no-relative"}
	if how.Base != "" {
		compared = append(compared, how.Base, "--")
	}
	c.staged, err = gitrepo.RawDiff(ctx, c.git, append([]string{"diff"}, compared...)...)
	if err != nil {
		return err
	}
	if c.isPartial() {
		// This fetches the blobs all at once. Reading them would ask for each by itself.
		args := append([]string{"diff", "--shortstat", "--no-renames", "--no-ext-diff", "--no-textconv"}, compared...)
		if _, err := c.git.Run(ctx, nil, args...); err != nil {
			return errors.Join(ErrNotFetched, err)
		}
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		c.Changes, err = gitrepo.ReadChanges(ctx, c.git, c.Top, c.staged, c.scratch, c.Common+"/objects")
		overlay.Sort(c.Changes)
		return err
	})
	if how.View {
		group.Go(func() (err error) {
			c.conversions, err = gitrepo.Conversions(ctx, c.git, namesOf(c.staged), "--cached")
			return err
		})
	}
	return group.Wait()
}

func namesOf(changes []gitrepo.RawChange) (names []string) {
	for _, change := range changes {
		names = append(names, change.Name)
	}
	return names
}

// ErrNotFetched means that a partial clone lacks blobs, and can't get them.
var ErrNotFetched = errors.New("this partial clone lacks files that are needed")

func (c *Commit) isPartial() bool {
	names, _ := fsx.Disk.ReadDir(c.Common + "/objects/pack") // without packs it is not
	return slices.ContainsFunc(names, func(name string) bool { return filepath.Ext(name) == ".promisor" })
}

// committed reports whether the commit has a file or link at name.
func (c *Commit) committed(name string) bool {
	if change := overlay.Find(c.Changes, c.Top+"/"+name); change != nil {
		return change.After.Mode.Exists() // a sparse index may have only its directory
	}
	found := c.Index.Lookup(name)
	if len(found) != 1 || found[0].IsIntended() {
		return false
	}
	mode := found[0].Mode()
	return mode.IsRegular() || mode.IsLink()
}

// Fixed returns the blob that a staged file would have with the content edited, in the form that Changes uses. It adds
// no object to the repository.
func (c *Commit) Fixed(ctx context.Context, name string, edited overlay.Version) (overlay.Version, error) {
	blob, err := c.Blob(ctx, name, c.conversion(name), edited, c.scratch)
	return c.Published(blob, edited.Source.File()), err
}

// Store writes edited content for a staged file to the repository, as git add would, and returns the raw object name.
func (c *Commit) Store(ctx context.Context, name string, edited overlay.Version) (string, error) {
	object, err := gitrepo.Store(ctx, c.Git(), name, c.conversion(name), edited)
	raw, _ := hex.DecodeString(object) // git wrote it
	return string(raw), err
}

func (c *Commit) conversion(name string) gitrepo.Conversion {
	return c.conversions[name].Over(overlay.Find(c.Changes, c.Top+"/"+name).After)
}

// IsEmptyWith reports whether there would be nothing to commit if the index had the given raw objects, by file name.
func (c *Commit) IsEmptyWith(ctx context.Context, objects map[string]string) bool {
	for _, change := range c.staged {
		object := hex.EncodeToString([]byte(objects[change.Name]))
		if change.Old != (gitrepo.BlobName{Object: object, Mode: change.New.Mode}) {
			return false
		}
	}
	if _, err := c.git.Line(ctx, "rev-parse", "-q", "--verify", "MERGE_HEAD"); err == nil {
		return false // a merge is worth committing even so
	}
	withSubmodules, err := c.git.List(ctx,
		"diff", "--cached", "--name-only", "-z", "--no-renames", "--ignore-submodules=none")
	return err == nil && len(withSubmodules) == len(c.staged)
}
