package ground

import (
	"context"
	"slices"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/overlay"
)

// Memo remembers the latest snapshot that a process has taken. A process that watches the project can so use that
// snapshot for many workspaces, without a stat of every file for each. The zero value remembers nothing.
type Memo struct {
	mu      sync.Mutex
	version string // Source.Version and the Hiding's key, from just before the snapshot was taken
	layers  overlay.Stack

	// The latest Fit took unfitted, and gave fitted. A project's workspaces mostly start with the same state of git.
	unfitted, fitted gitdir.Stored
}

// takeOrRecall is take, but returns the Memo's snapshot if the project has not changed since.
func (s Source) takeOrRecall(ctx context.Context) (overlay.Stack, error) {
	if s.Memo == nil {
		return s.take(ctx)
	}
	version := s.Version() + s.Hiding.Key
	s.Memo.mu.Lock()
	known, layers := s.Memo.version, s.Memo.layers
	s.Memo.mu.Unlock()
	if known == version && s.isNoted(layers) {
		return slices.Clone(layers), nil
	}
	layers, err := s.take(ctx)
	if err != nil {
		return nil, err
	}
	s.Memo.mu.Lock()
	defer s.Memo.mu.Unlock()
	s.Memo.version = version
	s.Memo.layers = slices.Clone(layers)
	return layers, nil
}

// isNoted reports whether the notes still name a snapshot's layers. Otherwise those may have been collected.
func (s Source) isNoted(layers overlay.Stack) bool {
	noted := []string{readNote(s.fullCopyNote()).Layer.ID, readNote(s.changesNote()).Layer.ID}
	return !slices.ContainsFunc(layers, func(l overlay.Layer) bool { return !slices.Contains(noted, l.ID) })
}

// fitOrRecall is fit, but returns the Memo's layer if that was made for the same index and the same full copy, and has
// not been collected.
func (s Source) fitOrRecall(g Ground, git gitdir.Stored) (gitdir.Stored, error) {
	s.Memo.mu.Lock()
	unfitted, fitted := s.Memo.unfitted, s.Memo.fitted
	s.Memo.mu.Unlock()
	isSame := git.Same(unfitted) && fitted.Fits == g.Layers[0].ID
	if isSame && fitted.Changed.ID != "" && fsx.Probe(s.Layers.Path(fitted.Changed.ID)).Exists() {
		fitted.Others = git.Others
		return fitted, nil
	}
	fitted, err := s.fit(g, git)
	if err != nil {
		return fitted, err
	}
	s.Memo.mu.Lock()
	defer s.Memo.mu.Unlock()
	s.Memo.unfitted = git
	s.Memo.fitted = fitted
	return fitted, nil
}
