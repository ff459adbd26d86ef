package cli

import (
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

// sayCaches says what an apply did with the workspace's tool caches, or that the project seems to need them.
func (c *call) sayCaches(w *workspace.Workspace, outcome *workspace.Outcome, dryRun bool) {
	if len(outcome.NeededCaches) > 0 {
		c.say("the project seems to need what the workspace put in %s; add that with: ws apply%s --caches",
			listPaths(outcome.NeededCaches), nameFlag(w.Name()))
	}
	added := outcome.Caches
	if added == nil {
		return
	}
	amount := text.Count(added.Files, "file") + " (" + text.Size(added.Bytes) + ")"
	switch {
	case added.Files == 0:
		c.say("nothing to add to your caches from workspace %q", w.Name())
	case dryRun:
		c.say("would add %s to %s", amount, listPaths(added.Dirs))
	default:
		c.say("added %s to %s; ws undo leaves caches as they are", amount, listPaths(added.Dirs))
	}
	if added.LeftOut > 0 {
		c.say("left out of the caches: %s, such as links that lead out of them",
			text.Count(added.LeftOut, "special file"))
	}
}

func listPaths(paths []string) string {
	shown := make([]string, len(paths))
	for i, path := range paths {
		shown[i] = text.Path(path)
	}
	return strings.Join(shown, ", ")
}
