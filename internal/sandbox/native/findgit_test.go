package native

import (
	"strings"
	"testing"
)

func TestWhichProcessesAreAGitAtWork(t *testing.T) {
	for line, want := range map[string]bool{
		"git commit -m x": true,
		"/usr/lib/git-core/git-remote-https origin":  true,
		"git -c alias.x=!sleep x":                    true,
		"git cat-file --batch-check":                 false,
		"git fsmonitor--daemon run":                  false,
		"git credential-cache--daemon /run/a/socket": false,
		"gitk --all":              false,
		"vim .git/COMMIT_EDITMSG": false,
		"":                        false,
	} {
		if got := isGitAtWork(strings.Split(line, " ")); got != want {
			t.Errorf("%q: got %v", line, got)
		}
	}
}
