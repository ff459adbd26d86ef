//go:build unix

package gitstate

import (
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/overlay"
)

// Three things let a repository do without some objects: the list of commits at
// which shallow history ends, alternates that lend it objects, and a remote that
// promises them. The user's refs may have come to rest on any of those, so before
// one is taken away, all of the repository is checked without it.

const alternatesFile = "objects/info/alternates"

// standsWithout notes that a support is to go, and reports whether all refs are whole without it, as far as is known.
func (m *merger) standsWithout(support string) bool {
	n := need{store: m.store, without: support}
	m.needs[n] = true
	return !m.known.missing[n]
}

func lineSet(v overlay.Version) (map[string]bool, error) {
	data, err := v.Read()
	set := map[string]bool{}
	for line := range strings.Lines(string(data)) {
		set[strings.TrimSpace(line)] = true
	}
	return set, err
}

// shallow merges the list as a set. An end of history that is still needed stays.
func (m *merger) shallow(e overlay.Entry) error {
	now, _, err := overlay.Real(e.Path, e.Before)
	if err != nil {
		return err
	}
	merged, err := lineSet(now)
	if err != nil {
		return err
	}
	theirs, err := lineSet(e.After)
	if err != nil {
		return err
	}
	base, _ := lineSet(e.Before) // without it, lines are only added
	for commit := range base {
		if merged[commit] && !theirs[commit] && m.standsWithout("shallow") {
			delete(merged, commit)
		}
	}
	for commit := range theirs {
		if !base[commit] {
			merged[commit] = true
		}
	}
	m.lock(e.Path)
	if len(merged) == 0 {
		return m.unlink(e.Path)
	}
	return m.writeData(e.Path, []byte(strings.Join(slices.Sorted(maps.Keys(merged)), "\n")+"\n"))
}

func (m *merger) alternates(e overlay.Entry) error {
	now, _, err := overlay.Real(e.Path, e.Before)
	if err != nil {
		return err
	}
	mine, _ := lineSet(now) // the usual merge reports what can't be read
	theirs, _ := lineSet(e.After)
	for lender := range mine {
		if !theirs[lender] && !m.standsWithout(alternatesFile) {
			m.refuse(e.Path, "your refs need objects that it would no longer lend")
			return nil
		}
	}
	m.out[e.Path] = e
	return nil
}

// hasPromisor reports whether a configuration names a remote that missing objects can be fetched from.
func hasPromisor(config []byte) bool {
	settings, _ := parseConfig(config) // one that can't be read promises nothing
	return slices.ContainsFunc(settings, func(s setting) bool {
		return s.section == "remote" && s.key == "promisor" || s.section == "extensions" && s.key == "partialclone"
	})
}
