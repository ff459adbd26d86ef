package gitmerge

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// history answers questions about the objects of a repository and a workspace together. It remembers git's answers.
type history struct {
	ctx     context.Context
	repo    gitrepo.Repo
	path    string          // the git directory that has the objects
	entries []overlay.Entry // the workspace's
	preview *preview        // nil until the first question
	answers map[string]answer
	quick   *gitrepo.Shortcut // may be nil
}

type answer struct {
	out string
	err error
}

// newHistory returns the history of the git directory at path, with the objects among entries. The caller closes it.
func newHistory(ctx context.Context, r gitrepo.Repo, path string, entries []overlay.Entry) *history {
	h := &history{ctx: ctx, repo: r, path: path, entries: entries, answers: map[string]answer{}}
	h.quick = shortcutFor(ctx, path, entries)
	return h
}

// shortcutFor returns the Shortcut for the git directory at path, with the objects among entries; nil if there is none.
func shortcutFor(ctx context.Context, path string, entries []overlay.Entry) *gitrepo.Shortcut {
	if changed(entries, path+"/shallow") != nil || changed(entries, path+"/"+gitdir.Alternates) != nil {
		return nil
	}
	return gitrepo.ShortcutFor(ctx, path, func(object string) string {
		e := overlay.Find(entries, gitrepo.LoosePath(path+"/objects", object))
		if e == nil || !e.After.Mode.IsRegular() {
			return ""
		}
		return e.After.Source.File()
	})
}

func (h *history) close() {
	if h.preview != nil {
		h.preview.close()
	}
}

// prepare makes the preview, if there is none yet. object is any object's name, whose length tells which hash is in
// use.
func (h *history) prepare(object string) (err error) {
	if h.preview == nil {
		// A task's alternates could name a repository that is hidden from the task.
		entries := without(h.entries, map[string]bool{h.path + "/" + gitdir.Alternates: true})
		h.preview, err = newPreview(h.repo, h.path, entries, len(object)/2)
	}
	return err
}

// ask runs git, once for each question. object is as for prepare.
func (h *history) ask(object string, input []byte, args ...string) (string, error) {
	question := strings.Join(args, " ") + string(input)
	if known, asked := h.answers[question]; asked {
		return known.out, known.err
	}
	if err := h.prepare(object); err != nil {
		return "", err
	}
	out, err := h.preview.plain.Run(h.ctx, input, args...)
	h.answers[question] = answer{out, err}
	return out, err
}

// Contains reports whether ancestor is in the history of commit, commit included; false if git can't say.
func (h *history) Contains(commit, ancestor string) bool {
	if !gitstate.IsObjectName(commit) || !gitstate.IsObjectName(ancestor) {
		return false
	}
	if commit == ancestor {
		return true
	}
	if common, ok := h.quick.MergeBase(commit, ancestor); ok {
		return common == ancestor
	}
	_, err := h.ask(commit, nil, "merge-base", "--is-ancestor", ancestor, commit)
	return err == nil
}

// has reports whether an object exists.
func (h *history) has(object string) bool {
	_, err := h.ask(object, nil, "cat-file", "-e", object)
	return err == nil
}

// MergeBase is mergeBase for callers that treat a failure of git as no common commit.
func (h *history) MergeBase(a, b string) string {
	common, _ := h.mergeBase(a, b)
	return common
}

// commitOf returns the commit that an annotated tag points to. Any other object is returned unchanged.
func (h *history) commitOf(object string) string {
	commit, err := h.ask(object, nil, "rev-parse", "--verify", object+"^{commit}")
	if err != nil {
		return object
	}
	return strings.TrimSpace(commit)
}

// mergeBase returns the latest common ancestor of two commits; "" if there is none.
func (h *history) mergeBase(a, b string) (string, error) {
	if !gitstate.IsObjectName(a) || !gitstate.IsObjectName(b) {
		return "", nil
	}
	if common, ok := h.quick.MergeBase(a, b); ok {
		return common, nil
	}
	out, err := h.ask(a, nil, "merge-base", a, b)
	if gitcmd.ExitedWith(err, 1) {
		return "", nil
	}
	return strings.TrimSpace(out), err
}

// peeled returns, for each annotated tag among objects, the object that it leads to.
func (h *history) peeled(objects []string) map[string]string {
	peeled := map[string]string{}
	if len(objects) == 0 {
		return peeled
	}
	var questions []string
	for _, object := range objects {
		questions = append(questions, object+"^{} "+object)
	}
	// A git that fails is reported by checkObjects.
	out, _ := h.ask(objects[0], gitcmd.Lines(questions), "cat-file", "--batch-check=%(objectname) %(rest)")
	for line := range strings.Lines(out) {
		target, object, _ := strings.Cut(strings.TrimSpace(line), " ")
		if gitstate.IsObjectName(object) && target != object {
			peeled[object] = target
		}
	}
	return peeled
}

// treeChange is the files that differ between two commits, with each commit's index entries for those files.
type treeChange struct {
	names    []string // sorted
	from, to index.Index
}

// compare returns what differs between two commits. Either commit may be "", which has no files. names, if given,
// limits the comparison.
func (h *history) compare(from, to string, names ...string) (c treeChange, _ error) {
	if from == to {
		return c, nil
	}
	changes, err := h.changes(from, to, names)
	if err != nil {
		return c, err
	}
	c.from.HashSize = len(cmp.Or(from, to)) / 2
	c.to.HashSize = c.from.HashSize
	for _, change := range changes {
		c.names = append(c.names, change.Name)
		addListed(&c.from, change.Name, change.Old)
		addListed(&c.to, change.Name, change.New)
	}
	slices.Sort(c.names)
	c.from.Sort()
	c.to.Sort()
	if !c.from.IsSound() || !c.to.IsSound() {
		return treeChange{}, errors.New("a commit has a path that leads out of the working tree")
	}
	return c, nil
}

// changes is compare, in git's terms.
func (h *history) changes(from, to string, names []string) ([]gitrepo.RawChange, error) {
	if len(names) == 0 {
		if changes, ok := h.quick.Between(from, to); ok {
			return changes, nil
		}
	}
	known := cmp.Or(from, to)
	empty := gitrepo.EmptyTreeLike(known)
	args := []string{"--literal-pathspecs", "diff-tree", "-r", "-z", "--no-abbrev", "--no-renames"}
	args = append(args, cmp.Or(from, empty), cmp.Or(to, empty), "--")
	out, err := h.ask(known, nil, append(args, names...)...)
	return gitrepo.ParseRawDiff(out), err
}

// addListed adds one side of a change to an index, unless that side has no file.
func addListed(x *index.Index, name string, blob gitrepo.BlobName) {
	if raw, _ := hex.DecodeString(blob.Object); blob.Mode != 0 {
		x.Entries = append(x.Entries, index.NewEntry(name, blob.Mode, string(raw)))
	}
}

// blob returns a staged file as git stores it. The blob goes through no filter, since a task may have made it.
func (h *history) blob(e index.Entry) (overlay.Version, error) {
	object := e.Hex()
	dirs := []string{h.path + "/objects"}
	if own := overlay.Find(h.entries, gitrepo.LoosePath(dirs[0], object)); own != nil && own.After.Source.File() != "" {
		dirs = append(dirs, fsx.Parent(fsx.Parent(own.After.Source.File()))) // in one of the workspace's layers
	}
	names := []gitrepo.BlobName{{Object: object, Mode: fsx.Regular | e.Mode().Perm()}}
	if blobs, ok := gitrepo.ReadLoose(names, dirs...); ok {
		return blobs[0], nil
	}
	answer, err := h.ask(object, nil, "cat-file", "-s", object)
	if err != nil {
		return overlay.Version{}, err
	}
	if size, _ := strconv.Atoi(strings.TrimSpace(answer)); size > overlay.MaxText {
		return overlay.Version{}, errors.New("a staged file is too large")
	}
	content, err := h.ask(object, nil, "cat-file", "blob", object)
	return overlay.WithData(e.Mode(), []byte(content)), err
}

// text returns the content of a staged file, if it is text and can be read.
func (h *history) text(e index.Entry) (data []byte, isText bool) {
	v, err := h.blob(e)
	return v.Source.Data, err == nil && overlay.IsText(v.Source.Data)
}

// checkOut returns files of the user's commits by name, as the user's own git would write them in r, through its
// filters.
func (h *history) checkOut(r gitrepo.Repo, files index.Index) (map[string]overlay.Version, error) {
	const mostShared = 256 << 10
	if len(files.Entries) == 0 {
		return map[string]overlay.Version{}, nil
	}
	key := fmt.Sprintf("checkout %q %x", r.Top, fsx.HashBytes(files.Encode()))
	versions, err := gitrepo.Shared(h.ctx, key, func() (map[string]overlay.Version, error) {
		return h.runCheckout(r, files)
	})
	size := int64(0)
	for _, v := range versions {
		size += v.Size
	}
	if err != nil || size > mostShared {
		gitrepo.Forget(h.ctx, key)
	}
	return maps.Clone(versions), err
}

func (h *history) runCheckout(r gitrepo.Repo, files index.Index) (map[string]overlay.Version, error) {
	versions := map[string]overlay.Version{}
	if err := h.prepare(files.Entries[0].Hex()); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(h.preview.scratch, "checkout")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := os.WriteFile(dir+"/index", files.Encode(), 0o600); err != nil {
		return nil, err
	}
	git := r.Git("GIT_INDEX_FILE="+dir+"/index", h.preview.borrowing)
	_, err = git.Run(h.ctx, nil, "checkout-index", "--all", "--force", "--prefix="+dir+"/files/")
	for i := 0; err == nil && i < len(files.Entries); i++ {
		name := files.Entries[i].Name
		versions[name], err = inMemory(dir + "/files/" + name)
	}
	return versions, err
}

// inMemory reads a file or link into a version that stays readable once the file is deleted.
func inMemory(path string) (overlay.Version, error) {
	st := fsx.Probe(path)
	if st.IsLink() {
		target, err := fsx.Readlink(path)
		return overlay.Version{Mode: st.Mode, Link: target}, err
	}
	data, err := fsx.ReadFile(fsx.Disk, path)
	return overlay.WithData(st.Mode, data), err
}
