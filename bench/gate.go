//go:build linux

package main

import "fmt"

// oneCheck gives ws and each hook runner one check that does nothing. prek reads pre-commit's file.
const oneCheck = `
printf '[[check]]\nname = "ok"\nrun = "true"\n' > .ws.toml
printf 'repos:\n- repo: local\n  hooks:\n  - {id: ok, name: ok, entry: "true", language: system}\n' \
	> .pre-commit-config.yaml
printf 'pre-commit:\n  commands:\n    ok: {run: "true"}\n' > lefthook.yml`

var hookRunners = []struct{ name, command string }{
	{"prek", "prek run"},
	{"lefthook", "lefthook run pre-commit"},
	{"pre-commit", "pre-commit run"},
}

// gate times ws gate against each hook runner, in a small project and in a large one.
func gate(w *fixture) {
	against := func(work string) {
		w.sh("sync -f .; ws gate")
		for _, runner := range hookRunners {
			w.compare(comparison{
				work:     work,
				ours:     "ws gate",
				repeat:   5,
				baseline: runner.name,
				theirs:   runner.command,
			})
		}
	}
	w.sh(oneCheck + "; git init -q")
	for _, count := range []int{1000, 20_000} {
		w.populateWith(count)
		// Git reads again any file that is as new as its index, so the index is refreshed a second later.
		w.sh("git add -A; git -c gc.auto=0 commit -qm more; echo staged >> d0/f0; git add d0/f0; sleep 1; git status")
		against(fmt.Sprintf("`gate`, one of %d files staged", count))
	}
	w.sh("echo unstaged >> d0/f0")
	against("`gate`, that file partly staged")
}
