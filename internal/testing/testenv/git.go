package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// GitConfig is the ~/.gitconfig for a test. It turns off git's automatic maintenance, which recent versions leave
// running in the background after a commit or a fetch, so that files would come and go while the test goes on.
const GitConfig = "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n" +
	"[gc]\nauto = 0\n[maintenance]\nauto = false\n"

// GitFormats returns the variables in this process's environment that choose the formats of new repositories. A test
// passes them on to git, so that the test can be run with each format.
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
		git -c maintenance.auto=false -c user.name=A -c user.email=a@example.com commit --allow-empty -m first
		git refs migrate --ref-format=files`
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	return cmd.Run() == nil
}
