//go:build linux

package main

import "fmt"

// inMount times what an editor does in a mount, the first time and once the kernel knows the files.
func inMount(w *fixture) {
	if !installed("fusermount3") {
		fmt.Println("| a mount | | | fusermount3 is not installed | | |")
		return
	}
	const remount = "ws unmount; ws mount ~/mount"
	search := "grep -r --exclude-dir=.git -c absent"
	if installed("rg") {
		search = "rg --include-zero -c absent"
	}
	w.populate()
	w.sh("git init -q; git config gc.auto 0; git add -A; git commit -qm first; sleep 1; git status; " +
		"ws try sh -c 'echo task >> d0/f0'; ws mount ~/mount")
	defer (&fixture{bin: w.bin, home: w.home}).sh("ws unmount") // w does nothing after an error
	status := func(dir string) string { return "git -C " + dir + " status -s" }
	find := func(dir string) string { return search + " " + dir + " || test $? = 1" }
	for _, c := range []comparison{
		{work: "the first `git status` in a mount", ours: status("~/mount"), theirs: status("."), before: remount},
		{work: "a later `git status`", ours: status("~/mount"), theirs: status("."), repeat: 5},
		{work: "the first search in a mount", ours: find("~/mount/"), theirs: find("."), before: remount},
		{work: "a later search", ours: find("~/mount/"), theirs: find("."), before: find("~/mount/")},
	} {
		c.baseline = "directly"
		w.compare(c)
	}
}
