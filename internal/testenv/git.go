package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// GitFormats returns the settings of this process's environment that choose the formats
// of new repositories. A test passes them on, so that it can be run with each.
func GitFormats() (env []string) {
	for _, name := range []string{"GIT_DEFAULT_REF_FORMAT", "GIT_DEFAULT_HASH"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// GitConvertsLogs reports whether git can convert a reftable that has reflogs to files, as it can from 2.48 on.
func GitConvertsLogs(t testing.TB) bool {
	const script = `git init --ref-format=reftable
		git -c user.name=A -c user.email=a@example.com commit --allow-empty -m first
		git refs migrate --ref-format=files`
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	return cmd.Run() == nil
}
