//go:build unix

package gitstate

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
	"golang.org/x/sync/errgroup"
)

// Commit is what is about to be committed.
type Commit struct {
	Repo
	IndexPath string // not always the repository's own: git commit -a and PATH use another
	IndexFile overlay.Version
	Index     Index

	// View turns the working tree into the committed tree, ignored files aside.
	View []overlay.Entry
	// Changes lead from the parent commit to the committed tree.
	Changes []overlay.Entry
}

// ErrUnmerged means that the index has conflicts.
var ErrUnmerged = errors.New("the index has unmerged paths")

// Range says what a commit is compared with.
type Range struct {
	All  bool   // nothing: every file is a change
	From string // the merge base with this; default HEAD
}

// rawChange is a line of git diff --raw.
type rawChange struct {
	name, status, oldObject string
	oldMode                 fsx.Mode
}

func (g Git) raw(ctx context.Context, args ...string) (changes []rawChange, _ error) {
	args = slices.Insert(args, 1, "--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff", "--ignore-submodules")
	items, err := g.List(ctx, args...)
	for pair := range slices.Chunk(items, 2) {
		if fields := strings.Fields(pair[0]); len(fields) == 5 && len(pair) == 2 {
			mode, _ := strconv.ParseUint(fields[0][1:], 8, 32)
			changes = append(changes, rawChange{pair[1], fields[4], fields[2], fsx.Mode(mode)})
		}
	}
	return changes, err
}

// ReadCommit compares the index at indexPath with the working tree and with the
// past. Staged content that the working tree lacks is written beneath scratch.
func (r Repo) ReadCommit(ctx context.Context, indexPath, scratch string, span Range) (c *Commit, err error) {
	c = &Commit{Repo: r, IndexPath: indexPath}
	git := r.Git("GIT_INDEX_FILE=" + indexPath)
	var unstaged, staged []rawChange
	var untracked []string
	var group errgroup.Group
	group.Go(func() (err error) {
		unstaged, err = git.raw(ctx, "diff-files")
		return err
	})
	group.Go(func() (err error) {
		untracked, err = git.List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
		return err
	})
	group.Go(func() (err error) {
		if span.From != "" {
			staged, err = git.raw(ctx, "diff", "--cached", "--merge-base", "--end-of-options", span.From, "--")
		} else if !span.All {
			staged, err = git.raw(ctx, "diff", "--cached")
		}
		return err
	})
	if err := errors.Join(c.readIndex(), group.Wait()); err != nil {
		return nil, err
	}
	var differing []string
	for _, change := range unstaged {
		switch change.status {
		case "U":
			return nil, ErrUnmerged
		case "A": // only intended
			untracked = append(untracked, change.name)
		default:
			differing = append(differing, change.name)
		}
	}
	for _, e := range c.Index.Entries {
		present := func() bool { return fsx.Probe(r.Top + "/" + e.Name).Exists() }
		if e.Assumed() && present() {
			differing = append(differing, e.Name)
		}
		if span.All && (!e.Assumed() || present()) {
			staged = append(staged, rawChange{name: e.Name})
		}
	}
	for _, change := range staged {
		if found := c.Index.Lookup(change.name); len(found) == 1 && found[0].Assumed() {
			differing = append(differing, change.name) // staged outside a sparse checkout
		}
	}
	if err := c.buildView(ctx, git, scratch, differing, untracked); err != nil {
		return nil, err
	}
	return c, c.describe(ctx, git, staged)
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
	c.IndexFile = overlay.WithData(st.Mode, data)
	c.IndexFile.Mtime = st.Mtime
	c.Index, err = c.ParseIndex(data)
	return err
}

// committed reports whether the commit has a file or link at name.
func (c *Commit) committed(name string) bool {
	found := c.Index.Lookup(name)
	if len(found) != 1 || found[0].extended&intentToAdd != 0 {
		return false
	}
	mode := found[0].Mode()
	return mode.IsRegular() || mode.IsLink()
}

func (c *Commit) buildView(ctx context.Context, git Git, scratch string, differing, untracked []string) error {
	view := map[string]overlay.Version{}
	for _, name := range untracked {
		view[c.Top+"/"+strings.TrimSuffix(name, "/")] = overlay.Version{}
	}
	slices.Sort(differing)
	differing = slices.DeleteFunc(slices.Compact(differing), func(name string) bool { return !c.committed(name) })
	if len(differing) > 0 {
		// Git writes them, so line endings and filters are as in a checkout.
		_, err := git.Run(ctx, Joined(differing),
			"checkout-index", "-z", "--stdin", "--force", "--ignore-skip-worktree-bits", "--prefix="+scratch+"/")
		if err != nil {
			return err
		}
	}
	for _, name := range differing {
		path := c.Top + "/" + name
		v, err := overlay.Describe(fsx.Source{Dir: scratch, Rel: "/" + name}, fsx.Probe(scratch+"/"+name))
		if err != nil {
			return err
		}
		view[path] = v
		for dir := fsx.Parent(path); dir != c.Top && !fsx.Probe(dir).IsDir(); dir = fsx.Parent(dir) {
			view[dir] = overlay.Version{Mode: fsx.Dir | 0o755}
		}
	}
	c.dropEmptied(view, untracked)
	if own := c.Dir + "/index"; c.IndexPath != own {
		view[own] = c.IndexFile
		view[own+".lock"] = overlay.Version{}
	}
	for path, v := range view {
		c.View = append(c.View, overlay.Entry{Path: path, Before: overlay.Version{Unknown: true}, After: v})
	}
	overlay.Sort(c.View)
	return nil
}

// dropEmptied takes out the directories that held nothing but untracked files.
func (c *Commit) dropEmptied(view map[string]overlay.Version, untracked []string) {
	dirs := map[string]bool{}
	for _, name := range untracked {
		path := c.Top + "/" + strings.TrimSuffix(name, "/")
		for dir := fsx.Parent(path); dir != c.Top && !dirs[dir]; dir = fsx.Parent(dir) {
			dirs[dir] = true
		}
	}
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(dirs))) {
		names, err := fsx.Disk.ReadDir(dir)
		_, inView := view[dir]
		if err != nil || inView || c.Index.Holds(dir[len(c.Top)+1:]) {
			continue
		}
		stays := func(name string) bool {
			v, inView := view[dir+"/"+name]
			return !inView || v.Mode.Exists()
		}
		if !slices.ContainsFunc(names, stays) {
			view[dir] = overlay.Version{}
		}
	}
}

func (c *Commit) describe(ctx context.Context, git Git, staged []rawChange) error {
	old, err := git.blobs(ctx, staged)
	if err != nil {
		return err
	}
	c.Changes = make([]overlay.Entry, len(staged))
	err = fsx.Parallel(len(staged), func(i int) (err error) {
		e := &c.Changes[i]
		e.Path = c.Top + "/" + staged[i].name
		e.Before = old[i]
		if !c.committed(staged[i].name) {
			return nil
		}
		if inView := overlay.Find(c.View, e.Path); inView != nil {
			e.After = inView.After
		} else {
			e.After, _, err = overlay.Real(e.Path, overlay.Version{})
		}
		// A staged file is a change, even where filters or the umask hide it.
		e.Before.Unknown = e.Before.Same(e.After)
		return err
	})
	overlay.Sort(c.Changes)
	return err
}

// blobs reads the old side of each change.
func (g Git) blobs(ctx context.Context, changes []rawChange) ([]overlay.Version, error) {
	versions := make([]overlay.Version, len(changes))
	var wanted []int
	var names bytes.Buffer
	for i, change := range changes {
		if change.oldMode.IsRegular() || change.oldMode.IsLink() {
			wanted = append(wanted, i)
			names.WriteString(change.oldObject + "\n")
		}
	}
	if len(wanted) == 0 {
		return versions, nil
	}
	cmd := g.Command(ctx, "cat-file", "--batch")
	cmd.Stdin = &names
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	out := bufio.NewReader(pipe)
	for _, i := range wanted {
		var object, kind string
		var size int64
		header, _ := out.ReadString('\n')
		if n, _ := fmt.Sscan(header, &object, &kind, &size); n < 3 {
			continue // missing, in a partial clone
		}
		var data bytes.Buffer
		_, _ = io.CopyN(&data, out, min(size, overlay.MaxText)) // Wait reports a git that died
		_, _ = out.Discard(int(size) - data.Len() + 1)
		versions[i] = blobVersion(changes[i].oldMode, size, data.Bytes())
	}
	return versions, cmd.Wait()
}

// blobVersion describes a blob of the given size, of which data is at most the first overlay.MaxText bytes.
func blobVersion(mode fsx.Mode, size int64, data []byte) overlay.Version {
	switch {
	case mode.IsLink():
		return overlay.Version{Mode: fsx.Link | 0o777, Link: string(data)}
	case size > overlay.MaxText:
		return overlay.Version{Mode: mode, Size: size}
	}
	return overlay.WithData(mode, data)
}

// Store writes content to the repository as the file name would be, and returns the raw object name.
func (r Repo) Store(ctx context.Context, name string, v overlay.Version) (string, error) {
	args := []string{"hash-object", "-w", "--stdin", "--path=" + name}
	if v.Mode.IsLink() {
		args[3] = "--no-filters"
	}
	content, writer := io.Pipe()
	go func() {
		_, err := v.WriteTo(writer)
		writer.CloseWithError(err)
	}()
	defer content.Close()
	cmd := r.Git().Command(ctx, args...)
	cmd.Stdin = content
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("storing %s in git: %w", name, err)
	}
	object, err := hex.DecodeString(strings.TrimSpace(string(out)))
	return string(object), err
}
