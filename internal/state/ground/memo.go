package ground

import (
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
)

// Memo remembers the latest index that Source.Fit has rewritten in this process, since a project's workspaces mostly
// start with the same state of git. The zero value remembers nothing.
type Memo struct {
	mu               sync.Mutex
	unfitted, fitted gitdir.Stored // what Fit took, and what it gave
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
