package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

func mountCommand() command {
	return command{
		name:    "mount",
		args:    "[DIR]",
		maxArgs: 1,
		changes: true,
		summary: "show the workspace as a directory that any editor can open",
		details: "Prints the directory, and returns. What you save there is a change in the workspace. " +
			"DIR must be new or empty, and becomes a link to the mount. It needs FUSE.",
		action: inWorkspace(mountAction),
	}
}

func mountAction(c *call, w *workspace.Workspace) error {
	if slices.Contains(c.args, "") {
		return c.usage("the directory's name is empty")
	}
	mounted, err := w.Mount(interruptible(), strings.Join(c.args, ""))
	if err != nil {
		return err
	}
	for _, finding := range mounted.AutoRun {
		c.say("%s", finding)
	}
	if len(mounted.AutoRun) > 0 {
		c.say("programs that you open there run outside the sandbox; first see: ws review%s", nameFlag(w.Name()))
	}
	return c.report(func() { fmt.Println(mounted.Dir) }, mounted)
}

func unmountCommand() command {
	return command{
		name:    "unmount",
		changes: true,
		summary: "end the workspace's mount",
		details: "Files that are still open there are saved first. The workspace keeps its changes.",
		action:  inWorkspace(unmountAction),
	}
}

func unmountAction(c *call, w *workspace.Workspace) error {
	dir, err := w.Unmount(context.Background())
	return c.reportUnless(err, func() {
		if dir == "" {
			c.say("workspace %q is not mounted", w.Name())
		} else {
			c.say("unmounted %s", text.Path(dir))
		}
	}, object{"workspace": w.Name(), "dir": dir, "unmounted": dir != ""})
}
