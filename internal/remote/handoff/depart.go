package handoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/carry"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// Departure writes a workspace into an artifact. The caller sets the first group of fields, calls Step with the
// workspace's state after each step, and then calls CheckSecrets.
type Departure struct {
	Builder *artifact.Builder
	Options plan.Options // say where the project is
	Base    string       // the commit on which the workspace began
	Ignored bool         // carry what git ignores too
	// Salvages leaves out what can't be carried, and keeps the rest. It is for a result that goes back to the clone
	// that it came from, and would be lost if it were refused.
	Salvages bool
	// Withheld, if set, is called for each state. It is given a test for the paths that git tracks, and returns a test
	// for the paths that must not leave the machine.
	Withheld func(tracked func(path string) bool) func(path string, isDir bool) bool
	// Output, if set, returns the command's output to carry, with the given notices appended.
	Output func(notices []string) []byte

	needs   []string         // the commits that the receiver must have
	Secrets []review.Finding // the credentials found so far
	left    leftOut          // what the latest state leaves out

	repo        gitrepo.Repo
	separator   *separator                         // nil if the user's uncommitted lines may be carried
	withheld    func(path string, isDir bool) bool // what Withheld returned for the latest state
	files       []overlay.Entry                    // the file entries of the latest state
	git         carry.Carried                      // the changes to git in the latest state
	everWritten []string                           // the paths whose new content is in any step
	tainted     map[string]bool                    // the git objects in which a credential has been found
	sent        []string                           // the git objects at the tips of the packs so far
}

// leftOut lists the changed files that are not carried, by the reason why.
type leftOut struct {
	Outside, Ignored, Hidden, Other []string
	Lost                            []string // the notices about what Salvages has left out
}

// notices returns a line for the user about each kind of file that is left out.
func (l leftOut) notices() (notices []string) {
	say := func(names []string, why string) {
		if len(names) > 0 {
			notices = append(notices, "left out, "+why+": "+text.Some(names, 3))
		}
	}
	say(l.Outside, "as outside the project")
	say(l.Ignored, "as ignored")
	say(l.Hidden, "as hidden")
	say(l.Other, "as no file, branch or tag of the project")
	return append(notices, l.Lost...)
}

// Step writes the blob that leads from the previous call's state to state, which is sorted, and returns the blob's
// digest. It returns "" if the blob would be empty.
func (d *Departure) Step(ctx context.Context, state []overlay.Entry) (blob string, _ error) {
	d.repo = gitrepo.Around(d.Options.Root, d.Options.Home, d.Options.Env)
	d.tainted = map[string]bool{}
	files := d.choose(ctx, state)
	if d.separator != nil {
		d.separator.separate(ctx, files)
	}
	git, leftRefs, err := carry.Carry(d.repo, state)
	if err == nil && d.Salvages {
		files = d.salvageFiles(ctx, files)
		git, err = d.salvageGit(ctx, state, git)
	}
	if err != nil {
		return "", err
	}
	d.left.Other = append(d.left.Other, leftRefs...)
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
		output := d.Output(d.left.notices())
		err := w.Add(artifact.Record{Kind: artifact.Output, Size: int64(len(output))})
		_, writeErr := w.Write(output)
		return errors.Join(err, writeErr)
	})
}

func (d *Departure) name(path string) string {
	return strings.TrimPrefix(fsx.Rest(path, d.Options.Root), "/")
}

// choose returns the entries that are to be carried as files, and notes those that are left out.
func (d *Departure) choose(ctx context.Context, state []overlay.Entry) (files []overlay.Entry) {
	d.left = leftOut{}
	isTracked := gitmerge.TrackedIn(d.repo, state)
	d.withheld = func(string, bool) bool { return false }
	if d.Withheld != nil {
		d.withheld = d.Withheld(isTracked)
	}
	p := plan.Recorded(state, d.Options)
	ignored := map[string]bool{}
	if !d.Ignored {
		ignored = d.findIgnored(ctx, p, state)
	}
	for _, c := range p.Changes {
		e := *overlay.Find(state, c.Path)
		leave := func(list *[]string) {
			if !c.IsDir() {
				*list = append(*list, text.Path(p.Name(e.Path)))
			}
		}
		switch {
		case isInGitDir(d.repo, e.Path):
			if d.isOnlyOfThisClone(e.Path) { // other git files are carried as refs and objects
				leave(&d.left.Other)
			}
		case !fsx.Within(e.Path, d.Options.Root):
			leave(&d.left.Outside)
		case e.Flags&overlay.Hidden != 0 || d.withheld(e.Path, c.IsDir()):
			leave(&d.left.Hidden)
		case ignored[e.Path] && !isTracked(e.Path):
			leave(&d.left.Ignored)
		case !artifact.IsPlainPath(d.name(e.Path)) || !isOrdinary(e.Before.Mode) || !isOrdinary(e.After.Mode):
			leave(&d.left.Other)
		default:
			files = append(files, e)
		}
	}
	return files
}

func isInGitDir(repo gitrepo.Repo, path string) bool {
	return repo.Top != "" && fsx.WithinAny(path, repo.Dirs())
}

func (d *Departure) isOnlyOfThisClone(gitFile string) bool {
	isHook := fsx.Base(fsx.Parent(gitFile)) == "hooks"
	isOfSubmodule := fsx.Beneath(gitFile, d.repo.Common+"/modules")
	return fsx.Base(gitFile) == "config" || isHook || isOfSubmodule
}

func isOrdinary(m fsx.Mode) bool { return !m.Exists() || m.IsRegular() || m.IsDir() || m.IsLink() }

// findIgnored returns the changed paths that git ignores, by the user's rules or by the workspace's.
func (d *Departure) findIgnored(ctx context.Context, p *plan.Plan, state []overlay.Entry) map[string]bool {
	var candidates []gitrepo.Candidate
	for _, c := range p.Changes {
		if p.ScopeOf(c.Path, c.IsDir()) == plan.Project && c.Path != p.Root {
			candidates = append(candidates, gitrepo.Candidate{Path: c.Path, IsDir: c.IsDir()})
		}
	}
	ignored := map[string]bool{}
	if rules := gitrepo.IgnoreFiles(state); len(rules) > 0 {
		maps.Copy(ignored, d.repo.IgnoredWith(ctx, p.Root, rules, candidates))
	}
	for i, top := range d.repo.Ignored(ctx, candidates) {
		if top != "" {
			ignored[candidates[i].Path] = true
		}
	}
	return ignored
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
		if err := cmp.Or(ctx.Err(), d.writeFile(ctx, w, e, sameBase)); err != nil {
			return fmt.Errorf("%s: %w", text.Path(d.name(e.Path)), err)
		}
		written = append(written, e)
		if e.After.Mode.IsRegular() {
			d.everWritten = append(d.everWritten, e.Path)
		}
	}
	d.inspectFiles(ctx, written)
	return nil
}

// takenBack returns the names of the files that an earlier step carries and the latest state lacks, as after a discard.
func (d *Departure) takenBack() (names []string) {
	slices.Sort(d.everWritten)
	for _, path := range slices.Compact(d.everWritten) {
		if overlay.Find(d.files, path) == nil {
			names = append(names, text.Path(d.name(path)))
		}
	}
	return names
}

func describe(v overlay.Version) *artifact.Version {
	if v.Unknown {
		return &artifact.Version{Unknown: true}
	}
	return &artifact.Version{Mode: v.Mode, Size: v.Size, Link: text.Raw(v.Link)}
}

func (d *Departure) writeFile(ctx context.Context, w artifact.Writer, e overlay.Entry, sameBase bool) error {
	if e.Flags&overlay.Torn != 0 {
		return overlay.ErrDamaged
	}
	r := artifact.Record{
		Kind:   artifact.File,
		Name:   text.Raw(d.name(e.Path)),
		New:    describe(e.After),
		Marked: e.Flags&overlay.Marked != 0,
	}
	if e.After.Mode.IsRegular() {
		r.New.Mtime = max(e.After.Mtime, 0)
	}
	var base []byte
	if !sameBase {
		r.Base = describe(e.Before)
	}
	if !sameBase && r.Base.Mode.IsRegular() {
		// A merge needs the base's content only for a text file that still exists. For any other base, the hash is
		// enough to recognise it.
		content, isText, _ := e.Before.Text()
		if isText && e.After.Mode.IsRegular() && d.mayCarryBase(ctx, e, string(content)) {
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
