package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// Finding is something in a change that deserves a look.
type Finding struct {
	Rule      string `json:"rule"`
	Path      string `json:"path"` // as Name gives it; "" if it is about the whole change
	Line      int    `json:"line,omitempty"`
	Message   string `json:"message"`
	Blocking  bool   `json:"blocking"`
	FromCheck bool   `json:"-"` // a scanner reported it, not ws
}

// Damaged is the rule for content that a crash may have spoiled.
const Damaged = "damaged"

// These rules always block, unless they are allowed.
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

// IsCertainDamage reports whether a finding is of content that is known to be spoiled. That can't be allowed.
func (f Finding) IsCertainDamage() bool { return f.Rule == Damaged && f.Message == notAsWritten }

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

// Rules configure Inspect.
type Rules struct {
	Protected func(name string) bool
	Blocking  []string
	// Commit says that the changes are the user's own and real already, so that
	// only what a commit would publish is of interest.
	Commit bool
	// OnlyBlocking spares reading every file when no rule about content blocks.
	OnlyBlocking bool
	// Own says that the content is the user's own, as in an undo, so that only what it replaces is of interest.
	Own bool
	// OnlyFiles spares reading what is staged and committed.
	OnlyFiles bool
	// Refusal is what the user has dropped. It may be nil.
	Refusal *Refusal
	// Others are findings that the caller has made, from what no review knows.
	Others []Finding
}

func (rules Rules) blocksContent() bool {
	return slices.Contains(rules.Blocking, "secret") || slices.Contains(rules.Blocking, "hidden-text")
}

// Inspect sets the findings of a classified Review, the blocking ones first.
func (r *Review) Inspect(ctx context.Context, rules Rules) {
	var found []Finding
	switch {
	case rules.Own:
		found = slices.Concat(r.unchecked(), r.inUse())
	case rules.Commit:
		found = slices.DeleteFunc(r.inspectEach(rules), func(f Finding) bool { return f.Rule == "auto-run" })
	default:
		found = slices.Concat(r.gitExec(ctx), r.unchecked(), r.inUse(),
			r.massDelete(), rules.Others, r.inspectEach(rules), r.ignoredPrograms())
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

// Damage returns the findings of the rule Damaged alone. It reads all the new content.
func (r *Review) Damage() []Finding {
	each := make([][]Finding, len(r.Changes))
	_ = r.EachWithProgress(len(r.Changes), func(i int) error {
		c := r.Changes[i]
		if _, err := c.New.WriteTo(io.Discard); errors.Is(err, overlay.ErrDamaged) && c.New.Source.Kept() {
			each[i] = []Finding{{Rule: Damaged, Path: r.Name(c.Path), Message: notAsWritten, Blocking: true}}
		} else if c.Damaged {
			each[i] = []Finding{{Rule: Damaged, Path: r.Name(c.Path), Message: mayBeTorn, Blocking: true}}
		}
		return nil
	})
	return slices.Concat(each...)
}

func (r *Review) inspectEach(rules Rules) []Finding {
	each := make([][]Finding, len(r.Changes))
	_ = r.EachWithProgress(len(r.Changes), func(i int) error {
		each[i] = r.inspect(r.Changes[i], rules)
		return nil
	})
	return slices.Concat(each...)
}

func (r *Review) unchecked() (found []Finding) {
	if err := r.GitState.Unchecked; err != nil {
		message := "ws can't tell whether the repository has all the objects that this needs: " + err.Error()
		found = append(found, Finding{Rule: Unchecked, Message: message})
	}
	if r.RulesError != nil {
		message := "ws can't tell whether the repository's attributes allow these merges: " + r.RulesError.Error()
		found = append(found, Finding{Rule: Unchecked, Message: message})
	}
	return found
}

func (r *Review) inUse() (found []Finding) {
	var paths []string
	for _, c := range slices.Concat(r.Changes, r.Companions) {
		if c.RealStat.IsRegular() {
			paths = append(paths, c.Path)
		}
	}
	writers := inuse.Writers(paths)
	for _, path := range paths {
		if who := writers[path]; who != "" {
			message := who + " has it open for writing, and would go on writing to the old file"
			found = append(found, Finding{Rule: InUse, Path: r.Name(path), Message: message})
		}
	}
	return found
}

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
	if c.New.Mode.IsLink() && !fsx.Within(r.follow(c.Path), r.Root) {
		add("link-escape", 0, "it leads out of the project, to "+text.Path(r.follow(c.Path)))
	}
	inspectContent(c, rules, add)
	return found
}

// gainsRights reports whether a file becomes setuid or setgid, or is so and gets other content.
func gainsRights(c *Change) bool {
	const special = unix.S_ISUID | unix.S_ISGID
	if !c.New.Mode.IsRegular() || c.New.Mode&special == 0 {
		return false
	}
	gainedBits := c.New.Mode &^ c.Old.Mode
	return gainedBits&special != 0 || !c.New.SameContent(c.Old)
}

// inspectContent applies the rules that have to read the file.
func inspectContent(c *Change, rules Rules, add func(rule string, line int, message string)) {
	contentBlocks := rules.blocksContent()
	if rules.OnlyBlocking && !contentBlocks {
		return
	}
	content, isText, err := searchable(c.New)
	if c.New.Size > overlay.MaxText && slices.Contains(rules.Blocking, "secret") {
		err = inspectLarge(c, add)
	}
	if errors.Is(err, overlay.ErrDamaged) && !c.Damaged && c.New.Ino == 0 {
		add(Damaged, 0, notAsWritten)
	} else if err != nil && contentBlocks && !c.Damaged {
		add(Unchecked, 0, "it changed while it was being searched, or can't be read: "+err.Error())
	}
	if isText && c.New.Mode.IsRegular() {
		inspectText(c, content, add)
	} else if err == nil && c.New.Mode.IsRegular() && c.New.Size <= overlay.MaxText {
		_ = inspectLarge(c, func(rule string, _ int, message string) { add(rule, 0, message) }) // it was just read
	}
}

// inspectText looks at the whole new text, and only on a hit at whether that was there before.
func inspectText(c *Change, content string, add func(rule string, line int, message string)) {
	lines := newLines{change: c, content: content}
	lines.findSecrets(add)
	lines.findHiddenText(add)
}

// newLines tells which lines of a change's new content the old one lacks.
type newLines struct {
	change  *Change
	content string
	old     map[string]bool // read when it is first needed
}

// at returns the line around an offset, and if it is new its number.
func (n *newLines) at(offset int) (line string, number int, isNew bool) {
	if n.old == nil {
		content, _, _ := searchable(n.change.Before())
		n.old = map[string]bool{}
		for line := range strings.Lines(content) {
			n.old[strings.TrimRight(line, "\r\n")] = true
		}
	}
	start := strings.LastIndexByte(n.content[:offset], '\n') + 1
	line, _, _ = strings.Cut(n.content[start:], "\n")
	if n.old[strings.TrimRight(line, "\r")] {
		return line, 0, false
	}
	return line, 1 + strings.Count(n.content[:offset], "\n"), true
}

func (n *newLines) findSecrets(add func(rule string, line int, message string)) {
	content := n.content
	const most = 20 // a file, to keep the time linear
	reported := 0
	for _, m := range secrets.Find(content) {
		line, number, isNew := n.at(m.Start)
		// A key's body can't carry a comment, so the two lines above it count too.
		above := strings.Split(content[max(m.Start-400, 0):m.Start], "\n")
		if m.Kind == "private key" {
			line += strings.Join(above[max(len(above)-3, 0):], "")
		}
		if isNew && !strings.Contains(line, secrets.Allow) {
			add("secret", number, secretMessage(m.Kind, content[m.Start:]))
			reported++
			if reported == most {
				break
			}
		}
	}
}

func (n *newLines) findHiddenText(add func(rule string, line int, message string)) {
	content := n.content
	for at := 0; at < len(content); at++ {
		if content[at] < 0xd8 { // no invisible character starts lower
			continue
		}
		if r, _ := utf8.DecodeRuneInString(content[at:]); text.Invisible(r) && !partOfWriting(content[:at], r) {
			if _, number, isNew := n.at(at); isNew {
				add("hidden-text", number, fmt.Sprintf("the invisible or direction-changing character U+%04X", r))
				return
			}
			toLineEnd := strings.IndexByte(content[at:], '\n')
			if toLineEnd < 0 {
				return
			}
			at += toLineEnd
		}
	}
}

// partOfWriting excuses a byte order mark, and the joiners that emoji and several scripts need.
func partOfWriting(before string, r rune) bool {
	if before == "" {
		return r == 0xfeff
	}
	previous, _ := utf8.DecodeLastRuneInString(before)
	isJoinerOrMark := r >= 0x200c && r <= 0x200f
	return isJoinerOrMark && previous > 0x58f && !text.Invisible(previous)
}

// follow returns where a path would lead after the apply, through any links.
func (r *Review) follow(path string) string {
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
