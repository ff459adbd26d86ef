package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ws/ws/internal/base/text"
)

// fromPython runs sdk.py, which prints its own rows, since the times must be taken inside the Python program.
func fromPython(w *fixture) {
	if !installed("python3") || !installed("bwrap") {
		fmt.Println("| From Python | | | python3 or bwrap is not installed | | |")
		return
	}
	w.populate()
	top, err := filepath.Abs(".")
	w.err = cmp.Or(w.err, err)
	w.sh("git init -q; git add .; git -c gc.auto=0 commit -qm start; mkdir ../up ../work; sync -f .")
	w.sh(fmt.Sprintf("PYTHONPATH=%[1]s/sdk/python python3 -B %[1]s/bench/sdk.py >../rows", text.ShellWord(top)))
	rows, err := os.ReadFile(w.home + "/rows")
	w.err = cmp.Or(w.err, err)
	fmt.Printf("%s", rows)
}
