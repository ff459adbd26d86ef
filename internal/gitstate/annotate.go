//go:build unix

package gitstate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

func parsePacked(data []byte) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if object, name, ok := strings.Cut(strings.TrimSpace(line), " "); ok && object != "#" && validRef(name) {
			refs[name] = object
		}
	}
	return refs
}

// validRef keeps a name from a task's packed-refs from leading anywhere but refs/.
func validRef(name string) bool {
	badEnd := strings.HasSuffix(name, "/") || strings.HasSuffix(name, ".lock")
	badComponent := strings.Contains(name, "/.") || strings.Contains(name, "//")
	badCharacter := strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' })
	return strings.HasPrefix(name, "refs/") && !badEnd && !badComponent && !badCharacter
}

// group sorts the entries that are in git directories by directory, as indexes into entries.
func (r Repo) group(entries, prior []overlay.Entry) map[string][]int {
	known := map[string]bool{}
	exists := func(path string) bool {
		found, ok := known[path]
		if !ok {
			found = overlay.Find(entries, path) != nil || overlay.Find(prior, path) != nil || fsx.Probe(path).Exists()
			known[path] = found
		}
		return found
	}
	dirs := map[string][]int{}
	bare := r.bareAmong(entries)
	for i := range entries {
		dir, rel := r.Split(entries[i].Path, exists)
		if rel != "" {
			dirs[dir] = append(dirs[dir], i)
			continue
		}
		if at := slices.IndexFunc(bare, func(dir string) bool { return fsx.Beneath(entries[i].Path, dir) }); at >= 0 {
			dirs[bare[at]] = append(dirs[bare[at]], i)
		}
	}
	return dirs
}

// indexReader reads indexes whose shared halves may be in the workspace or the real directory.
func indexReader(dir string, layers ...[]overlay.Entry) func(overlay.Version) (Index, error) {
	sibling := func(name string) ([]byte, error) {
		for _, entries := range layers {
			if e := overlay.Find(entries, dir+"/"+name); e != nil && e.After.Mode.Exists() {
				return e.After.Read()
			}
		}
		return fsx.ReadFile(fsx.Disk, dir+"/"+name)
	}
	return func(v overlay.Version) (Index, error) {
		if v.Unknown || v.Size > 1<<30 {
			return Index{}, errIndex
		}
		data, err := v.Read()
		if err != nil {
			return Index{}, err
		}
		return parseIndex(data, sibling)
	}
}

// Start tells of the real files that a step began with.
type Start struct {
	// Version returns what one held then.
	Version func(path string) overlay.Version
	// Untouched reports whether one is provably the same now. It is nil if they can't change, as in a pod.
	Untouched func(path string, now fsx.Stat) bool
}

// step is one step's entries, with what it takes to know the files that it left alone.
type step struct {
	entries, prior []overlay.Entry
	start          Start
}

// mayHaveSeenChange reports whether something that the user did at a path during the step could show through.
func (s step) mayHaveSeenChange(path string) bool {
	if s.start.Untouched == nil || overlay.Find(s.prior, path) != nil {
		return false
	}
	return !s.start.Untouched(path, fsx.Probe(path))
}

// file returns what the task found at a path, and what it left there.
func (s step) file(path string) (before, after overlay.Version) {
	if e := overlay.Find(s.entries, path); e != nil {
		return e.Before, e.After
	}
	if e := overlay.Find(s.prior, path); e != nil {
		return e.After, e.After
	}
	v := s.start.Version(path)
	return v, v
}

func (s step) before(path string) overlay.Version {
	v, _ := s.file(path)
	return v
}

func (s step) after(path string) overlay.Version {
	_, v := s.file(path)
	return v
}

// Annotate adds to a step's entries what they mean: a fact for each ref whose value
// changed and for a HEAD that moved, and Inert on an index that was only refreshed. prior
// holds the earlier steps.
func (r Repo) Annotate(entries, prior []overlay.Entry, start Start) []overlay.Entry {
	s := step{entries, prior, start}
	dirs := r.group(entries, prior)
	var facts []overlay.Entry
	for dir, members := range dirs {
		markRefreshedIndex(dir, entries, prior)
		markAgentsNote(dir, entries)
		if overlay.Find(entries, dir+"/"+tablesList) != nil {
			facts = append(facts, s.tableFacts(dir)...)
		} else {
			facts = append(facts, s.doubtGlimpses(s.movedRefs(dir, members))...)
		}
	}
	s.markTouches(r)
	if dirs[r.Dir] != nil || dirs[r.Common] != nil {
		facts = append(facts, s.positionFacts(r, facts)...)
	}
	if len(facts) > 0 {
		s.takeInUsersMoves(r, facts)
		s.doubtMixedCommits(r, facts)
		entries = append(entries, facts...)
		overlay.Sort(entries)
	}
	return entries
}

// markRefreshedIndex sets Inert on the index in dir if it stages what it did before.
func markRefreshedIndex(dir string, entries, prior []overlay.Entry) {
	e := overlay.Find(entries, dir+"/index")
	if e == nil || !e.Before.Mode.IsRegular() || !e.After.Mode.IsRegular() {
		return
	}
	read := indexReader(dir, entries, prior)
	before, beforeErr := read(e.Before)
	after, afterErr := read(e.After)
	if beforeErr == nil && afterErr == nil && len(Differences(before, after)) == 0 {
		e.Flags |= overlay.Inert
	}
}

// markAgentsNote sets Inert on the file in which opencode remembers the repository's first commit.
func markAgentsNote(dir string, entries []overlay.Entry) {
	if e := overlay.Find(entries, dir+"/opencode"); e != nil && !e.Before.Mode.Exists() && e.After.Mode.IsRegular() {
		e.Flags |= overlay.Inert
	}
}

// WorkspaceIndex returns the index as a workspace has it.
func (r Repo) WorkspaceIndex(entries []overlay.Entry) (Index, error) {
	if e := overlay.Find(entries, r.Dir+"/index"); e != nil {
		return indexReader(r.Dir, entries)(e.After)
	}
	return r.Index()
}

// WorkspaceHead returns a name that the real repository can resolve to the
// commit that a workspace has checked out, and whether a task made it so.
func (r Repo) WorkspaceHead(entries []overlay.Entry) (name string, moved bool) {
	if e := changed(entries, r.Dir+factMark+positionFact); e != nil {
		at := parsePosition(e.After)
		return cmp.Or(at.Commit, at.Branch), true
	}
	// Format 1 may lack the position.
	head, _, _ := overlay.Real(r.Dir+"/HEAD", overlay.Version{})
	if e := changed(entries, r.Dir+"/HEAD"); e != nil {
		head = e.After
		moved = true
	}
	name = branchOf(value(head))
	if e := changed(entries, r.Common+factMark+name); e != nil {
		return value(e.After), true
	}
	if !moved {
		return "HEAD", false
	}
	return name, true
}
