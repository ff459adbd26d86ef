package store

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
)

// Branch describes a workspace that keeps a git branch. A Branch never changes once a head has it.
type Branch struct {
	Name text.Raw `json:"name"` // the full name of the ref
	// Upstream is the full name of the branch that this one came from; "" if it began at a tag or a commit.
	Upstream text.Raw `json:"upstream,omitempty"`
	// Beneath lists the branches of the workspaces that this one was forked from, the first first.
	Beneath []text.Raw `json:"beneath,omitempty"`
	// Onto is the upstream's commit that the branch began at, or was last rebased onto.
	Onto string `json:"onto"`
	// Kept lists the commits that the workspace has been built on. A ref keeps each from the user's git gc.
	Kept []string `json:"kept"`
}

// Export says what an export has put on a branch.
type Export struct {
	Branch text.Raw `json:"branch"` // the full name of the ref
	Commit string   `json:"commit"`
	Parent string   `json:"parent,omitempty"` // the workspace's HEAD at that time
	Step   int      `json:"step"`             // the latest step that the commit holds
	// Users is the latest commit that the user has added to the branch, and that an export has built on.
	Users string `json:"users,omitempty"`
}

// OnBranch returns h.Branch, or nil if h is nil.
func (h *Head) OnBranch() *Branch {
	if h == nil {
		return nil
	}
	return h.Branch
}

// Keeping returns the name of the workspace that keeps a branch; "" if none does. An undo can bring back a second one
// as NAME-undone-1, so the first name in order counts.
func (s *State) Keeping(branch string) (keeper string) {
	for name, h := range s.folded.Heads {
		if h.Branch != nil && string(h.Branch.Name) == branch && !IsInternal(name) && (keeper == "" || name < keeper) {
			keeper = name
		}
	}
	return keeper
}

// ExportTo returns the latest export to a branch; zero if there has been none.
func (h *Head) ExportTo(branch string) Export {
	for _, e := range h.Exports {
		if string(e.Branch) == branch {
			return e
		}
	}
	return Export{}
}

// NoteExport makes e the latest export to its branch.
func (h *Head) NoteExport(e Export) {
	isEarlier := func(old Export) bool { return old.Branch == e.Branch }
	h.Exports = append(slices.DeleteFunc(slices.Clone(h.Exports), isEarlier), e)
}

// KeptCommits returns the commits that any workspace, or any workspace that an undo could bring back, is built on.
func (s *Store) KeptCommits(ctx context.Context) (map[string]bool, error) {
	kept := map[string]bool{}
	err := s.Read(ctx, func(r *Reader) error {
		heads := slices.Collect(maps.Values(r.folded.Heads))
		ops, err := r.operations()
		for _, op := range ops {
			heads = append(heads, op.Was)
		}
		for _, h := range heads {
			for _, commit := range cmp.Or(h.OnBranch(), &Branch{}).Kept {
				kept[commit] = true
			}
		}
		return err
	})
	return kept, err
}

// RefPrefix returns the start of the names of the refs that keep those commits. It is this project's alone, since
// linked worktrees share their refs. It is "" if create is false and no such ref has ever been made.
func (s *Store) RefPrefix(create bool) (string, error) {
	file := s.dir + "/ref-prefix"
	if create && !fsx.Probe(file).Exists() {
		if err := fsx.ReplaceFile(file, []byte("refs/ws/"+overlay.NewID()+"/"), 0o600, true); err != nil {
			return "", err
		}
	}
	prefix, _ := fsx.ReadFile(fsx.Disk, file)
	return string(prefix), nil
}
