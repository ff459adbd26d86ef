//go:build linux

package main

func branches(w *fixture) {
	const worktree = "git worktree add -q --detach $(mktemp -d ~/linked-XXXXXX)"
	const newBranch = "ws new b$$; ws try -w b$$ true"
	const commit = "echo more >> d0/f0; git commit -qam more"
	w.populate()
	w.sh("echo /deps/ > .gitignore; git init -q; git config gc.auto 0; git add -A; git commit -qm first; " +
		"mkdir deps; cp -a d[0-9]* deps; sleep 1; git status")
	for _, c := range []comparison{
		{work: "a project's first `new`, and a run", before: "rm -rf ~/.local; sync -f ."},
		{work: "a later `new`, and a run", before: commit},
		{work: "the same, with an uncommitted edit", before: commit + "; echo edit >> d0/f1"},
	} {
		c.ours, c.baseline, c.theirs = newBranch, "`git worktree add`", worktree
		w.compare(c)
	}
	w.sh("ws new open; ws try -w open git status; git status")
	w.compare(comparison{
		work:     "`try true` on a branch",
		ours:     "ws try -w open true",
		repeat:   15,
		baseline: "over the checkout",
		theirs:   "ws try true",
	})
	w.compare(comparison{
		work:     "`git status` in a new run on a branch",
		ours:     "ws try -w open git status -s",
		repeat:   5,
		baseline: "directly",
		theirs:   "git status -s",
	})
}

// list times 200 workspaces with a commit each. Half come from ws new, and in the others a task has made the branch.
func list(w *fixture) {
	w.sh(`git init -q; echo one > a; git add a; git commit -qm first
		for n in $(seq 100); do
			work="echo $n > f$n; git add f$n; git commit -qm $n"
			ws new b$n; ws try -w b$n sh -ec "$work"; ws try -w t$n sh -ec "git switch -qc t$n; $work"
			git branch plain$n; git branch other$n
		done`)
	for _, c := range []comparison{
		{work: "`list` of 200 workspaces, after a commit", before: "echo more >> a; git commit -qam more"},
		{work: "`list` again"},
	} {
		c.ours, c.baseline, c.theirs = "ws list", "`git branch -v` of 200", "git branch -v"
		w.compare(c)
	}
}
