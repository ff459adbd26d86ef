//go:build linux

// Package handoff takes a workspace to another checkout: it turns layers into an artifact, and back.
//
// What is carried of a step is how it changed the workspace's state: for each path in the
// project a base and a new version, and for the repository a gitstate.Carried. That holds
// however the layers have been merged or restated since, and in any clone.
package handoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/artifact"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/secrets"
	"github.com/ws/ws/text"
)

// Departure is a workspace on its way into an artifact.
type Departure struct {
	Builder *artifact.Builder
	Options review.Options
	Base    string // the commit on which it began
	Ignored bool   // carry what git ignores too
	Hidden  func(path string) bool
	// Output, if set, returns what the command printed, with some notices after that.
	Output func(notices []string) []byte

	// These are filled in.
	Needs   []string
	Secrets []review.Finding
	Left    LeftOut // of the latest state

	repo  gitstate.Repo
	files []overlay.Entry // as they were last carried
	git   gitstate.Carried
	sent  []string // git's objects
}

// LeftOut names the changes that are not carried, by why.
type LeftOut struct {
	Outside, Ignored, Hidden, Other []string
}

// Notices says so.
func (l LeftOut) Notices() (notices []string) {
	say := func(names []string, why string) {
		if len(names) > 0 {
			notices = append(notices, "left out, "+why+": "+text.Some(names, 3))
		}
	}
	say(l.Outside, "as outside the project")
	say(l.Ignored, "as ignored")
	say(l.Hidden, "as hidden")
	say(l.Other, "as no file, branch or tag of the project")
	return notices
}

// Step returns the blob that leads from the last state to that of sorted entries.
func (d *Departure) Step(ctx context.Context, state []overlay.Entry) (blob string, _ error) {
	d.repo = gitstate.Around(d.Options.Root, d.Options.Home, d.Options.Env)
	files := d.choose(ctx, state)
	git, leftRefs, err := d.repo.Carry(state)
	if err != nil {
		return "", err
	}
	d.Left.Other = append(d.Left.Other, leftRefs...)
	return d.Builder.Blob(func(w artifact.Writer) error {
		if err := d.writeFiles(ctx, w, files); err != nil {
			return err
		}
		if !git.Equal(d.git) {
			if err := errors.Join(d.writePack(ctx, w, state, git), writeGit(w, git)); err != nil {
				return err
			}
		}
		d.files = files
		d.git = git
		if d.Output == nil {
			return nil
		}
		output := d.Output(d.Left.Notices())
		err := w.Add(artifact.Record{Kind: artifact.Output, Size: int64(len(output))})
		_, writeErr := w.Write(output)
		return errors.Join(err, writeErr)
	})
}

func (d *Departure) name(path string) string {
	return strings.TrimPrefix(fsx.Rest(path, d.Options.Root), "/")
}

// choose returns the entries that are to be carried as files.
func (d *Departure) choose(ctx context.Context, state []overlay.Entry) (files []overlay.Entry) {
	d.Left = LeftOut{}
	r := review.Recorded(state, d.Options)
	isTracked := d.trackedIn(state)
	ignored := map[string]bool{}
	if !d.Ignored {
		ignored = d.findIgnored(ctx, r, state)
	}
	for _, c := range r.Changes {
		e := *overlay.Find(state, c.Path)
		var list *[]string
		switch {
		case fsx.WithinAny(e.Path, []string{d.repo.Dir, d.repo.Common}) && d.repo.Top != "":
			if fsx.Base(e.Path) != "config" && fsx.Base(fsx.Parent(e.Path)) != "hooks" && !fsx.Beneath(e.Path, d.repo.Common+"/modules") {
				continue // what it means is carried
			}
			list = &d.Left.Other
		case !fsx.Within(e.Path, d.Options.Root):
			list = &d.Left.Outside
		case e.Flags&overlay.Hidden != 0 || d.Hidden(e.Path):
			list = &d.Left.Hidden
		case !c.IsDir() && policy.IsPrivateName(d.name(e.Path)) && !isTracked(e.Path): // the task may have made it
			list = &d.Left.Hidden
		case ignored[e.Path] && !isTracked(e.Path):
			list = &d.Left.Ignored
		case !artifact.IsPlainPath(d.name(e.Path)) || !isOrdinary(e.Before.Mode) || !isOrdinary(e.After.Mode):
			list = &d.Left.Other
		default:
			files = append(files, e)
			continue
		}
		if !c.IsDir() {
			*list = append(*list, text.Path(r.Name(e.Path)))
		}
	}
	return files
}

func isOrdinary(m fsx.Mode) bool { return !m.Exists() || m.IsRegular() || m.IsDir() || m.IsLink() }

// findIgnored goes by the user's rules and by the workspace's.
func (d *Departure) findIgnored(ctx context.Context, r *review.Review, state []overlay.Entry) map[string]bool {
	var candidates []gitstate.Candidate
	for _, c := range r.Changes {
		if r.ScopeOf(c.Path, c.IsDir()) == review.Project && c.Path != r.Root {
			candidates = append(candidates, gitstate.Candidate{Path: c.Path, IsDir: c.IsDir()})
		}
	}
	ignored := map[string]bool{}
	if rules := gitstate.IgnoreFiles(state); len(rules) > 0 {
		maps.Copy(ignored, d.repo.IgnoredWith(ctx, r.Root, rules, candidates))
	}
	for i, top := range d.repo.Ignored(ctx, candidates) {
		if top != "" {
			ignored[candidates[i].Path] = true
		}
	}
	return ignored
}

// trackedIn returns a test for the paths that the workspace's index has. It reads that only if it is asked.
func (d *Departure) trackedIn(state []overlay.Entry) func(path string) bool {
	index := sync.OnceValue(func() gitstate.Index {
		staged, _ := d.repo.WorkspaceIndex(state) // then nothing counts as tracked, and less is carried
		return staged
	})
	return func(path string) bool {
		if d.repo.Top == "" {
			return false
		}
		name := path[len(d.repo.Top)+1:]
		return len(index().Lookup(name)) > 0 || index().Holds(name)
	}
}

func (d *Departure) writeFiles(ctx context.Context, w artifact.Writer, files []overlay.Entry) error {
	for _, was := range d.files {
		if overlay.Find(files, was.Path) == nil {
			if err := w.Add(artifact.Record{Kind: artifact.Drop, Name: text.Raw(d.name(was.Path))}); err != nil {
				return err
			}
		}
	}
	var written []overlay.Entry
	for i, e := range files {
		was := overlay.Find(d.files, e.Path)
		sameBase := was != nil && (was.Before.Same(e.Before) || was.Before.Unknown && e.Before.Unknown)
		if sameBase && was.After.Same(e.After) {
			continue
		}
		if d.Options.Progress != nil {
			d.Options.Progress(i, len(files))
		}
		if err := cmp.Or(ctx.Err(), d.writeFile(w, e, sameBase)); err != nil {
			return fmt.Errorf("%s: %w", text.Path(d.name(e.Path)), err)
		}
		written = append(written, e)
	}
	r := review.Recorded(written, d.Options)
	r.Inspect(ctx, review.Rules{Commit: true, Blocking: []string{"secret"}})
	for _, f := range r.Findings {
		if f.Blocking {
			d.Secrets = append(d.Secrets, f)
		}
	}
	return nil
}

func describe(v overlay.Version) *artifact.Version {
	if v.Unknown {
		return &artifact.Version{Unknown: true}
	}
	return &artifact.Version{Mode: v.Mode, Size: v.Size, Link: text.Raw(v.Link)}
}

func (d *Departure) writeFile(w artifact.Writer, e overlay.Entry, sameBase bool) error {
	if e.Flags&overlay.Torn != 0 {
		return overlay.ErrDamaged
	}
	r := artifact.Record{Kind: artifact.File, Name: text.Raw(d.name(e.Path)), New: describe(e.After), Marked: e.Flags&overlay.Marked != 0}
	if e.After.Mode.IsRegular() {
		r.New.Mtime = max(e.After.Mtime, 0)
	}
	var base []byte
	if !sameBase {
		r.Base = describe(e.Before)
	}
	if !sameBase && r.Base.Mode.IsRegular() {
		// Only text that is still there can be merged. Of all else, it is enough to know it again.
		content, isText, _ := e.Before.Text()
		if isText && e.After.Mode.IsRegular() {
			base = content
		} else {
			r.Base.Hash = e.Before.Hash[:]
		}
	}
	err := w.Add(r)
	_, baseErr := w.Write(base)
	if err := errors.Join(err, baseErr); err != nil || !e.After.Mode.IsRegular() {
		return err
	}
	if e.After.Size > overlay.MaxText {
		_, err = e.After.WriteTo(w)
		return err
	}
	content, err := e.After.Read()
	_, writeErr := w.Write(content)
	return errors.Join(err, writeErr)
}

func writeGit(w artifact.Writer, git gitstate.Carried) error {
	err := w.Add(artifact.Record{Kind: artifact.Git})
	add := func(kind artifact.Kind, moves ...gitstate.Move) {
		for _, m := range moves {
			r := artifact.Record{Kind: kind, Name: text.Raw(m.Name), From: text.Convert[text.Raw](m.From), To: text.Convert[text.Raw](m.To)}
			err = cmp.Or(err, w.Add(r))
		}
	}
	if git.Head.To != nil {
		add(artifact.Head, git.Head)
	}
	add(artifact.Ref, git.Refs...)
	add(artifact.Staged, git.Staged...)
	return err
}

// writePack writes the objects that neither an earlier step has, nor any clone with the commits in Needs.
func (d *Departure) writePack(ctx context.Context, w artifact.Writer, state []overlay.Entry, git gitstate.Carried) error {
	tips, starts := git.Objects()
	anchor, onOwnLine := d.repo.WorkspaceAnchor(state)
	if !onOwnLine {
		anchor = d.Base
	}
	if anchor != "" {
		starts = append(starts, anchor)
		d.need(anchor)
	}
	if len(tips) == 0 {
		return nil
	}
	packer, err := d.repo.NewPacker(ctx, state, tips, slices.Concat(starts, d.Needs, d.sent))
	if err != nil {
		return err
	}
	defer packer.Close()
	boundary, err := packer.Boundary(ctx)
	if err != nil {
		return err
	}
	// The workspace's own commits are not in the real repository, and an earlier step has them.
	own, err := d.repo.Missing(ctx, boundary)
	if err != nil {
		return err
	}
	for _, commit := range boundary {
		if !slices.Contains(own, commit) {
			d.need(commit)
		}
	}
	if err := d.inspectObjects(ctx, packer); err != nil {
		return err
	}
	d.sent = append(d.sent, tips...)
	pack, err := os.Create(d.Builder.Dir + "/pack")
	if err != nil {
		return err
	}
	defer pack.Close()
	if err := packer.Write(ctx, pack); err != nil {
		return err
	}
	size, err := pack.Seek(0, io.SeekCurrent)
	if err := cmp.Or(err, w.Add(artifact.Record{Kind: artifact.Pack, Size: size})); err != nil {
		return err
	}
	_, err = io.Copy(w, io.NewSectionReader(pack, 0, size))
	return err
}

func (d *Departure) need(commit string) {
	if !slices.Contains(d.Needs, commit) && !slices.Contains(d.sent, commit) {
		d.Needs = append(d.Needs, commit)
	}
}

// inspectObjects finds the credentials that are only in a commit or the index, and no longer in a file.
func (d *Departure) inspectObjects(ctx context.Context, packer *gitstate.Packer) error {
	return packer.EachText(ctx, func(object, name, content string) {
		for _, match := range secrets.Find(content) {
			if !packer.Mentions(ctx, d.Needs, content[match.Start:match.End]) {
				message := fmt.Sprintf("%s, in git's object %.10s", match.Kind, object)
				d.Secrets = append(d.Secrets, review.Finding{Rule: "secret", Path: name, Message: message, Blocking: true})
				return
			}
		}
	})
}
