package main

import "fmt"

func handoff(w *fixture) {
	const edit = `find . -name 'f*' -type f -not -path './.git/*' -exec sed -i 1s/line/edit/ {} +`
	w.populate()
	w.sh(`git init -qb main; git config gc.auto 0; git add -A; git commit -qm first; git repack -adq
		git clone -q . ../other; git clone -q -c gc.auto=0 . ../edited; ws try ` + edit + `
		cd ../edited; ` + edit + `; git commit -qam edit`)
	w.compare(comparison{
		work:     fmt.Sprintf("`push` and `pull` of %d edits", *files),
		ours:     "ws push ../work.ws; cd ../other; ws pull -w in-$$ ../work.ws",
		baseline: "`git bundle` and a fetch",
		theirs: "git -C ../edited bundle create -q ../work.bundle main~1..main; " +
			"git -C ../fetching fetch -q ../work.bundle main",
		before: "rm -rf ../fetching; git clone -q --bare . ../fetching; sync -f .",
	})
}

func attempts(w *fixture) {
	const make = "make -sB CFLAGS=-O2 $(seq -f p%g.o 6)"
	w.writeProgram()
	w.sh("for n in $(seq 64); do cp -r . ../direct-$n; done")
	w.compare(comparison{
		work:     "64 attempts at a C build, 8 at a time",
		ours:     "ws try -w run-$$ --attempts 64 -j 8 " + make,
		baseline: "directly, in 64 copies",
		theirs:   "xargs -a ../numbers -P 8 -I N " + make + " -C ../direct-N",
		before:   "seq 64 > ../numbers",
	})
}
