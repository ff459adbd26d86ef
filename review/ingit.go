package review

import (
	"cmp"
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// An apply writes more than the working files: it also changes the index, and adds commits. Those mostly hold the same
// content as the working files. But a task can stage a line and take it out of the file, or commit a key and remove it
// in the next commit. This file finds such content, so that the review shows it and the findings cover it.

// batch is the changes of one commit, or of one index.
type batch struct {
	where string // as in "only in commit 1a2b3c4"
	dir   string // the git directory
	files []gitrepo.RawChange
}

// inGit is the change of one file in a batch, where the diffs of the working files don't show that change.
type inGit struct {
	where string
	*Change
	// isReal means that the content is that of a file which the user has already, and which git did not track.
	isReal bool
}

// batches returns the task's own commits, oldest first, and then what is staged.
func (r *Review) batches(ctx context.Context) (all []batch, err error) {
	seen := map[string]bool{}
	for _, ref := range r.GitState.Refs {
		g := r.gainOf(ctx, ref)
		err = cmp.Or(err, g.err)
		// A task can name any commit as fetched, so what those do together is looked at too.
		if len(g.fetched) > 0 {
			files, failure := r.objectsOf(ref.Dir).Between(ctx, ref.Old, ref.New)
			all = append(all, batch{"on " + text.Path(ref.Name), ref.Dir, files})
			err = cmp.Or(err, failure)
		}
		for _, c := range slices.Backward(g.own) {
			if !seen[c.Name] {
				seen[c.Name] = true
				all = append(all, batch{"in commit " + c.Short, ref.Dir, c.Files})
			}
		}
	}
	for _, part := range r.GitState.Parts {
		if dir := fsx.Parent(part.Path); fsx.Base(part.Path) == "index" && r.LayerDirs != nil {
			all = append(all, batch{"staged", dir, stagedChanges(part.Before, part.After)})
		}
	}
	for _, c := range r.Changes { // the index of a repository or a worktree that the task has made
		if fsx.Base(c.Path) != "index" || c.Scope != Git || r.GitState.IsStorage(c.Path) || r.LayerDirs == nil {
			continue
		}
		if dir, rel := r.SplitGitPath(c.Path); rel == "index" {
			all = append(all, batch{"staged", dir, stagedChanges(c.Old, c.New)})
		}
	}
	return all, err
}

// stagedChanges returns what a change to an index does.
func stagedChanges(old, new overlay.Version) (changes []gitrepo.RawChange) {
	before, _ := gitmerge.IndexOf(old) // an index that can't be read stages nothing
	after, _ := gitmerge.IndexOf(new)
	last := func(entries []index.Entry) (blob gitrepo.BlobName) {
		for _, e := range entries {
			if !e.IsIntended() && !e.Mode().IsDir() {
				blob = gitrepo.BlobName{Object: e.Hex(), Mode: e.Mode()}
			}
		}
		return blob
	}
	for _, name := range index.Differences(before, after) {
		change := gitrepo.RawChange{Name: name, Old: last(before.Lookup(name)), New: last(after.Lookup(name))}
		if change.Old != change.New {
			changes = append(changes, change)
		}
	}
	return changes
}

// eachInGit visits each staged or committed change that no working file shows, for the paths that wanted accepts. It
// reads a few hundred changes at a time, to bound the memory.
func (r *Review) eachInGit(ctx context.Context, wanted func(path string) bool, visit func(inGit)) error {
	const mostAtOnce = 500
	type candidate struct {
		where string
		file  gitrepo.RawChange
	}
	batches, err := r.batches(ctx)
	byDir := map[string][]candidate{}
	seen := map[gitrepo.RawChange]bool{} // an index mostly has what the last commit has
	for _, b := range batches {
		top := r.topOf(b.dir)
		for _, file := range b.files {
			result := gitrepo.RawChange{Name: top + "/" + file.Name, New: file.New}
			if !file.New.Mode.Exists() {
				result.New.Object = ""
			}
			if wanted(result.Name) && !seen[result] {
				seen[result] = true
				byDir[b.dir] = append(byDir[b.dir], candidate{b.where, file})
			}
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(byDir)) {
		top, candidates := r.topOf(dir), byDir[dir]
		_ = fsx.Parallel(len(candidates), func(i int) error {
			if r.isWorkingFile(top, candidates[i].file) {
				candidates[i].where = ""
			}
			return nil
		})
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.where == "" })
		for part := range slices.Chunk(candidates, mostAtOnce) {
			files := make([]gitrepo.RawChange, len(part))
			for i := range part {
				files[i] = part[i].file
			}
			entries, failure := r.objectsOf(dir).Read(ctx, files, top)
			err = cmp.Or(err, failure)
			for i, e := range entries {
				if unseen, isUnseen := r.unseen(e); isUnseen {
					unseen.where = part[i].where
					visit(unseen)
				}
			}
		}
	}
	return err
}

// result returns what a working file would hold after the apply. isShown means that the review has the file's diff, or
// that the file does not change.
func (r *Review) result(path string) (v overlay.Version, isChanged, isShown bool) {
	if c := r.Find(path); c != nil {
		return c.New, true, c.Scope == Project && !c.Folded()
	}
	v, _, err := overlay.Real(path, overlay.Version{})
	return v, false, err == nil
}

// isWorkingFile reports whether a change leads to just what the working file will hold. It reads no blob.
func (r *Review) isWorkingFile(top string, file gitrepo.RawChange) bool {
	if file.New.Mode == index.SubmoduleMode {
		return true // the submodule's own refs say where that goes
	}
	v, isChanged, isShown := r.result(top + "/" + file.Name)
	if !file.New.Mode.Exists() {
		return gitMode(v.Mode) == 0
	}
	raw, _ := hex.DecodeString(file.New.Object)
	object, err := gitrepo.NamingFor(string(raw)).Blob(v)
	isSame := err == nil && object == file.New.Object && gitMode(v.Mode) == file.New.Mode
	return isSame && isShown && (isChanged || file.Old.Mode.Exists())
}

// unseen returns a staged or committed change, and whether the diff of the working file lacks any of that change.
func (r *Review) unseen(e overlay.Entry) (_ inGit, isUnseen bool) {
	c := &Change{Path: e.Path, Old: e.Before, New: e.After, Scope: Project}
	v, isChanged, isShown := r.result(e.Path)
	changesMode := gitMode(e.Before.Mode) != gitMode(e.After.Mode) && gitMode(e.After.Mode) != gitMode(v.Mode)
	if !isShown || changesMode || !hasEdits(v, e.Before, e.After) {
		return inGit{Change: c}, true
	}
	return inGit{Change: c, isReal: true}, !isChanged && !e.Before.Mode.Exists()
}

// hasEdits reports whether a file has, in its place, each line that the change from old to new adds, and lacks each
// that the change removes.
func hasEdits(file, old, new overlay.Version) bool {
	if file.SameContent(new) {
		return true
	}
	var lines [3][]string
	for i, v := range []overlay.Version{file, old, new} {
		data, isText, _ := v.Text() // what can't be read is shown as that
		if !isText {
			return false
		}
		for _, line := range diff.Split(data) {
			lines[i] = append(lines[i], strings.TrimRight(line, "\r\n")) // git may convert the endings
		}
	}
	inFile, inOld, inNew := lines[0], lines[1], lines[2]
	isLacking := make([]bool, len(inNew))
	for _, e := range diff.Edits(inNew, inFile) {
		for i := e.A0; i < e.A1; i++ {
			isLacking[i] = true
		}
	}
	removedInFile := map[string]int{}
	for _, e := range diff.Edits(inOld, inFile) {
		for _, line := range inOld[e.A0:e.A1] {
			removedInFile[line]++
		}
	}
	for _, e := range diff.Edits(inOld, inNew) {
		if slices.Contains(isLacking[e.B0:e.B1], true) {
			return false
		}
		for _, line := range inOld[e.A0:e.A1] {
			if removedInFile[line]--; removedInFile[line] < 0 {
				return false
			}
		}
	}
	return true
}

// writeInGit prints the diffs that no working file shows.
func (r *Review) writeInGit(ctx context.Context, out *printer) {
	isWanted := func(path string) bool { return r.redacted == nil || !r.redacted(path) }
	err := r.eachInGit(ctx, isWanted, func(c inGit) {
		isPrintedLater := out.Commits && strings.HasPrefix(c.where, "in commit")
		if !c.isReal && !isPrintedLater {
			out.lines(yellow, "# "+text.Path(r.Name(c.Path))+": only "+c.where+", and not in the file")
			r.file(out, c.Change, &Diff{})
		}
	})
	if err != nil {
		out.lines(red, "what is staged or committed can't be read: "+text.Line(err.Error()))
	}
}

// inspectInGit applies the rules to what no working file shows. known are the findings of the working files.
func (r *Review) inspectInGit(ctx context.Context, rules Rules, known []Finding) (found []Finding) {
	readsAll := !rules.OnlyBlocking || rules.blocksContent() || slices.Contains(rules.Blocking, "auto-run")
	isWanted := func(path string) bool {
		return readsAll || rules.Refusal != nil || rules.Protected != nil && rules.Protected(r.Name(path))
	}
	isKnown := map[Finding]bool{}
	for _, f := range known {
		f.Line = 0
		isKnown[f] = true
	}
	err := r.eachInGit(ctx, isWanted, func(c inGit) {
		own := r.inspect(c.Change, rules)
		if rules.Refusal.covers(c) {
			own = append(own, Finding{Rule: HoldsDrop, Path: r.Name(c.Path), Message: "a change that you dropped"})
		}
		for _, f := range own {
			key := Finding{Rule: f.Rule, Path: f.Path, Message: f.Message}
			if !isKnown[key] && f.Rule != "link-escape" && f.Rule != Damaged {
				isKnown[key] = true
				f.Message = c.where + ": " + f.Message
				found = append(found, f)
			}
		}
	})
	if err != nil && (rules.blocksContent() || rules.Refusal != nil) {
		message := "what is staged or committed can't be searched: " + err.Error()
		found = append(found, Finding{Rule: Unchecked, Message: message})
	}
	return found
}

// Refusal is the changes that the user has dropped from a workspace, wholly or in part. No commit may bring them back.
type Refusal struct {
	// Has reports whether a change to the file at path was dropped.
	Has func(path string) bool
	// Content holds the hashes of the dropped files, which a commit may have under other names.
	Content map[fsx.Hash]bool
}

func (refusal *Refusal) covers(c inGit) bool {
	return refusal != nil && !c.isReal && (refusal.Has(c.Path) || refusal.Content[c.New.Hash])
}

// Holding returns the paths at which a commit or an index has a change that was dropped.
func (r *Review) Holding(ctx context.Context, refusal *Refusal) (paths []string, _ error) {
	err := r.eachInGit(ctx, func(string) bool { return true }, func(c inGit) {
		if refusal.covers(c) {
			paths = append(paths, c.Path)
		}
	})
	return paths, err
}

// PathsInGit returns the paths that the task's own commits and staged changes touch. A path may be repeated.
func (r *Review) PathsInGit(ctx context.Context) (paths []string, _ error) {
	batches, err := r.batches(ctx)
	for _, b := range batches {
		for _, file := range b.files {
			paths = append(paths, r.topOf(b.dir)+"/"+file.Name)
		}
	}
	return paths, err
}
