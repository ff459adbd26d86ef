package review

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// WriteDiff prints the whole review: the findings and conflicts, and then the changes of each scope.
func (r *Review) WriteDiff(ctx context.Context, w io.Writer, style Style) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	out := &printer{buffered, style}
	if r.alerts(out) {
		out.WriteString("\n")
	}
	for _, scope := range []Scope{Project, Ignored, Git, Outside} {
		changes := r.shown(style, scope)
		switch {
		case scope == Git:
			out.lines(bold, r.gitSummary(ctx, withFiles)...)
			changes = slices.DeleteFunc(changes, func(c *Change) bool { return !r.worthShowing(c) })
		case scope == Ignored && !style.Ignored:
			out.lines(bold, r.foldedLines()...)
			out.lines(bold, r.ignoredLines()...)
			changes = slices.DeleteFunc(changes, func(c *Change) bool { return !IsUsersOwn(c) })
		case scope == Outside && len(changes) > 0:
			out.lines(bold, "outside the project, applied only with --outside:")
			if !style.Outside {
				r.list(out, changes, 40)
				out.lines(yellow, r.unlistedOwners()...)
				continue
			}
		}
		if scope != Git && (scope != Ignored || style.Ignored) {
			out.lines(yellow, r.unlistedModes(scope)...)
		}
		if err := r.writeFiles(buffered, changes, style); err != nil {
			return err
		}
		if scope == Git {
			r.writeInGit(ctx, out)
		}
	}
	if style.Commits {
		if err := r.writeCommits(ctx, buffered, style); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// writeFiles prints diffs a batch at a time, so that the first page shows at once and memory stays bounded.
func (r *Review) writeFiles(out *bufio.Writer, changes []*Change, style Style) error {
	const batchSize = 256
	const largestReused = 4 << 10
	rendered := make([]bytes.Buffer, min(len(changes), batchSize))
	for batch := range slices.Chunk(changes, batchSize) {
		_ = fsx.InBatches(len(batch), func(start, end int) error {
			var d Diff
			for i := start; i < end; i++ {
				r.file(&printer{&rendered[i], style}, batch[i], &d)
			}
			return nil
		})
		for i := range batch {
			rendered[i].WriteTo(out) // Flush reports any error
			if rendered[i].Cap() > largestReused {
				rendered[i] = bytes.Buffer{}
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// alerts prints findings and conflicts, and reports whether there were any.
func (r *Review) alerts(out *printer) bool {
	findings := r.Findings
	if !out.Ignored {
		findings = r.BriefFindings()
	}
	for _, f := range findings {
		color := yellow
		if f.Blocking {
			color = red
		}
		out.lines(color, f.String())
	}
	conflicts := r.Conflicts()
	for _, c := range conflicts {
		out.lines(red, "conflict: "+text.Path(r.Name(c.Path))+": "+c.Conflict)
	}
	return len(r.Findings)+len(conflicts) > 0
}

// Notes returns the facts about a change that its diff does not show, such as a conflict or an unusual mode.
func Notes(c *Change) (notes []string) {
	if len(c.Steps) > 0 {
		numbers := make([]string, len(c.Steps))
		for i, step := range c.Steps {
			numbers[i] = strconv.Itoa(step)
		}
		label := "steps "
		if len(numbers) == 1 {
			label = "step "
		}
		notes = append(notes, label+text.Some(numbers, 8))
	}
	if c.Conflict != "" {
		notes = append(notes, "CONFLICT: "+c.Conflict)
	} else if c.Merged {
		notes = append(notes, "merged with your edits")
	}
	old := c.Before().Mode
	new := c.New.Mode
	sameType := old.Type() == new.Type()
	untrackable := gitMode(old) == 0 && old.Exists() || gitMode(new) == 0 && new.Exists()
	beyondGit := old != gitMode(old) || new != gitMode(new)
	if !sameType && untrackable {
		notes = append(notes, typeName(old)+" becomes "+typeName(new))
	}
	switch {
	case !sameType && !usualMode(new):
		notes = append(notes, fmt.Sprintf("mode %04o", new.Perm()))
	case sameType && old != new && !new.IsLink() && beyondGit:
		notes = append(notes, fmt.Sprintf("mode %04o becomes %04o", old.Perm(), new.Perm()))
	}
	if note := ownerNote(c); note != "" {
		notes = append(notes, note)
	}
	if c.Attrs != nil {
		var attrs []string
		for _, name := range slices.Sorted(maps.Keys(c.Attrs)) {
			attrs = append(attrs, fmt.Sprintf("%s=%.200q", text.Path(name), c.Attrs[name]))
		}
		notes = append(notes, "its attributes become "+cmp.Or(strings.Join(attrs, ", "), "none"))
	}
	if c.New.Twin != "" && c.New.Twin != c.Path {
		notes = append(notes, "a hard link to "+text.Path(fsx.Base(c.New.Twin)))
	}
	return notes
}

// ownerNote says who comes to own a file of the system's. It returns "" if the owner stays, or if root owns a new file.
func ownerNote(c *Change) string {
	old, new := c.Before().Owner, c.New.Owner
	switch {
	case old.Differs(new):
		return fmt.Sprintf("owner %v becomes %v", old, new)
	case !old.Known && new.Differs(fsx.Owner{Known: true}):
		return fmt.Sprintf("owner %v", new)
	}
	return ""
}

// usualMode reports whether a new entry's mode is what a reader of git's diff would assume.
func usualMode(m fsx.Mode) bool {
	return !m.Exists() || m.IsLink() || m == gitMode(m) || m == fsx.Dir|0o755
}

// unlistedModes returns a line for each directory with an unusual mode that the review would otherwise show only
// through its files.
func (r *Review) unlistedModes(scope Scope) (lines []string) {
	for _, c := range r.Changes {
		if c.Scope == scope && c.FoldedDir == "" && c.Implied && c.New.Mode.IsDir() && !usualMode(c.New.Mode) {
			lines = append(lines, fmt.Sprintf("# %s: mode %04o", r.Label(c), c.New.Mode.Perm()))
		}
	}
	if scope == Outside {
		lines = append(lines, r.unlistedOwners()...)
	}
	return lines
}

// unlistedOwners is unlistedModes for the owners of the system's new directories.
func (r *Review) unlistedOwners() (lines []string) {
	for _, c := range r.Changes {
		if c.Implied && ownerNote(c) != "" {
			lines = append(lines, "# "+r.Label(c)+": "+ownerNote(c))
		}
	}
	return lines
}

func typeName(m fsx.Mode) string {
	switch m.Type() {
	case 0:
		return "nothing"
	case fsx.Regular:
		return "a file"
	case fsx.Dir:
		return "a directory"
	case fsx.Link:
		return "a link"
	case 0o010000:
		return "a FIFO"
	}
	return "a device or socket"
}

// Describe returns a line to print in place of hunks, such as that the file is binary. It returns "" if no such line is
// needed. c is the change that d was made from.
func (d *Diff) Describe(c *Change) string {
	switch old, new := c.Before(), c.New; {
	case d.Unavailable != "":
		return "Not shown: " + d.Unavailable
	case d.onlySpace:
		return "Only whitespace changes"
	case !d.Binary:
		return ""
	case !old.Mode.Exists():
		return "Binary file added: " + text.Size(new.Size)
	case !new.Mode.Exists():
		return "Binary file deleted: " + text.Size(old.Size)
	default:
		return "Binary files differ: " + text.Size(old.Size) + " becomes " + text.Size(new.Size)
	}
}

// file prints the notes and the diff of one change. It overwrites d, which saves memory if many calls share one.
func (r *Review) file(out *printer, c *Change, d *Diff) {
	if notes := Notes(c); len(notes) > 0 {
		out.lines(yellow, "# "+text.Path(r.Name(c.Path))+": "+strings.Join(notes, "; "))
	}
	for _, p := range r.sections(c) {
		p.old = r.texts.held(p.old)
		p.new = r.texts.held(p.new)
		if out.Mask {
			p.old = masked(p.old)
			p.new = masked(p.new)
		}
		d.compare(p.old, p.new, out.Style)
		out.lines(bold, p.header()...)
		switch {
		case d.Describe(c) != "":
			out.lines(plain, d.Describe(c))
		case len(d.Hunks) == 0:
		case out.Fold && d.Added+d.Removed > 10 && generated(c.Path, d):
			out.lines(plain, fmt.Sprintf("Generated file, folded (+%d -%d); to read it: ws review %s",
				d.Added, d.Removed, text.Command(p.to)))
		default:
			out.lines(bold, p.names()...)
			out.hunks(d)
		}
	}
}

var lockfiles = strings.Fields(`package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock
	go.sum Cargo.lock poetry.lock uv.lock Pipfile.lock Gemfile.lock composer.lock flake.lock packages.lock.json`)

var generatedEndings = []string{".min.js", ".min.css", ".js.map", ".pb.go"}

// generated reports whether a file is generated. It goes by the name, or by a mark in the old content, since a task
// must not be able to fold its edit by adding a mark.
func generated(path string, d *Diff) bool {
	endsIn := func(ending string) bool { return strings.HasSuffix(path, ending) }
	if slices.Contains(lockfiles, fsx.Base(path)) || slices.ContainsFunc(generatedEndings, endsIn) {
		return true
	}
	head := strings.Join(d.old[:min(len(d.old), 5)], "")
	return strings.Contains(head, "DO NOT EDIT") || strings.Contains(head, "@generated")
}

// masked returns v with its credentials masked. It works on the whole file, since in a diff a key's body may appear
// without its header.
func masked(v overlay.Version) overlay.Version {
	if data, isText, _ := v.Text(); isText && v.Mode.IsRegular() {
		return overlay.WithData(v.Mode, []byte(secrets.Mask(string(data))))
	}
	return v
}
