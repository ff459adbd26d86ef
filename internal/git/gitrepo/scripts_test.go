package gitrepo

import "testing"

func TestWhichFilesASettingRuns(t *testing.T) {
	for _, c := range []struct{ key, value, runs, doesNot string }{
		{"hook.a.command", "npm run lint -- check.js", "/p/check.js", "/p/src/check.js"},
		{"hook.a.command", `"$(git rev-parse --show-toplevel)/scripts/top"`, "/p/scripts/top", "/p/git"},
		{"hook.a.command", "cd scripts && ./x.sh", "/p/scripts/x.sh", "/p/scripts/y.sh"},
		{"filter.f.clean", "python3 -m tools.strip %f", "/p/tools/strip.py", "/p/python3"},
		{"filter.f.clean", "sh -c 'A=1 ./strip -v'", "/p/strip", "/p/sh"},
		{"filter.lfs.clean", "git-lfs clean -- %f; './my filter'", "/p/my filter", "/p/clean"},
		{"diff.d.textconv", "bin/conv", "/p/bin/conv", "/p/docs/bin/conv"},
		{"core.fsmonitor", "$HOME/bin/watch", "/h/bin/watch", "/p/bin/watch"},
		{"alias.t", "!bash t.sh tests/ && cat README.md", "/p/t.sh", "/p/README.md"},
		{"alias.up", "!./up && git rebase origin/main", "/p/up", "/p/.git/refs/remotes/origin/main"},
	} {
		trusted := Trusted{scripts: scriptsOf(configured{key: c.key, value: c.value}, "/p", "/h")}
		if trusted.Runs(c.runs) != c.key || trusted.Runs(c.doesNot) != "" {
			t.Errorf("%s: got %+v", c.value, trusted.scripts)
		}
	}
}
