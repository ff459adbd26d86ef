//go:build linux

package main

import (
	"fmt"
	"time"
)

const installPackages = `for n in 1 2 3; do mkdir -p deps/$n; cp -a d[0-9]* deps/$n; done`

// manyPending measures a save of the user's beside many pending files, against the same in a workspace that has none.
func manyPending(w *fixture) {
	w.populate()
	w.sh("echo /deps/ > .gitignore; git init -q; git config gc.auto 0; git add -A; git commit -qm first; " +
		"ws try -w base sh -ec '" + installPackages + "'; ws fork -w base fork; sleep 1; git status; sync -f .")
	w.compare(comparison{
		work:     fmt.Sprintf("a save and an edit, %d files pending", 3**files),
		ours:     "echo mine >> d0/f0; ws try -q -w fork sh -c 'echo x >> log'",
		repeat:   5,
		baseline: "with none",
		theirs:   "echo mine >> d0/f0; ws try -q -w empty sh -c 'echo x >> log'",
	})
	savesInRunningTask(w)
}

// savesInRunningTask measures the processor time that ws takes to pass a save on. The time on the clock is mostly the
// wait for further saves. The task runs each line that it is sent, since a command that joined would make a checkpoint.
func savesInRunningTask(w *fixture) {
	w.sh(`mkfifo ../in ../out; ws try -w running --backend snapshot sh -c 'while read -r line; do
		eval "$line"; echo; done' 0<> ../in 1<> ../out 2> ../errors &`)
	if w.err != nil {
		return
	}
	defer (&fixture{bin: w.bin, home: w.home}).sh("ws kill -w running") // even after an error
	const runLine = `echo "$line" > ../in; read -r _ < ../out`
	const save = `mark=$(date +%s%N); echo $mark > d0/f1
		line="until grep -q $mark d0/f1; do sleep 0.01; done"; ` + runLine + "; sleep 0.2"
	perSave := func() float64 {
		const saves = 5
		w.sh(save)
		processes := w.ownProcesses()
		var times []time.Duration
		for range saves * *runs {
			before := timeOnCPU(processes)
			w.sh(save)
			times = append(times, timeOnCPU(processes)-before)
		}
		return medianMilliseconds(times)
	}
	none := perSave()
	for _, c := range []struct{ work, before string }{
		{"a save, in a running task that has written %d files", "line='" + installPackages + "'; " + runLine},
		{"a save, after a checkpoint of those %d", "ws checkpoint -w running"},
	} {
		w.sh(c.before)
		if many := perSave(); w.err == nil {
			work := fmt.Sprintf(c.work, 3**files)
			fmt.Printf("| %s | %.0f ms of CPU | | with none | %.0f ms | %.2f |\n", work, many, none, many/none)
		}
	}
}
