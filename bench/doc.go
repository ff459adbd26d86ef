// Bench times ws beside other ways of doing the same work, and prints the ratios
// as a Markdown table. From the repository's root:
//
//	go run ./bench [-files N] [-runs N] [-tree DIR] [PART…]
//
// The parts are start, history, change, tree, pending, build, gate, copy, branches, list, mount, large, image,
// gvisor, handoff, attempts, detached, acp and sdk.
// Baselines need bubblewrap 0.11, rsync, prek, lefthook, pre-commit, podman, runsc and a C compiler; a row whose
// baseline is missing says so. Everything happens in a new directory under /var/tmp.
package main
