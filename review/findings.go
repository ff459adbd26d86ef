package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// Finding is something in a change that deserves a look.
type Finding struct {
	Rule      string `json:"rule"`           // such as "secret"; docs/review.md lists the rules
	Path      string `json:"path"`           // as Name gives it; "" if the finding is about the whole change
	Line      int    `json:"line,omitempty"` // 0 if the finding is about no line
	Message   string `json:"message"`
	Blocking  bool   `json:"blocking"` // the finding stops an apply, unless its rule is allowed
	FromCheck bool   `json:"-"`        // a scanner reported the finding, not ws
}

// Damaged is the rule for content that a crash may have spoiled.
const Damaged = "damaged"

// Findings of these rules always block, unless the user allows the rule.
const (
	InUse     = "in-use"    // a process is writing to a file that would be replaced
	Unchecked = "unchecked" // a guard could not run
	HoldsDrop = "dropped"   // a commit holds a change that the user has dropped
	MovedOut  = "moved-out" // the content of a deleted file is only where no apply takes it from
)

// The messages of the rule Damaged.
const (
	notAsWritten = "the workspace's copy is no longer what the task wrote"
	mayBeTorn    = "the machine went down before this was known to be on the disk"
)

// IsCertainDamage reports whether the finding is of content that is known to be spoiled. The user can't allow such a
// finding.
func (f Finding) IsCertainDamage() bool { return f.Rule == Damaged && f.Message == notAsWritten }

// String returns the finding as one line, which is safe to print on a terminal.
func (f Finding) String() string {
	where := text.Path(f.Path)
	if f.Line > 0 {
		where += fmt.Sprint(":", f.Line)
	}
	if where != "" {
		where += ": "
	}
	severity := "note"
	if f.Blocking {
		severity = "blocking"
	}
	return severity + " [" + f.Rule + "] " + where + text.Line(f.Message)
}

// addFinding records a finding for the change that is being inspected. line is 0 if the finding is about no line.
type addFinding func(rule string, line int, message string)

// Rules say what Inspect looks for, and which findings block.
type Rules struct {
	// Protected reports whether a path, as Name gives it, is protected. It may be nil.
	Protected func(name string) bool
	// Blocking names the rules whose findings block, besides the rules that always block.
	Blocking []string
	// Commit means that the changes are the user's own and are real already, so that only what a commit would publish
	// is inspected.
	Commit bool
	// OnlyBlocking means that the caller needs only the blocking findings. Files are then not read unless a rule about
	// content blocks.
	OnlyBlocking bool
	// Own means that the new content is the user's own, as in an undo, so that only the files which it replaces are
	// inspected.
	Own bool
	// OnlyFiles leaves out what is staged and committed.
	OnlyFiles bool
	// ForDiff means that the diff is to be printed next, so that small files are worth keeping in memory.
	ForDiff bool
	// Refusal is what the user has dropped from the workspace. It may be nil.
	Refusal *Refusal
	// Others are findings that the caller has made, from facts that a review does not have.
	Others []Finding
}

func (rules Rules) blocksContent() bool {
	return slices.Contains(rules.Blocking, "secret") || slices.Contains(rules.Blocking, "hidden-text")
}

// Inspect applies the rules to a classified review, and sets Findings, with the blocking findings first.
func (r *Review) Inspect(ctx context.Context, rules Rules) {
	if rules.ForDiff {
		r.texts = newTexts(len(r.Changes))
	}
	inspect := func(c *Change) []Finding { return r.inspect(c, rules) }
	var found []Finding
	switch {
	case rules.Own:
		found = slices.Concat(r.unchecked(), r.inUse())
	case rules.Commit:
		found = slices.DeleteFunc(r.collect(inspect), func(f Finding) bool { return f.Rule == "auto-run" })
	default:
		found = slices.Concat(r.gitExec(ctx), r.unchecked(), r.inUse(),
			r.massDelete(), rules.Others, r.collect(inspect), r.ignoredPrograms())
		if !rules.OnlyFiles {
			found = append(found, r.inspectInGit(ctx, rules, found)...)
		}
	}
	var blocking, notes []Finding
	for _, f := range found {
		f.Blocking = slices.Contains([]string{Damaged, InUse, Unchecked, HoldsDrop, MovedOut}, f.Rule) ||
			slices.Contains(rules.Blocking, f.Rule)
		if f.Blocking {
			blocking = append(blocking, f)
		} else {
			notes = append(notes, f)
		}
	}
	r.Findings = append(blocking, notes...)
}

// Damage returns the findings of the rule Damaged alone. It reads all the new content, in every scope.
func (r *Review) Damage() []Finding {
	return r.collect(func(c *Change) []Finding {
		message := mayBeTorn
		if _, err := c.New.WriteTo(io.Discard); errors.Is(err, overlay.ErrDamaged) && c.New.Source.Kept() {
			message = notAsWritten
		} else if !c.Damaged {
			return nil
		}
		return []Finding{{Rule: Damaged, Path: r.Name(c.Path), Message: message, Blocking: true}}
	})
}

// collect calls find for all changes in parallel, and returns the findings in the order of the changes.
func (r *Review) collect(find func(*Change) []Finding) []Finding {
	each := make([][]Finding, len(r.Changes))
	r.Each(func(i int, c *Change) { each[i] = find(c) })
	return slices.Concat(each...)
}

// unchecked reports the questions that git could not answer during the merge.
func (r *Review) unchecked() (found []Finding) {
	if err := r.GitState.Unchecked; err != nil {
		message := "ws can't tell whether the repository has all the objects that this needs: " + err.Error()
		found = append(found, Finding{Rule: Unchecked, Message: message})
	}
	if r.MergeRulesError != nil {
		message := "ws can't tell whether the repository's attributes allow these merges: " + r.MergeRulesError.Error()
		found = append(found, Finding{Rule: Unchecked, Message: message})
	}
	return found
}

// inUse reports the real files that the plan replaces or relies on, and that a process has open for writing.
func (r *Review) inUse() (found []Finding) {
	var files []*Change
	var paths []string
	for _, c := range slices.Concat(r.Changes, r.Companions) {
		if c.RealStat.IsRegular() {
			files = append(files, c)
			paths = append(paths, c.Path)
		}
	}
	writers := inuse.WritersReading(paths, func(i int, file io.ReaderAt) {
		if files[i].Scope == Project {
			r.texts.loadFrom(file, files[i].Old)
		}
	})
	for _, path := range paths {
		if who := writers[path]; who != "" {
			message := who + " has it open for writing, and would go on writing to the old file"
			found = append(found, Finding{Rule: InUse, Path: r.Name(path), Message: message})
		}
	}
	return found
}

// inspect applies the rules that judge one change by itself.
func (r *Review) inspect(c *Change, rules Rules) (found []Finding) {
	name := r.Name(c.Path)
	add := func(rule string, line int, message string) {
		found = append(found, Finding{Rule: rule, Path: name, Line: line, Message: message})
	}
	if rules.Protected != nil && c.Scope != Outside && !c.IsDir() && rules.Protected(name) {
		add("protected", 0, "a protected path is "+string(c.Kind()))
	}
	if gainsRights(c) {
		add("setuid", 0, "it would run with its owner's or group's rights")
	}
	if c.Damaged {
		add(Damaged, 0, mayBeTorn)
	}
	if c.Scope == Git || c.Scope == Ignored || !c.New.Mode.Exists() || c.IsDir() {
		return found
	}
	if what := autoRun(c, name); what != "" {
		add("auto-run", 0, what)
	}
	if c.Scope == Outside {
		return found
	}
	if c.New.Mode.IsLink() && !fsx.Within(r.resolve(c.Path), r.Root) {
		add("link-escape", 0, "it leads out of the project, to "+text.Path(r.resolve(c.Path)))
	}
	r.inspectContent(c, rules, add)
	return found
}

// gainsRights reports whether a file becomes setuid or setgid, or is so already and gets other content.
func gainsRights(c *Change) bool {
	const special = unix.S_ISUID | unix.S_ISGID
	if !c.New.Mode.IsRegular() || c.New.Mode&special == 0 {
		return false
	}
	gainedBits := c.New.Mode &^ c.Old.Mode
	return gainedBits&special != 0 || !c.New.SameContent(c.Old)
}

// resolve returns where a path would lead after the apply, through any links.
func (r *Review) resolve(path string) string {
	at := "/"
	rest := strings.Split(path, "/")
	for hops := 0; len(rest) > 0 && hops < 40; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target := ""
		if planned := r.Find(next); planned != nil {
			target = planned.New.Link
		} else if fsx.Probe(next).IsLink() {
			target, _ = fsx.Readlink(next)
		}
		if target == "" {
			at = next
			continue
		}
		rest = append(strings.Split(target, "/"), rest...)
		hops++
		if filepath.IsAbs(target) {
			at = "/"
		}
	}
	return at
}

// massDelete reports the deletion of more than 100 files, or of more than half of a project of at least 10.
func (r *Review) massDelete() []Finding {
	deleted := 0
	for _, c := range r.In(Project) {
		if c.Kind() == Deleted && !c.IsDir() {
			deleted++
		}
	}
	message := text.Count(deleted, "file") + " would be deleted"
	if deleted > 100 {
		return []Finding{{Rule: "mass-delete", Message: message}}
	}
	if deleted <= 5 {
		return nil
	}
	// Counting stops at twice the deletions, so it costs no more than they did.
	total := 0
	if index, err := r.Repo.Index(); err == nil && r.Repo.Top == r.Root && len(index.Entries) > 0 {
		total = max(len(index.Entries), deleted)
	} else {
		_ = fsx.Walk(r.Root, func(path string, st fsx.Stat) bool {
			if !st.IsDir() {
				total++
			}
			return total < 2*deleted && fsx.Base(path) != ".git"
		})
	}
	if total < 10 || 2*deleted <= total {
		return nil
	}
	return []Finding{{Rule: "mass-delete", Message: fmt.Sprintf("%s, of the project's %d", message, total)}}
}
