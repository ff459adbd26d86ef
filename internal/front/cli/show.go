package cli

import (
	"bytes"
	"context"
	"io"
	"os"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/workspace"
)

func showCommand() command {
	return command{
		name:    "show",
		args:    "PATH",
		summary: "print the workspace's version of a file",
		maxArgs: 1,
		action:  inKnownWorkspace(showAction),
	}
}

func showAction(c *call, w *workspace.Workspace) error {
	if len(c.args) == 0 {
		return c.usage("which file?")
	}
	if c.conceal != nil {
		if err := w.CheckVisible(c.args[0], *c.conceal); err != nil {
			return err
		}
	}
	var content bytes.Buffer
	var out io.Writer = os.Stdout
	if c.json {
		out = &content
	} else if isTerminal(os.Stdout) {
		out = text.Escaping{Writer: out}
	}
	err := w.Show(context.Background(), c.args[0], out)
	report := object{"path": c.args[0], "content_base64": append([]byte{}, content.Bytes()...)}
	return c.reportUnless(err, func() {}, report)
}
