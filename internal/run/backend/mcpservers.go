package backend

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/login"
	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Claude Code keeps its MCP servers in the same file as its counters. The file is one of the agent's private files, or
// every run would end with a change to review. The servers are not private: each run starts with the servers that the
// workspace has, and what the run does to them becomes a change to the real file.

// claudeStateOf returns the path of Claude Code's state file, or "" for any other agent.
func claudeStateOf(files store.AgentFiles) string {
	for _, pattern := range text.Convert[string](files.Private) {
		if path := strings.TrimSuffix(pattern, "*"); fsx.Base(path) == agent.ClaudeState {
			return path
		}
	}
	return ""
}

// foundServers returns the path at which ws keeps the state file as the run found it.
func foundServers(folder store.Folder) string { return folder.Path(store.OneRun.Named("servers")) }

// versionIn returns what a stack shows at a path, and its content.
func versionIn(layers overlay.Store, stack overlay.Stack, path string) (overlay.Version, []byte, error) {
	if !layers.Touches(stack, path) {
		stack = nil // which spares reading the manifests
	}
	for {
		v, err := layers.VersionAt(stack, path)
		if err != nil {
			return v, nil, err
		}
		data, err := v.Read()
		if err == nil || v.Source.File() != path || fsx.Probe(path).Ctime == v.Ctime {
			return v, data, err
		}
	}
}

// showServers gives the agent's private file the workspace's servers.
func (l *layout) showServers() error {
	path := claudeStateOf(l.request.Agent)
	if path == "" {
		return nil
	}
	layers := l.project().Store.Layers
	_, shown, err := versionIn(layers, l.request.Stack, path)
	if err != nil {
		return err
	}
	if standIn := l.standInAt(path); standIn != nil && standIn.Of != nil {
		shown = []byte(standIn.Of(shown))
	}
	private := PrivateLayer(l.folder(), l.request.Agent.Name) + path
	own, err := fsx.ReadFile(fsx.Disk, private)
	if err != nil {
		return fsx.WriteFile(fsx.Disk, foundServers(l.folder()), shown, false)
	}
	if len(shown) == 0 {
		shown = []byte("{}")
	}
	found := agent.ChangeServers(own, own, shown)
	if !bytes.Equal(found, own) {
		err = login.Replace(private, found, fsx.Probe(private).Mtime)
	}
	return errors.Join(err, fsx.WriteFile(fsx.Disk, foundServers(l.folder()), found, false))
}

// withServers returns the entries of a run that has ended, with one more if the agent has changed its MCP servers.
func (a *Active) withServers(entries []overlay.Entry) ([]overlay.Entry, error) {
	path := claudeStateOf(a.run.Agent)
	found, err := fsx.ReadFile(fsx.Disk, foundServers(a.workspace.Folder()))
	if path == "" || err != nil {
		return entries, nil
	}
	left, err := fsx.ReadFile(fsx.Disk, a.written(path))
	if err != nil {
		left, _ = fsx.ReadFile(fsx.Disk, PrivateLayer(a.workspace.Folder(), a.run.Agent.Name)+path) // it was put away
	}
	before, state, err := versionIn(a.scanner.Store, a.pending, path)
	changed := agent.ChangeServers(state, found, left)
	if err != nil || bytes.Equal(changed, state) {
		return entries, err
	}
	before.Source = fsx.InMemory(state) // Claude Code may be rewriting the real file
	after := overlay.WithData(cmp.Or(before.Mode, 0o600), changed)
	return overlay.Compose(entries, []overlay.Entry{{Path: path, Before: before, After: after}}), nil
}
