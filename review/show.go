package review

import (
	"bufio"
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
	"github.com/ws/ws/internal/merge/outputs"
	"github.com/ws/ws/overlay"
)

// WriteDiff prints the whole review: findings and conflicts, then each scope.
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

// IsUsersOwn reports whether an ignored change is to a file that the user has, and that is in no ignored directory.
// That is more likely their settings than a build's output.
func IsUsersOwn(c *Change) bool {
	return c.IgnoredDir == c.Path && !c.IsDir() && c.Old.Mode.Exists() && !outputs.LooksBuilt(c.Path, c.Old)
}

// writeFiles prints diffs a batch at a time, so that the first page shows at once and memory stays bounded.
func (r *Review) writeFiles(out *bufio.Writer, changes []*Change, style Style) error {
	for batch := range slices.Chunk(changes, 256) {
		rendered := make([]strings.Builder, len(batch))
		_ = fsx.Parallel(len(batch), func(i int) error {
			r.file(&printer{&rendered[i], style}, batch[i])
			return nil
		})
		for i := range rendered {
			out.WriteString(rendered[i].String())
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

// Notes returns what there is to say about a change that its diff does not show.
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

// ownerNote says who comes to own a system's file, unless that stays as it is, or is root for a new one.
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

// unlistedModes names the new directories that only their files would show, if their modes are unusual.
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

// Describe says in a line what a Diff without hunks amounts to; "" if there is nothing to say.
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

func (r *Review) file(out *printer, c *Change) {
	if notes := Notes(c); len(notes) > 0 {
		out.lines(yellow, "# "+text.Path(r.Name(c.Path))+": "+strings.Join(notes, "; "))
	}
	for _, p := range r.sections(c) {
		if out.Mask {
			p.old = masked(p.old)
			p.new = masked(p.new)
		}
		d := compare(p.old, p.new, out.Style)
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

// generated goes by the name, or by a mark that the old content had: a task
// must not be able to fold its edit by adding one.
func generated(path string, d *Diff) bool {
	endsIn := func(ending string) bool { return strings.HasSuffix(path, ending) }
	if slices.Contains(lockfiles, fsx.Base(path)) || slices.ContainsFunc(generatedEndings, endsIn) {
		return true
	}
	head := strings.Join(d.old[:min(len(d.old), 5)], "")
	return strings.Contains(head, "DO NOT EDIT") || strings.Contains(head, "@generated")
}

// Letter is the change's letter in a list, as in git diff --name-status; U for a conflict.
func Letter(c *Change) string {
	if c.Conflict != "" {
		return "U"
	}
	return strings.ToUpper(string(c.Kind()[:1]))
}

// Label is the change's name in a list.
func (r *Review) Label(c *Change) string {
	name := text.Path(r.Name(c.Path))
	if c.From != nil {
		return text.Path(r.Name(c.From.Path)) + " -> " + name
	}
	if c.IsDir() {
		return name + "/"
	}
	return name
}

// list prints up to most changes, and counts the rest by kind.
func (r *Review) list(out *printer, changes []*Change, most int) {
	for _, c := range changes[:min(len(changes), most)] {
		color := map[string]string{"A": green, "D": red, "U": red}[Letter(c)]
		line := "  " + Letter(c) + " " + r.Label(c)
		if c.Merged && c.Conflict == "" {
			line += " (merged with your edits)"
		}
		if note := ownerNote(c); note != "" {
			line += " (" + note + ")"
		}
		out.lines(color, line)
	}
	if len(changes) > most {
		out.lines(plain, "  and more: "+tally(changes[most:]))
	}
}

func tally(changes []*Change) string {
	counts := map[Kind]int{}
	for _, c := range changes {
		counts[c.Kind()]++
	}
	var parts []string
	for _, kind := range []Kind{Added, Modified, Renamed, TypeChanged, Deleted} {
		if counts[kind] > 0 {
			parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
		}
	}
	return strings.Join(parts, ", ")
}

// Group is the ignored changes beneath one path.
type Group struct {
	Path    string
	Label   string
	Changes []*Change
}

// Tally counts the group's changes by kind.
func (g Group) Tally() string { return tally(g.Changes) }

// IgnoredGroups returns the ignored changes by their outermost ignored
// directory. Several ignored files of an ordinary directory are one group too.
func (r *Review) IgnoredGroups() (groups []Group) {
	at := map[string]int{}
	for _, c := range r.In(Ignored) {
		path := c.IgnoredDir
		key := c.IgnoredDir
		if loose := c.IgnoredDir == c.Path && !c.IsDir(); loose {
			path = fsx.Parent(path)
			key = path + "/"
		}
		if _, seen := at[key]; !seen {
			at[key] = len(groups)
			groups = append(groups, Group{Path: path, Label: text.Path(r.Name(path)) + "/"})
		}
		groups[at[key]].Changes = append(groups[at[key]].Changes, c)
	}
	for i, g := range groups {
		if only := g.Changes[0]; len(g.Changes) == 1 && only.IgnoredDir == only.Path {
			groups[i].Label = r.Label(only)
		}
	}
	return groups
}

func (r *Review) ignoredLines() (lines []string) {
	for _, g := range r.IgnoredGroups() {
		lines = append(lines, "ignored: "+g.Label+" ("+g.Tally()+")")
	}
	return lines
}

// WriteStatus prints findings and conflicts, and names every change.
func (r *Review) WriteStatus(ctx context.Context, w io.Writer, style Style) error {
	buffered := bufio.NewWriter(w)
	out := &printer{buffered, style}
	r.alerts(out)
	// As in git status, a large new directory is one line.
	for changes := r.shown(style, Project); len(changes) > 0; {
		top := r.newDirAround(changes[0].Path)
		n := 1
		for top != "" && n < len(changes) && fsx.Beneath(changes[n].Path, top) {
			n++
		}
		if n > 20 {
			out.lines(green, "  A "+text.Path(r.Name(top))+"/ ("+tally(changes[:n])+")")
		} else {
			r.list(out, changes[:n], n)
		}
		changes = changes[n:]
	}
	r.otherScopes(ctx, out)
	return buffered.Flush()
}

func (r *Review) newDirAround(path string) (top string) {
	for c := r.Find(fsx.Parent(path)); c != nil && c.Kind() == Added; c = r.Find(fsx.Parent(top)) {
		top = c.Path
	}
	return top
}

func (r *Review) otherScopes(ctx context.Context, out *printer) {
	if !out.Ignored {
		out.lines(plain, r.foldedLines()...)
	}
	out.lines(plain, r.ignoredLines()...)
	out.lines(plain, r.GitSummary(ctx)...)
	if outside := r.In(Outside); len(outside) > 0 {
		out.lines(plain, "outside the project, applied only with --outside:")
		r.list(out, outside, 40)
	}
}

// Redact makes sure that nothing shows the content of the paths for which hidden is true.
func (r *Review) Redact(hidden func(path string) bool) {
	r.redacted = hidden
	for _, c := range r.Changes {
		if c.From != nil && hidden(c.From.Path) || hidden(c.Path) && !c.Hidden {
			if c.From != nil {
				c.From.Implied = false
				c.From = nil
			}
			c.Hidden = true
			c.New = overlay.Version{Mode: c.New.Mode}
		}
	}
}

// masked works on whole files: in a diff, a key's body may appear without its header.
func masked(v overlay.Version) overlay.Version {
	if data, isText, _ := v.Text(); isText && v.Mode.IsRegular() {
		return overlay.WithData(v.Mode, []byte(secrets.Mask(string(data))))
	}
	return v
}
