package gitmerge

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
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

// history answers questions about the objects of a repository and a workspace together.
type history struct {
	ctx     context.Context
	open    func(hashSize int) (*preview, error)
	preview *preview // nil until the first question
	answers map[string]answer
}

type answer struct {
	out string
	err error
}

// newHistory returns that of the repository at a path. It must be closed.
func newHistory(ctx context.Context, r gitrepo.Repo, path string, entries []overlay.Entry) *history {
	open := func(hashSize int) (*preview, error) {
		// A task's alternates could name a repository that is hidden from it.
		return newPreview(r, path, without(entries, map[string]bool{path + "/" + gitdir.Alternates: true}), hashSize)
	}
	return &history{ctx: ctx, open: open, answers: map[string]answer{}}
}

func (h *history) close() {
	if h.preview != nil {
		h.preview.close()
	}
}

// prepare makes the preview. object is any of the repository's names, for its length.
func (h *history) prepare(object string) (err error) {
	if h.preview == nil {
		h.preview, err = h.open(len(object) / 2)
	}
	return err
}

// ask runs git about an object, once for each question.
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

// Contains reports whether commit is ancestor, or comes after it. If git can't say, it does not.
func (h *history) Contains(commit, ancestor string) bool {
	if !gitstate.IsObjectName(commit) || !gitstate.IsObjectName(ancestor) {
		return false
	}
	if commit == ancestor {
		return true
	}
	_, err := h.ask(commit, nil, "merge-base", "--is-ancestor", ancestor, commit)
	return err == nil
}

// MergeBase is mergeBase where a git that fails is as good as no common commit.
func (h *history) MergeBase(a, b string) string {
	common, _ := h.mergeBase(a, b)
	return common
}

// commitOf returns the commit that an annotated tag is of, and any other object as it is.
func (h *history) commitOf(object string) string {
	commit, err := h.ask(object, nil, "rev-parse", "--verify", object+"^{commit}")
	if err != nil {
		return object
	}
	return strings.TrimSpace(commit)
}

// mergeBase returns the latest commit that two have in common; "" if there is none.
func (h *history) mergeBase(a, b string) (string, error) {
	if !gitstate.IsObjectName(a) || !gitstate.IsObjectName(b) {
		return "", nil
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
	// A git that fails is reported by examine.
	out, _ := h.ask(objects[0], gitcmd.Lines(questions), "cat-file", "--batch-check=%(objectname) %(rest)")
	for line := range strings.Lines(out) {
		target, object, _ := strings.Cut(strings.TrimSpace(line), " ")
		if gitstate.IsObjectName(object) && target != object {
			peeled[object] = target
		}
	}
	return peeled
}

// treeChange is the paths that differ between two commits, with what each commit has at those.
type treeChange struct {
	names    []string // sorted
	from, to index.Index
}

// compare returns what differs between two commits, of which one may be "" for no files.
// names limits that to some paths.
func (h *history) compare(from, to string, names ...string) (c treeChange, _ error) {
	if from == to {
		return c, nil
	}
	known := cmp.Or(from, to)
	empty := hex.EncodeToString(hashObject(len(known)/2, "tree", nil))
	args := []string{"--literal-pathspecs", "diff-tree", "-r", "-z", "--no-abbrev", "--no-renames"}
	args = append(args, cmp.Or(from, empty), cmp.Or(to, empty), "--")
	out, err := h.ask(known, nil, append(args, names...)...)
	if err != nil {
		return c, err
	}
	c.from.HashSize = len(known) / 2
	c.to.HashSize = c.from.HashSize
	for pair := range slices.Chunk(strings.Split(out, "\x00"), 2) {
		fields := strings.Fields(strings.TrimPrefix(pair[0], ":")) // two modes, two objects and a letter
		if len(fields) != 5 || len(pair) != 2 {
			continue
		}
		c.names = append(c.names, pair[1])
		addListed(&c.from, pair[1], fields[0], fields[2])
		addListed(&c.to, pair[1], fields[1], fields[3])
	}
	slices.Sort(c.names)
	c.from.Sort()
	c.to.Sort()
	if !c.from.IsSound() || !c.to.IsSound() {
		return treeChange{}, errors.New("a commit has a path that leads out of the working tree")
	}
	return c, nil
}

// addListed adds an entry whose mode and object are as git prints them. Mode 0 is none.
func addListed(x *index.Index, name, mode, object string) {
	bits, _ := strconv.ParseUint(mode, 8, 32)
	raw, _ := hex.DecodeString(object)
	if bits != 0 {
		x.Entries = append(x.Entries, index.NewEntry(name, fsx.Mode(bits), string(raw)))
	}
}

// blob returns a staged file as git stores it. No filter sees it, since a task may have made it.
func (h *history) blob(e index.Entry) (overlay.Version, error) {
	object := e.Hex()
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

// checkOut returns files of the user's commits by name, as the user's own git would write them in r.
func (h *history) checkOut(r gitrepo.Repo, files index.Index) (map[string]overlay.Version, error) {
	versions := map[string]overlay.Version{}
	if len(files.Entries) == 0 {
		return versions, nil
	}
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

// inMemory returns a version that outlasts its file.
func inMemory(path string) (overlay.Version, error) {
	st := fsx.Probe(path)
	if st.IsLink() {
		target, err := fsx.Readlink(path)
		return overlay.Version{Mode: st.Mode, Link: target}, err
	}
	data, err := fsx.ReadFile(fsx.Disk, path)
	return overlay.WithData(st.Mode, data), err
}
