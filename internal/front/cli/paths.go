package cli

import (
	"slices"

	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func excludeFlag() cli.Flag {
	return listFlag("exclude", "leave out `PATH`, which may be a pattern; the same as ':!PATH'")
}

func noIgnoredFlag() cli.Flag {
	return switchFlag("no-ignored", "leave out the files that git ignores")
}

// paths returns the command's paths, with each --exclude among them.
func (c *call) paths() []string {
	paths := slices.Clone(c.args)
	for _, path := range c.flags.StringSlice("exclude") {
		paths = append(paths, workspace.Excluding(path))
	}
	return paths
}
