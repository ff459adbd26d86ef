package cli

import (
	"cmp"
	"fmt"
	"runtime/debug"
)

// Release builds set these with -ldflags -X.
var version, commit string

func buildVersion() (number, revision string) {
	number, revision = version, commit
	if info, ok := debug.ReadBuildInfo(); ok {
		if info.Main.Version != "(devel)" {
			number = cmp.Or(number, info.Main.Version)
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				revision = cmp.Or(revision, setting.Value)
			}
		}
	}
	return cmp.Or(number, "devel"), cmp.Or(revision, "unknown")
}

func versionCommand() command {
	return command{
		name:    "version",
		summary: "print the version and commit",
		action:  versionAction,
	}
}

func versionAction(c *call) error {
	number, revision := buildVersion()
	human := func() { fmt.Printf("ws %s, commit %.12s\n", number, revision) }
	return c.report(human, object{"release": number, "commit": revision})
}
