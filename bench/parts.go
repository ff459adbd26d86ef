package main

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/journal"
)

var parts = []struct {
	name    string
	measure func(*fixture)
}{
	{"start", start},
	{"history", history},
	{"change", change},
	{"tree", wholeTree},
	{"pending", manyPending},
	{"build", build},
	{"gate", gate},
	{"copy", onCopy},
	{"branches", branches},
	{"list", list},
	{"mount", inMount},
	{"large", large},
	{"image", onImage},
	{"gvisor", underGVisor},
	{"handoff", handoff},
	{"attempts", attempts},
	{"detached", idleAgent},
	{"acp", relayToEditor},
	{"sdk", fromPython},
}

func start(w *fixture) {
	tryTrue := func(work string) {
		w.sh("sync -f .; ws try true")
		w.compare(comparison{
			work:     work,
			ours:     "ws try true",
			repeat:   30,
			baseline: "bubblewrap, one overlay",
			theirs: `bwrap --ro-bind / / --dev /dev --proc /proc --unshare-pid ` +
				`--overlay-src "$PWD" --overlay ~/up ~/work "$PWD" true`,
		})
	}
	w.populate()
	w.sh("git init -q; mkdir ../up ../work; cp -a . ../source")
	tryTrue("`try true`")
	w.sh(`ws try sed -i '$s/$/x/' $(find * -type f | head -n 1000)`)
	tryTrue("`try true`, 1,000 edits pending")
	w.sh("ws discard; ws try sh -c 'mkdir node_modules; cp -a ../source/* node_modules'")
	tryTrue("`try true`, a new `node_modules` pending")
}

func history(w *fixture) {
	w.sh("git init -q; git init -q ../fresh; ws try true; ws discard")
	dirs, _ := filepath.Glob(w.home + "/.local/state/ws/projects/*/journal")
	if w.err == nil {
		w.err = pad(dirs[0], 100_000)
	}
	w.sh(`for n in $(seq 1000); do ws try sh -c "echo $n > f$n"; done; ` +
		`test $(ws review --name-status | wc -l) = 1000`)
	w.compare(comparison{
		work:     "`try true` after 100,000 records and 1,000 steps",
		ours:     "ws try true",
		repeat:   30,
		baseline: "in a new project",
		theirs:   "ws -C ../fresh try true",
	})
}

// pad adds records that change nothing to the journal of a project without workspaces.
func pad(dir string, records int) error {
	log, err := journal.Open(fsx.Disk, dir, true, func(journal.Record) error { return nil })
	if err != nil {
		return err
	}
	defer log.Close()
	state := func() (json.RawMessage, error) { return []byte("{}"), nil }
	key := func() (ed25519.PrivateKey, error) {
		return ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), nil
	}
	for ; records > 0 && err == nil; records-- {
		err = errors.Join(log.Append("kill", []byte(`{"workspace":"none"}`)), log.Summarize(state, key))
	}
	return err
}

func change(w *fixture) {
	const edit = `find . -type f -exec sed -i 1s/line/edit/ {} +`
	w.populate()
	w.sh("cp -a . ../old; cp -a . ../new; (cd ../new; " + edit + "); ws try " + edit + "; sync -f .")
	w.compare(comparison{
		work:     fmt.Sprintf("`review` of %d edits", *files),
		ours:     "ws review",
		baseline: "`git diff --no-index`",
		theirs:   "git diff --no-index ../old ../new || true",
	})
	w.compare(comparison{
		work:     "`apply` of those",
		ours:     "ws apply; sync -f .",
		baseline: "rsync and sync",
		theirs:   "rsync -aI ../new/ ../old/; sync -f .",
		after:    "ws undo; sync -f .",
	})
}

func wholeTree(w *fixture) {
	if *tree == "" {
		w.populate()
	}
	w.sh(`test -z "$TREE" || cp -a "$TREE/." .; cp -a . ../source; echo /deps/ > .gitignore; ` +
		`git init -q; git -c gc.auto=0 add -fA; git -c gc.auto=0 commit -qm first
		sync -f .; git status; ws try sed -i '$s/$/x/' $(git ls-files | tail -n 10)`)
	w.compare(comparison{
		work:     "`status`, 10 edits",
		ours:     "ws status",
		repeat:   5,
		baseline: "`git status`",
		theirs:   "git status -s",
	})
	w.compare(comparison{
		work:     "a new workspace",
		ours:     "ws try --discard true",
		baseline: "`git worktree add`",
		theirs:   "git worktree add -q --detach $(mktemp -d ~/linked-XXXXXX)",
	})
	w.compare(comparison{
		work:     "a task that copies the tree",
		ours:     "ws try cp -a ../source deps",
		baseline: "`cp -a`, directly",
		theirs:   "cp -a ../source $(mktemp -d ~/copy-XXXXXX)",
		before:   "ws discard; sync -f .",
	})
	w.compare(comparison{
		work:     "`fork` of that",
		ours:     "ws fork fork-$$",
		baseline: "`ws try true`",
		theirs:   "ws try -w idle true",
	})
	w.compare(comparison{
		work:     "`discard` of that",
		ours:     "ws discard",
		baseline: "`rm -r`",
		theirs:   "rm -r $(ls -d ~/copy-* | head -n 1)",
		after:    "ws undo",
	})
}

// writeProgram writes p1.c to p24.c.
func (w *fixture) writeProgram() {
	w.sh(`for file in $(seq 24); do echo '#include <stdio.h>' > p$file.c
		seq 40 | sed 's/.*/int f&(int x) { while (x > &) x = x % 2 ? 3 * x + 1 : x \/ 2; ` +
		`return printf("%d", x); }/' >> p$file.c; done`)
}

func build(w *fixture) {
	const make = "make -sB -j2 CFLAGS=-O2 $(seq -f p%g.o 24)"
	w.writeProgram()
	w.compare(comparison{
		work:     "a C build",
		ours:     "ws try " + make,
		baseline: "directly",
		theirs:   make,
	})
}

func onCopy(w *fixture) {
	const ours = "ws try --backend copy sh -c 'echo x >> log'"
	w.populate()
	w.sh("git init -q; git add -A; git -c gc.auto=0 commit -qm first; sleep 1; git status; " +
		ours + "; sleep 1; " + ours + "; sync -f .")
	w.compare(comparison{
		work:     "a later run on the copy backend",
		ours:     ours,
		repeat:   5,
		baseline: "`git status`",
		theirs:   "git status -s",
	})
}

func large(w *fixture) {
	const write = "yes | head -c 5G > "
	w.compare(comparison{
		work:     "`try` and `apply` of a 5 GiB file",
		ours:     "ws try sh -c '" + write + "big'; ws apply",
		baseline: "writing it and sync",
		theirs:   "yes | head -c 5G > ../big; sync -f .",
		after:    "rm -rf big ../big ~/.local",
	})
	w.sh("mkdir ../other; ws try sh -c 'head -c 5G /dev/urandom > big'")
	w.compare(comparison{
		work:     "`push` and `pull` of a 5 GiB file",
		ours:     "ws push ../big.ws; cd ../other; ws pull ../big.ws",
		baseline: "copying it twice, and sync",
		theirs:   "cp ../big.ws ../first; sync ../first; cp ../first ../second",
		after:    "rm ../big.ws ../first ../second; cd ../other; ws discard --purge; ws gc",
	})
}
