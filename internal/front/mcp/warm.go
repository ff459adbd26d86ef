package mcp

import (
	"slices"

	"github.com/ws/ws/workspace"
)

// mostWarm is how many workspaces keep a warm sandbox between calls.
const mostWarm = 3

type warmWorkspace struct {
	*workspace.Workspace
	release func()
}

// warmed returns the server's handle on the workspace, which keeps a warm sandbox between calls.
func (s *server) warmed(w *workspace.Workspace) *workspace.Workspace {
	defer s.keepWarm(mostWarm)
	s.mu.Lock()
	defer s.mu.Unlock()
	var found warmWorkspace
	if at := slices.IndexFunc(s.warm, func(known warmWorkspace) bool { return known.Name() == w.Name() }); at >= 0 {
		found = s.warm[at]
		s.warm = slices.Delete(s.warm, at, at+1)
	} else {
		found.Workspace, found.release = w.Warm()
	}
	s.warm = append(s.warm, found)
	return found.Workspace
}

// keepWarm ends every warm sandbox except the count that were used most recently.
func (s *server) keepWarm(count int) {
	s.mu.Lock()
	older := slices.Clone(s.warm[:max(len(s.warm)-count, 0)])
	s.warm = s.warm[len(older):]
	s.mu.Unlock()
	for _, w := range older {
		w.release()
	}
}
