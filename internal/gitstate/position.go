//go:build unix

package gitstate

import (
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/overlay"
)

// Position is where HEAD is.
type Position struct {
	Branch string // in full; "" if HEAD is detached
	Commit string // "" before the branch's first commit
}

// String is how a position is stored.
func (p Position) String() string { return p.Branch + "@" + p.Commit }

// anchorMark ends the Before of a position that was worked out, so that it differs
// from After even at the same commit. A fact that is no change would end the line.
const anchorMark = "+"

// lineFact returns the position of a workspace that stays on its own line.
func (r Repo) lineFact(anchor, at Position) overlay.Entry {
	return fact(r.Dir, positionFact, anchor.String()+anchorMark, at.String())
}

func parsePosition(v overlay.Version) Position {
	stored := strings.TrimSuffix(value(v), anchorMark)
	at := strings.LastIndexByte(stored, '@')
	if at < 0 {
		return Position{}
	}
	return Position{Branch: stored[:at], Commit: stored[at+1:]}
}

// head returns what HEAD says in that position.
func (p Position) head() string {
	if p.Branch == "" {
		return p.Commit
	}
	return "ref: " + p.Branch
}

// locate follows what a HEAD says. lookup returns the value of a ref.
func locate(head string, lookup func(name string) (string, error)) (Position, error) {
	if IsObjectName(head) {
		return Position{Commit: head}, nil
	}
	branch := branchOf(head)
	if !validRef(branch) {
		return Position{}, errors.New("HEAD names neither a branch nor a commit")
	}
	commit, err := lookup(branch)
	if err == nil && commit != "" && !IsObjectName(commit) {
		err = errors.New("the branch under HEAD names no commit")
	}
	return Position{branch, commit}, err
}

// Position returns where the real HEAD is.
func (r Repo) Position() (Position, error) { return refStores{}.position(r) }

func (all refStores) position(r Repo) (Position, error) {
	return locate(all.at(r.Dir).head(), func(name string) (string, error) {
		target, _, err := all.at(r.Common).ref(name)
		return target, err
	})
}

// positionFacts returns the fact that a step has moved HEAD, if it has. facts are its others.
func (s step) positionFacts(r Repo, facts []overlay.Entry) []overlay.Entry {
	before, beforeErr := snapshot(s.before).position(r)
	after, afterErr := snapshot(s.after).position(r)
	if beforeErr != nil || afterErr != nil {
		return nil
	}
	// The files may show a commit of the user's that the task has only packed. The branch's fact does not.
	move := slices.IndexFunc(facts, func(e overlay.Entry) bool { return e.Path == r.Common+factMark+after.Branch })
	switch {
	case move >= 0:
		after.Commit = value(facts[move].After)
	case before.Branch != "" && before.Branch == after.Branch:
		after.Commit = before.Commit
	case after.Commit == "":
		after.Commit = s.switchedTo(r, after.Branch) // the user may have deleted or packed it since
	}
	if before == after {
		return nil
	}
	e := fact(r.Dir, positionFact, before.String(), after.String())
	if changed(s.prior, e.Path) == nil {
		e.Flags |= overlay.Rebased // a line that came back to its start says nothing about this one
	}
	// From here on the user's index no longer stands in for the workspace's.
	if index := overlay.Find(s.entries, r.Dir+"/index"); index != nil {
		index.Flags &^= overlay.Inert
	}
	return []overlay.Entry{e}
}

// switchedTo returns the commit that a branch had when a step last switched to it; "" if that
// was not its last move. Git logs no switch to a branch without commits.
func (s step) switchedTo(r Repo, branch string) string {
	log := overlay.Find(s.entries, r.Dir+"/logs/HEAD")
	if log == nil {
		return ""
	}
	added := linesOnlyIn(log.After, log.Before)
	if len(added) == 0 {
		return ""
	}
	last := added[len(added)-1]
	isSwitch := strings.Contains(last, "\tcheckout: moving from ")
	if !isSwitch || !strings.HasSuffix(last, " to "+strings.TrimPrefix(branch, "refs/heads/")+"\n") {
		return ""
	}
	commit, _, _ := strings.Cut(logKey(last), " ")
	if !IsObjectName(commit) || isZero(commit) {
		return ""
	}
	return commit
}

// loggedPosition stands in for the fact in a workspace that was sealed without, as in format 1.
// It returns nil unless HEAD's log and the workspace's refs tell the same story.
func (r Repo) loggedPosition(entries []overlay.Entry) *overlay.Entry {
	log := changed(entries, r.Dir+"/logs/HEAD")
	if log == nil || log.Before.Unknown {
		return nil
	}
	added := linesOnlyIn(log.After, log.Before)
	if len(added) == 0 {
		return nil
	}
	began := Position{Commit: loggedObjects(added[0])[0]}
	at := Position{Commit: lastLogged(log.After)}
	if head := changed(entries, r.Dir+"/HEAD"); head != nil {
		began.Branch = symbolicTarget(value(head.Before))
		at.Branch = symbolicTarget(value(head.After))
	} else {
		at.Branch = r.branchMovedTo(entries, began.Commit, at.Commit)
		began.Branch = at.Branch
		if at.Branch == "" {
			return nil
		}
	}
	if !IsObjectName(began.Commit) || isZero(began.Commit) || !IsObjectName(at.Commit) {
		return nil
	}
	e := fact(r.Dir, positionFact, began.String(), at.String())
	return &e
}

// symbolicTarget returns the ref that a HEAD names; "" if it names none.
func symbolicTarget(head string) string {
	if !validRef(branchOf(head)) {
		return ""
	}
	return branchOf(head)
}

// branchMovedTo returns a branch that entries move from one commit to another; "" if there is none.
func (r Repo) branchMovedTo(entries []overlay.Entry, from, to string) string {
	for _, e := range overlay.Beneath(entries, r.Common+factMark+"refs/heads") {
		if _, name := factName(e); value(e.Before) == from && value(e.After) == to {
			return name
		}
	}
	return ""
}

// StartsLine reports whether a step took a workspace onto a line of its own.
func StartsLine(step []overlay.Entry) bool {
	return slices.ContainsFunc(step, func(e overlay.Entry) bool {
		_, name := factName(e)
		return name == positionFact && e.Flags&overlay.Rebased != 0
	})
}

// LeftBranch returns the branch that a workspace has committed on without switching, if the user has left it; or "".
func (r Repo) LeftBranch(entries []overlay.Entry) string {
	position := changed(entries, r.Dir+factMark+positionFact)
	if position == nil || changed(entries, r.Dir+"/HEAD") != nil || changed(entries, r.Dir+factMark+"HEAD") != nil {
		return ""
	}
	at := parsePosition(position.After)
	real, err := r.Position()
	if err != nil || real.Branch == at.Branch {
		return ""
	}
	return at.Branch
}

// WorkspaceAnchor returns the commit from which a workspace's own line starts; "" if that is before the first.
func (r Repo) WorkspaceAnchor(entries []overlay.Entry) (commit string, onOwnLine bool) {
	if e := changed(entries, r.Dir+factMark+positionFact); e != nil {
		return parsePosition(e.Before).Commit, true
	}
	_, moved := r.WorkspaceHead(entries) // format 1 may lack the position
	return "", moved
}
