package gitdir

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitstate"
)

// Kind says what a path in a git directory is to ws.
type Kind int

const (
	// Plain is a file like any of the project's, such as a hook.
	Plain Kind = iota
	// State holds parts of a gitstate.State. An apply merges the parts, and never copies the task's file as such.
	State
	// Object is stored content, or a cache of what is stored. It is only ever added.
	Object
	// Fleeting is a lock, or another file that only means something while the program that made it runs.
	Fleeting
)

// stateNames are the names of the state at the top of a git directory. Names in capitals, such as HEAD, are state too.
var stateNames = []string{
	"index", "config", "config.worktree", "shallow", "packed-refs", "refs", "logs", "reftable",
	"rebase-merge", "rebase-apply", "sequencer", "gitdir", "commondir", "locked",
}

var fleetingNames = []string{"gc.pid", "gc.log", "packed-refs.new", "fsmonitor--daemon", "fsmonitor--daemon.ipc"}

// KindOf returns the kind of a path that is relative to its git directory.
func KindOf(rel string) Kind {
	top, _, _ := strings.Cut(rel, "/")
	switch {
	case strings.HasSuffix(rel, ".lock") && top != "hooks" && top != "modules":
		return Fleeting
	case slices.Contains(fleetingNames, top), strings.HasPrefix(top, "index.stash."), fsx.Beneath(rel, "lfs/tmp"):
		return Fleeting
	case top == "objects" && rel != Alternates, fsx.Within(rel, "lfs/objects"):
		return Object
	case slices.Contains(stateNames, top), isInCapitals(top), strings.HasPrefix(top, "sharedindex."):
		return State
	}
	return Plain
}

// Alternates is the file that lists the other repositories from which a repository borrows objects.
const Alternates = "objects/info/alternates"

// IsCache reports whether a file only speeds git up, or was left half-written. A cache must not outlive the refs or
// objects that the cache describes.
func IsCache(rel string) bool {
	if KindOf(rel) != Object {
		return rel == "info/refs"
	}
	name := fsx.Base(rel)
	isLeftover := strings.HasPrefix(name, "tmp_") || strings.HasPrefix(name, ".tmp-")
	return fsx.Within(rel, "objects/info") || strings.HasPrefix(name, "multi-pack-index") || isLeftover
}

func isInCapitals(name string) bool {
	return name != "" && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-") == ""
}

// isWithRefs reports whether git keeps a part with the refs, and so in the reftable if the repository has a reftable.
// own is the part's name without the worktree's prefix.
func isWithRefs(own string) bool {
	irregular := []string{
		"HEAD", "AUTO_MERGE", "BISECT_EXPECTED_REV", "NOTES_MERGE_PARTIAL", "NOTES_MERGE_REF", "MERGE_AUTOSTASH",
	}
	isRootRef := isInCapitals(own) && strings.HasSuffix(own, "_HEAD") && own != "FETCH_HEAD" && own != "MERGE_HEAD"
	return isRootRef || slices.Contains(irregular, own) || fsx.Beneath(own, "refs") || fsx.Beneath(own, "logs")
}

// isPartName reports whether own, a name without the worktree's prefix, can name a part. A task chooses names, so names
// must be checked. Files that only store parts, such as packed-refs, are not parts.
func isPartName(own string) bool {
	ref := strings.TrimPrefix(own, "logs/")
	if fsx.Within(own, "refs") || fsx.Within(own, "logs") {
		return gitstate.IsRefName(ref) || isInCapitals(ref)
	}
	isStorage := own == "packed-refs" || fsx.Within(own, "reftable") || strings.HasPrefix(own, "sharedindex.")
	return KindOf(own) == State && !isStorage
}
