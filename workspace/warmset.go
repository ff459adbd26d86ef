package workspace

import (
	"slices"
	"sync"

	"github.com/ws/ws/internal/run/session"
)

// WarmSet keeps warm sandboxes for the most recently used workspaces of one project. See Workspace.Warm. The sandboxes
// share one watch on the project, so a workspace's first command starts sooner too. The zero value is empty, and safe
// for concurrent use.
type WarmSet struct {
	watch session.ProjectWatch

	mu   sync.Mutex
	used []warmWorkspace // the latest is last
}

type warmWorkspace struct {
	*Workspace
	release func()
}

// Use returns the set's warm handle on a workspace, and adds one if the set has none.
func (s *WarmSet) Use(w *Workspace) *Workspace {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found warmWorkspace
	if at := slices.IndexFunc(s.used, func(known warmWorkspace) bool { return known.Name() == w.Name() }); at >= 0 {
		found = s.used[at]
		s.used = slices.Delete(s.used, at, at+1)
	} else {
		found.Workspace, found.release = w.warmWith(&s.watch)
	}
	s.used = append(s.used, found)
	return found.Workspace
}

// Trim ends every warm sandbox except the count that were used most recently. Running commands go on. Call Trim(0)
// when done with the set.
func (s *WarmSet) Trim(count int) {
	s.mu.Lock()
	older := slices.Clone(s.used[:max(len(s.used)-count, 0)])
	s.used = slices.Delete(s.used, 0, len(older))
	s.mu.Unlock()
	for _, w := range older {
		w.release()
	}
}
