package model

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ws/ws/workspace"
)

// A busy day has three actors, each with its own seeded actions: an agent in one long task, the user, and ws commands.
// Their timing is the machine's. Each write fills a slot of its own in a file that both sides share, and nobody
// empties one. So in the end the files must have every write, and no commit may have taken one back.
func TestBusyDay(t *testing.T) {
	for seed, backend := range []string{"snapshot", "snapshot", "overlay"} {
		t.Run(fmt.Sprint(backend, seed), func(t *testing.T) {
			t.Parallel()
			d := newDay(t, cmp.Or(*onlySeed, uint64(seed+1)), backend)
			d.live()
			d.judge(d.land())
		})
	}
}

const (
	actions = 30 // of the user; the agent goes on for as long
	slots   = 200
	// A slot is followed by two lines that never change, so that no two writes are next to each other.
	slotFormat = "......\nafter %03d\nbefore %03d\n"
	slotSize   = 28
)

var token = regexp.MustCompile(`[AU]\d{5}`)

type day struct {
	*scenario
	seed    uint64
	backend string
	task    *session

	// The user waits while ws applies. The agent waits while ws syncs.
	userIdle, agentIdle sync.Mutex
	isOver              atomic.Bool

	mu      sync.Mutex
	written []string
	faults  []string
	events  []string
}

func newDay(t *testing.T, seed uint64, backend string) *day {
	d := &day{scenario: newScenario(t, git, seed), seed: seed, backend: backend}
	var content []byte
	for n := range slots {
		content = fmt.Appendf(content, slotFormat, n, n+1)
	}
	for _, name := range []string{"a", "b"} {
		d.must(os.WriteFile(d.dir+"/"+name, content, 0o644))
	}
	d.userRuns("git init -q; git add .; git commit -qm first")
	d.backends = []string{backend}
	d.task = d.open("default", true)
	d.task.passOnAll()
	return d
}

func (d *day) note(list *[]string, item string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	*list = append(*list, item)
}

// save returns a command that fills the next slot. who is A for the agent, and U for the user.
func (d *day) save(who string, random *rand.Rand) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	slot := len(d.written)
	if slot == slots {
		return "true"
	}
	d.written = append(d.written, fmt.Sprintf("%s%05d", who, slot))
	return fmt.Sprintf("printf %s | dd of=%c bs=6 seek=%d oflag=seek_bytes conv=notrunc status=none",
		d.written[slot], 'a'+random.IntN(2), slot*slotSize)
}

func (d *day) live() {
	var others sync.WaitGroup
	others.Go(func() { d.keepBusy(1, d.agentActs) })
	others.Go(func() { d.keepBusy(2, d.wsActs) })
	random := rand.New(rand.NewPCG(d.seed, 3))
	for range actions {
		d.userActs(random)
	}
	d.isOver.Store(true)
	others.Wait()
	d.task.commands.Close()
	d.must(<-d.task.ended)
}

func (d *day) keepBusy(stream uint64, act func(*rand.Rand)) {
	for random := rand.New(rand.NewPCG(d.seed, stream)); !d.isOver.Load(); {
		act(random)
	}
}

func (d *day) agentActs(random *rand.Rand) {
	d.agentIdle.Lock()
	defer d.agentIdle.Unlock()
	script := []string{"git status", "git add a", "git commit -qam agent --allow-empty", ""}[min(random.IntN(6), 3)]
	if script == "" {
		script = d.save("A", random)
	}
	// The pause is the agent's thinking. A git that never rests would hold all of the user's changes back.
	fmt.Fprintf(d.task.commands, "said=$({ %s; } 2>&1) && said=; sleep 0.08; echo $said\n", script)
	said, err := d.task.output.ReadString('\n')
	d.note(&d.events, "agent: "+script)
	if err != nil || said != "\n" {
		d.note(&d.faults, fmt.Sprintf("the agent's %s failed: %s%v", script, said, err))
		d.isOver.Store(true)
	}
}

func (d *day) userActs(random *rand.Rand) {
	d.userIdle.Lock()
	script := d.save("U", random) + []string{"", "", "; git commit -qam user", "; git gc -q"}[random.IntN(4)]
	if said, err := d.shell(d.dir, script); err != nil {
		d.note(&d.faults, fmt.Sprintf("the user's %s failed: %s", script, said))
	}
	d.note(&d.events, "user: "+script)
	d.userIdle.Unlock()
	d.task.hurry()
}

func (d *day) wsActs(random *rand.Rand) {
	ctx, w := d.t.Context(), d.workspace("default").Live()
	var err error
	switch random.IntN(4) {
	case 0:
		d.userIdle.Lock()
		d.note(&d.events, "ws apply")
		_, err = w.Apply(ctx, workspace.ApplyOptions{})
		d.note(&d.events, fmt.Sprint("ws apply: ", err))
		d.userIdle.Unlock()
	case 1:
		d.agentIdle.Lock()
		d.note(&d.events, "ws sync")
		_, err = w.Sync(ctx, nil)
		d.note(&d.events, fmt.Sprint("ws sync: ", err))
		d.agentIdle.Unlock()
	default:
		_, err = w.Checkpoint(ctx, "")
	}
	if err != nil && !errors.Is(err, workspace.ErrConflict) {
		d.note(&d.faults, err.Error())
	}
}

// land applies the day's work, and reports whether that went without a conflict. On a snapshot it must.
func (d *day) land() bool {
	w := d.workspace("default")
	_, err := w.Sync(d.t.Context(), nil)
	if err == nil {
		_, err = w.Apply(d.t.Context(), workspace.ApplyOptions{})
	}
	if err != nil && (d.backend == "snapshot" || !errors.Is(err, workspace.ErrConflict)) {
		d.t.Errorf("the day's work does not land: %v", err)
	}
	return err == nil
}

func (d *day) judge(hasLanded bool) {
	for _, fault := range d.faults {
		d.t.Error(fault)
	}
	files, err := d.shell(d.dir, "cat a b")
	d.must(err)
	for _, write := range d.written {
		if !strings.Contains(files, write) && (hasLanded || write[0] == 'U') {
			d.t.Errorf("%s is lost", write)
		}
	}
	removed, _ := d.shell(d.dir, "git log -p --format= | grep ^-")
	if taken := token.FindAllString(removed, -1); len(taken) > 0 {
		d.t.Errorf("commits take back %q", taken)
	}
	if d.t.Failed() {
		history, _ := d.shell(d.dir, "git reflog; git log -p --format='%h %s' | grep -E '^([0-9a-f]{7} |[-+][AU])'")
		d.t.Logf("%s\n%s", strings.Join(d.events, "\n"), history)
	}
	d.must(d.fsck())
}
