package mcp

import "github.com/ws/ws/workspace"

// mostWarm is how many workspaces keep a warm sandbox between calls.
const mostWarm = 3

// warmed returns the server's handle on the workspace, which keeps a warm sandbox between calls.
func (s *server) warmed(w *workspace.Workspace) *workspace.Workspace {
	defer s.warm.Trim(mostWarm)
	return s.warm.Use(w)
}
