package model

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ws/ws/internal/testing/testenv"
	"github.com/ws/ws/workspace"
)

var (
	onlySeed = flag.Uint64("seed", 0, "run only this seed")
	duration = flag.Duration("for", 0, "run new seeds for this long")
	length   = flag.Int("moves", 30, "the length of a scenario")
	keep     = flag.Bool("keep", false, "keep the home directory of a scenario that fails")
)

func TestMain(m *testing.M) {
	workspace.Init()
	os.Exit(m.Run())
}

func TestFiles(t *testing.T)  { explore(t, files, 8, (*scenario).play) }
func TestGit(t *testing.T)    { explore(t, git, 4, (*scenario).play) }
func TestClean(t *testing.T)  { explore(t, clean, 4, playClean) }
func TestRefs(t *testing.T)   { explore(t, git, 12, playRefs) }
func TestParted(t *testing.T) { explore(t, parting, 4, playParted) }

// explore runs the fixed seeds, and with -for new ones too.
func explore(t *testing.T, v vocabulary, fixedSeeds uint64, playMoves func(*scenario, int)) {
	t.Parallel()
	var scenarios, operations atomic.Int64
	play := func(seed uint64, moves int) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := newScenario(t, v, seed)
			defer func() { operations.Add(int64(s.operations)) }()
			scenarios.Add(1)
			playMoves(s, moves)
		})
	}
	if *onlySeed != 0 {
		play(*onlySeed, *length)
		return
	}
	for seed := range fixedSeeds {
		play(seed+1, *length)
	}
	first := uint64(rand.Uint32()) + 1000
	if *duration > 0 {
		fmt.Printf("%s: new seeds start at -seed %d -moves %d\n", t.Name(), first, *length)
	}
	end := time.Now().Add(*duration)
	for seed := first; time.Now().Before(end); seed++ {
		play(seed, *length)
	}
	fmt.Printf("%s: %d operations in %d scenarios\n", t.Name(), operations.Load(), scenarios.Load())
}

// scenario is one project, and the model of it.
type scenario struct {
	t          *testing.T
	vocabulary vocabulary
	random     *rand.Rand
	backends   []string
	home, dir  string
	env        []string
	project    *workspace.Project

	real             tree
	sound            bool // the user left the repository so that git fsck passes
	markersCommitted bool
	spaces           map[string]space
	undoable         []operation
	live             *session // the task that is running beside the operations, if one is

	unapplied  map[string]bool   // the lines that tasks have written, and that have never been real
	removed    map[string]bool   // the lines that tasks have removed
	undoneInto map[string]string // by line, the workspace that an undo has given the line's commit to
	pruned     sync.Map          // the files whose old versions the user's git gc has destroyed, as ws has announced
	hasForeign atomic.Bool       // ws has left the changes of another branch out of some paths
	lines      int               // how many unique ones were written
	focus      string
	operations int
	audited    int64 // the latest record that newOperation has seen
	story      []string
}

func newScenario(t *testing.T, v vocabulary, seed uint64) *scenario {
	s := &scenario{
		t:          t,
		vocabulary: v,
		random:     rand.New(rand.NewPCG(seed, 0)),
		home:       newHome(t),
		spaces:     map[string]space{},
	}
	s.backends = [][]string{{"overlay"}, {"copy"}, {"snapshot"}, {"overlay", "copy", "snapshot"}}[seed%4]
	s.unapplied = map[string]bool{}
	s.removed = map[string]bool{}
	s.undoneInto = map[string]string{}
	s.dir = s.home + "/project"
	s.env = []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	s.env = append(s.env, testenv.GitFormats()...)
	s.must(os.Mkdir(s.dir, 0o755))
	s.must(os.WriteFile(s.home+"/.gitconfig", []byte(testenv.GitConfig), 0o644))
	project, err := workspace.Open(workspace.Options{Dir: s.dir, Project: ".", Env: s.env, Notify: s.notify})
	s.must(err)
	s.project = project
	return s
}

func (s *scenario) notify(message string) {
	s.t.Log("ws: " + message)
	if strings.HasPrefix(message, "what came with the task's switch") {
		s.hasForeign.Store(true)
	}
	if rest, isPruned := strings.CutPrefix(message, "your git gc has pruned "+s.dir+"/"); isPruned {
		s.pruned.Store(strings.Fields(rest)[0], true)
	}
}

func newHome(t *testing.T) string {
	home := testenv.Dir(t, "")
	if *keep {
		// The state names its paths, so the directory is of use only once it is back in its place.
		t.Cleanup(func() {
			if t.Failed() && os.Rename(home, home+".kept") == nil {
				t.Logf("to look at it: mv %s.kept %[1]s", home)
			}
		})
	}
	return home
}

func (s *scenario) play(length int) {
	s.userRuns(s.expand(s.vocabulary.start))
	moves := []func(){
		s.task,
		s.task,
		s.task,
		s.task,
		s.task,
		s.racingTask,
		s.racingTask,
		s.racingTask,
		s.userEdits,
		s.userEdits,
		s.userEdits,
		s.collide,
		s.collide,
		s.liveTask,
		s.apply,
		s.apply,
		s.apply,
		s.staleApply,
		s.discard,
		s.sync,
		s.rewind,
		s.fork,
		s.undo,
		s.undo,
		s.collect,
	}
	if !s.vocabulary.isPlain() {
		moves = append(moves, s.commitAfterUser, s.commitAfterUser)
	}
	for range length {
		s.step(pick(s, moves))
	}
	// What is pending in a repository is only put to the test by applying it.
	for _, name := range s.names() {
		s.step(func() { s.applyTo(name, "", "", false) })
	}
}

func (s *scenario) step(move func()) {
	s.operations++
	move()
	s.wantReal("that")
	s.noteApplied()
	for _, name := range s.names() {
		s.checkReview(name)
		s.checkView(name)
	}
	s.checkRepository()
}

func (s *scenario) noteApplied() {
	for _, n := range s.real {
		for _, line := range n.lines() {
			delete(s.unapplied, line)
		}
	}
}

func pick[T any](s *scenario, choices []T) T { return choices[s.random.IntN(len(choices))] }

func (s *scenario) names() []string { return slices.Sorted(maps.Keys(s.spaces)) }

// anyName returns a workspace, which need not exist.
func (s *scenario) anyName() string {
	if s.live != nil {
		return s.live.name
	}
	return pick(s, append(s.names(), "default"))
}

func (s *scenario) workspace(name string) *workspace.Workspace {
	w, err := s.project.Workspace(name)
	s.must(err)
	if s.live != nil {
		return w.Live()
	}
	return w
}

func (s *scenario) tell(format string, args ...any) {
	s.story = append(s.story, fmt.Sprintf(format, args...))
}

func (s *scenario) fail(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("after:\n%s\n\n%s", strings.Join(s.story, "\n"), fmt.Sprintf(format, args...))
}

func (s *scenario) must(err error) {
	s.t.Helper()
	if err != nil {
		s.fail("%v", err)
	}
}

// shell runs a script outside any sandbox.
func (s *scenario) shell(dir, script string) (string, error) {
	cmd := exec.Command("sh", "-c", "umask 022\n"+script)
	cmd.Dir, cmd.Env = dir, s.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (s *scenario) list(dir string) tree {
	out, err := s.shell(dir, listing+"list")
	s.must(err)
	return parseTree(out)
}

func (s *scenario) stamps() tree {
	out, err := s.shell(s.dir, listing+"stamps")
	s.must(err)
	return parseTree(out)
}

// userRuns changes the real project, and returns what changed.
func (s *scenario) userRuns(script string) delta {
	s.tell("user: %s", script)
	out, err := s.shell(s.dir, listing+quietly(script)+"list")
	s.must(err)
	before := s.real
	s.real = parseTree(out)
	s.sound = s.fsck() == nil // git itself can break a repository, as by resetting an unborn branch
	return compare(before, s.real)
}

// quietly wraps a script whose commands may fail.
func quietly(script string) string { return "{ " + script + "; } >/dev/null 2>&1 </dev/null\n" }

func (s *scenario) wantReal(cause string) {
	s.t.Helper()
	now := s.list(s.dir)
	if !maps.Equal(now, s.real) {
		s.fail("%s changed the project:%v", cause, compare(s.real, now))
	}
}
