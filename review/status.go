package review

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

type lineCount struct {
	added, removed, binary int
}

func countLines(changes []*Change, ignoreSpace bool) (each []lineCount, total lineCount) {
	each = make([]lineCount, len(changes))
	_ = fsx.Parallel(len(changes), func(i int) error {
		d := compare(changes[i].Before(), changes[i].New, Style{IgnoreSpace: ignoreSpace})
		each[i] = lineCount{added: d.Added, removed: d.Removed}
		if d.Binary {
			each[i].binary = 1
		}
		return nil
	})
	for _, n := range each {
		total.added += n.added
		total.removed += n.removed
		total.binary += n.binary
	}
	return each, total
}

// Lines counts the lines that are added and removed in the project scope, outside folded directories.
func (r *Review) Lines() (added, removed int) {
	_, total := countLines(r.shown(Style{}, Project), false)
	return total.added, total.removed
}

// Summary describes the changes in one line, or returns "" if there are none. With lines, it reads the files to count
// the added and removed lines too.
func (r *Review) Summary(lines bool) string {
	var parts []string
	if changes := r.shown(Style{}, Project); len(changes) > 0 && lines {
		_, total := countLines(changes, false)
		note := deletions(changes)
		if total.binary > 0 {
			note += fmt.Sprintf(", %d binary", total.binary)
		}
		files := text.Count(len(changes), "file")
		parts = append(parts, fmt.Sprintf("%s changed (+%d -%d%s)", files, total.added, total.removed, note))
	} else if len(changes) > 0 {
		parts = append(parts, text.Count(len(changes), "file"))
	}
	if groups := r.FoldedGroups(); len(groups) > 0 {
		var labels []string
		files := 0
		for _, g := range groups {
			labels = append(labels, g.Label)
			files += len(g.Changes)
		}
		parts = append(parts, fmt.Sprintf("%s (%s that the task ignores)",
			text.Some(labels, 3), text.Count(files, "new file")))
	}
	ignored := func(label string, changes []*Change) {
		parts = append(parts, fmt.Sprintf("%s (%s%s)",
			label, text.Count(len(changes), "ignored file"), deletions(changes)))
	}
	if groups := r.IgnoredGroups(); len(groups) > 3 {
		ignored(fmt.Sprintf("%s and %d more", groups[0].Label, len(groups)-1), r.In(Ignored))
	} else {
		for _, g := range groups {
			ignored(g.Label, g.Changes)
		}
	}
	if slices.ContainsFunc(r.Changes, func(c *Change) bool { return c.Scope == Git }) {
		parts = append(parts, "git state")
	}
	if changes := r.In(Outside); len(changes) > 0 {
		parts = append(parts, text.Count(len(changes), "file")+" outside the project"+deletions(changes))
	}
	return strings.Join(parts, ", ")
}

// deletions returns the clause that says how many of the changes are deletions, or "" if none is.
func deletions(changes []*Change) string {
	count := 0
	for _, c := range changes {
		if c.Kind() == Deleted {
			count++
		}
	}
	switch {
	case count == 0:
		return ""
	case count == len(changes) && count > 1:
		return ", all deleted"
	}
	return fmt.Sprintf(", %d deleted", count)
}

// WriteStat prints a line for each file, as git diff --stat does.
func (r *Review) WriteStat(ctx context.Context, w io.Writer, style Style) error {
	buffered := bufio.NewWriter(w)
	out := &printer{buffered, style}
	r.alerts(out)
	changes := r.shown(style, style.scopes()...)
	each, total := countLines(changes, style.IgnoreSpace)
	const barWidth = 30
	width := 0
	largest := barWidth
	for i, c := range changes {
		width = max(width, min(len(r.Label(c)), 50))
		largest = max(largest, each[i].added+each[i].removed)
	}
	bar := func(mark string, n int) string { return strings.Repeat(mark, (n*barWidth+largest-1)/largest) }
	for i, c := range changes {
		if n := each[i]; n.binary > 0 {
			fmt.Fprintf(out, " %-*s |   Bin\n", width, r.Label(c))
		} else {
			bars := out.paint(green, bar("+", n.added)) + out.paint(red, bar("-", n.removed))
			fmt.Fprintf(out, " %-*s | %5d %s\n", width, r.Label(c), n.added+n.removed, bars)
		}
	}
	if len(changes) > 0 {
		fmt.Fprintf(out, " %s changed, %s(+), %s(-)\n", text.Count(len(changes), "file"),
			text.Count(total.added, "insertion"), text.Count(total.removed, "deletion"))
	}
	r.otherScopes(ctx, out)
	return buffered.Flush()
}

func (s Style) scopes() []Scope {
	scopes := []Scope{Project}
	if s.Ignored {
		scopes = append(scopes, Ignored)
	}
	if s.Outside {
		scopes = append(scopes, Outside)
	}
	return scopes
}

// WriteNames prints a letter and the name of each change, as git diff
// --name-status does. With nul, fields end in NUL and names are not quoted.
func (r *Review) WriteNames(w io.Writer, style Style, nul bool) error {
	out := bufio.NewWriter(w)
	for _, c := range r.In(style.scopes()...) {
		fields := []string{Letter(c), r.Name(c.Path)}
		if c.From != nil {
			fields = []string{fmt.Sprintf("R%03d", c.Similarity), r.Name(c.From.Path), fields[1]}
		}
		if nul {
			out.WriteString(strings.Join(fields, "\x00") + "\x00")
			continue
		}
		for i := range fields {
			fields[i] = text.Path(fields[i])
		}
		out.WriteString(strings.Join(fields, "\t") + "\n")
	}
	return out.Flush()
}

// WriteStatus prints the findings and conflicts, and then the name of every change, without diffs.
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

// newDirAround returns the outermost added directory above path, or "".
func (r *Review) newDirAround(path string) (top string) {
	for c := r.Find(fsx.Parent(path)); c != nil && c.Kind() == Added; c = r.Find(fsx.Parent(top)) {
		top = c.Path
	}
	return top
}

// otherScopes prints a summary of all but the project scope.
func (r *Review) otherScopes(ctx context.Context, out *printer) {
	if !out.Ignored {
		out.lines(plain, r.foldedLines()...)
	}
	out.lines(plain, r.ignoredLines()...)
	out.lines(plain, r.gitSummary(ctx, withoutFiles)...)
	if outside := r.In(Outside); len(outside) > 0 {
		out.lines(plain, "outside the project, applied only with --outside:")
		r.list(out, outside, 40)
	}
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

// Letter returns the change's letter in a list, as in git diff --name-status, or U for a conflict.
func Letter(c *Change) string {
	if c.Conflict != "" {
		return "U"
	}
	return strings.ToUpper(string(c.Kind()[:1]))
}

// Label returns the change's name in a list. A rename has both names, and a directory has a final slash.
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
