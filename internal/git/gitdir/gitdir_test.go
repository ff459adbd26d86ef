package gitdir

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/overlay"
)

// fixture is a real repository with one commit, and a place for layers.
type fixture struct {
	*testing.T
	top     string
	freezer Freezer
}

func newFixture(t *testing.T, script string) *fixture {
	home := testenv.Dir(t, "")
	f := &fixture{T: t, top: home + "/project"}
	f.must(os.Mkdir(f.top, 0o755))
	f.must(os.WriteFile(home+"/.gitconfig", []byte(testenv.GitConfig), 0o644))
	f.sh("git init -q; echo 1 > a; git add a; git commit -qm first\n" + script)
	f.freezer = Freezer{
		Layers:     overlay.Store{Dir: home + "/state", Project: f.top},
		Cache:      home + "/state/frozen",
		Layout:     Find(f.top, f.top+"/.git"),
		AwaitApply: func(context.Context) error { return nil },
	}
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) sh(script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = f.top
	cmd.Env = append(testenv.GitFormats(), "HOME="+fsx.Parent(f.top), "PATH="+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) real() *Dir { return Open(NewDisk(), f.top+"/.git") }

func (f *fixture) frozen() (Frozen, *Dir) {
	f.Helper()
	frozen, err := f.freezer.Freeze(f.Context())
	f.must(err)
	files, err := Stored{Frozen: frozen.Layer}.FrozenFiles(f.freezer.Layers)
	f.must(err)
	return frozen, Open(files, f.top+"/.git")
}

// whole returns every part of a repository's main worktree.
func (f *fixture) whole(d *Dir) gitstate.State {
	f.Helper()
	names, err := d.Names("")
	f.must(err)
	state, err := d.Read(names...)
	f.must(err)
	return state
}

// manyRefs makes enough for a frozen layer to pack them.
const manyRefs = `seq 150 | sed "s|.*|create refs/remotes/o/& HEAD|" | git update-ref --stdin; `

func TestGitTheStateIsTheSameHoweverGitStoresIt(t *testing.T) {
	f := newFixture(t, "git branch d/x; git tag -am tag v1; echo 2 > a; git stash -q; "+
		"git symbolic-ref refs/s refs/heads/d/x")
	before := f.whole(f.real())
	if before.Value("refs/heads/d/x") != f.sh("git rev-parse HEAD") || before.Value("refs/s") != "ref: refs/heads/d/x" {
		t.Fatalf("got %q", before)
	}
	f.sh("git pack-refs --all; git update-index --split-index; touch a; git status")
	if names := gitstate.Differences(before, f.whole(f.real())); len(names) > 0 {
		t.Errorf("%q have changed", names)
	}
}

func TestGitAFrozenLayerFollowsEveryChangeAndNothingElse(t *testing.T) {
	for _, start := range []string{"", manyRefs} {
		f := newFixture(t, start)
		last, _ := f.frozen()
		for _, script := range []string{
			"git commit -q --allow-empty -m second", "git branch d/x", "git update-ref -m m refs/remotes/o/7 HEAD",
			"git update-ref -d refs/remotes/o/7", "echo 2 > a; git add a", "git stash -q", "git config a.b c",
			"git switch -q d/x", "git gc -q", "git stash drop -q",
			"git symbolic-ref refs/remotes/o/HEAD refs/heads/main",
		} {
			f.sh(script)
			next, d := f.frozen()
			if names := gitstate.Differences(f.whole(d), f.whole(f.real())); len(names) > 0 || next == last {
				t.Errorf("after %s, %q are not the real ones", script, names)
			}
			f.sh("git log; git --no-optional-locks status; touch .git/index.lock; rm .git/index.lock")
			if last, _ = f.frozen(); last != next {
				t.Errorf("after %s, a look made another layer", script)
			}
		}
	}
}

func TestGitAFrozenIndexBelongsToItsCommitWhileTheUserCommits(t *testing.T) {
	f := newFixture(t, "")
	var committing sync.WaitGroup
	var isDone atomic.Bool
	committing.Go(func() {
		defer isDone.Store(true)
		f.sh("for n in $(seq 2 40); do echo $n > a; git commit -qam $n; done")
	})
	staged := map[string]string{} // by commit
	for !isDone.Load() {
		frozen, d := f.frozen()
		x, err := f.whole(d).Index("index")
		f.must(err)
		if blob := x.Lookup("a")[0].Hex(); staged[frozen.Head.Commit] == "" {
			staged[frozen.Head.Commit] = blob
		}
	}
	committing.Wait()
	for commit, blob := range staged {
		// An index that is ahead only has the next commit staged. One that is behind would take this one back.
		if f.sh("git cat-file -p "+blob+" | xargs expr $(git show "+commit+":a) '<=' || true") != "1" {
			t.Errorf("the commit %s was frozen with an older index", commit)
		}
	}
}

func TestGitAFrozenLayerLacksTheUsersOperation(t *testing.T) {
	const diverge = "git switch -qc x; echo x > a; echo x > b; git add .; git commit -qm x; git switch -q main; " +
		"echo m > a; git commit -qam m; "
	for _, operation := range []string{"merge", "rebase", "cherry-pick"} {
		f := newFixture(t, diverge+"git "+operation+" x || true")
		frozen, d := f.frozen()
		x, err := f.whole(d).Index("index")
		f.must(err)
		isClean := len(x.Lookup("a")) == 1 && x.Lookup("a")[0].Hex() == f.sh("git rev-parse HEAD:a")
		if frozen.Operation != operation || d.Operation("") != "" || !isClean {
			t.Errorf("%s: got %+v, and %q in the layer", operation, frozen, d.Operation(""))
		}
		f.freezer.KeepsOperations = true
		if _, d := f.frozen(); d.Operation("") != operation {
			t.Errorf("%s: a check would see %q", operation, d.Operation(""))
		}
	}
}

func TestGitReadsWhatAPlanWrites(t *testing.T) {
	for _, start := range []string{"", "; git pack-refs --all"} {
		f := newFixture(t, "git branch a/b; git branch c; git branch gone"+start)
		d := f.real()
		from := f.whole(d)
		to := maps.Clone(from)
		commit := from.Value("refs/heads/main")
		for _, name := range []string{"a/b", "c", "gone"} {
			delete(to, "refs/heads/"+name)
			delete(to, "logs/refs/heads/"+name)
		}
		to.SetValue("refs/heads/a", commit)
		to.SetValue("refs/heads/c/d", commit)
		to["HEAD"] = gitstate.HEAD{Branch: "refs/heads/a", Commit: commit}.Part()
		plan, err := d.Plan(from, to, PlanOptions{})
		f.must(err)
		for _, e := range slices.Backward(plan.Changes) {
			if fsx.Probe(e.Path).Mode.Exists() {
				f.must(os.Remove(e.Path))
			}
		}
		for _, e := range plan.Changes {
			if e.After.Mode.IsDir() {
				f.must(os.Mkdir(e.Path, 0o755))
			} else if e.After.Mode.Exists() {
				f.must(os.WriteFile(e.Path, e.After.Source.Data, 0o644))
			}
		}
		got := f.sh("git fsck; git branch --format='%(HEAD)%(refname:short)' | xargs")
		if names := gitstate.Differences(to, f.whole(f.real())); got != "*a c/d main" || len(names) > 0 {
			t.Errorf("git lists %q, and %q are not as planned", got, names)
		}
	}
}

func TestGitAMergeSeesOneValueOfARefWhateverTheUserDoesMeanwhile(t *testing.T) {
	f := newFixture(t, "git branch packed; git pack-refs --all; git commit -qm second --allow-empty; git branch late")
	want := f.sh("git rev-parse HEAD")
	d := f.real()
	_, err := d.Read("refs/heads/packed", "refs/heads/main")
	f.must(err)
	f.sh("git commit -qm third --allow-empty; git pack-refs --all")
	state, err := d.Read("refs/heads/main", "refs/heads/late")
	if state.Value("refs/heads/main") != want || state.Value("refs/heads/late") != want {
		t.Errorf("got %q, want %q: %v", state, want, err)
	}
}

func TestPathsAreClassifiedByTheLayout(t *testing.T) {
	plain := Layout{Top: "/hooks/p", Dir: "/hooks/p/.git", Common: "/hooks/p/.git"}
	bare := Layout{Top: "/app.git/main", Dir: "/app.git/worktrees/main", Common: "/app.git"}
	separate := Layout{Top: "/x/.git/p", Dir: "/store", Common: "/store", Refs: "/refs"}
	for _, c := range []struct {
		layout Layout
		path   string
		want   Kind
	}{
		{plain, "/hooks/p/.git/index.lock", Fleeting},
		{plain, "/hooks/p/.git/refs/heads/hooks/x.lock", Fleeting},
		{plain, "/hooks/p/.git/hooks/x.lock", Plain},
		{plain, "/hooks/p/yarn.lock", Plain},
		{plain, "/hooks/p/vendor/.git/HEAD", State},
		{plain, "/hooks/p/.git/refs/heads/objects/x", State},
		{plain, "/hooks/p/.git/objects/ab/cd", Object},
		{plain, "/hooks/p/.git/objects/info/alternates", Plain},
		{bare, "/app.git/packed-refs.lock", Fleeting},
		{bare, "/app.git/main/Cargo.lock", Plain},
		{bare, "/app.git/main/config", Plain},
		{separate, "/store/index.lock", Fleeting},
		{separate, "/refs/refs/heads/main", State},
		{separate, "/x/.git/p/yarn.lock", Plain},
	} {
		if got := c.layout.KindAt(c.path); got != c.want {
			t.Errorf("%s is of kind %d, want %d", c.path, got, c.want)
		}
	}
}
