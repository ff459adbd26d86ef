//go:build linux

package native

import (
	"encoding/json"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ws/ws/internal/base/proc"
	"github.com/ws/ws/internal/base/text"
	"golang.org/x/sys/unix"
)

// keeper is the first process under gVisor. That process is the first command's guestInit, and as the keeper it also
// does for init what can only be done inside gVisor: it lists open files, counts tasks and wakes file watchers. The
// kernel lasts as long as the keeper does.
type keeper struct {
	reporting sync.Mutex
	reports   *json.Encoder
	watchers  watchers
}

// keeperReport is a message from the keeper, as a line of JSON. Like a guest init's report, it is not trusted.
type keeperReport struct {
	Number   int // of the request that it answers
	Census   census
	FIFOs    []text.Raw
	LostLock bool // see carryLock
	TooMany  bool // the commands have passed their limit on tasks
}

// runKeeper handles init's messages. mostTasks is the limit on tasks, or 0.
func runKeeper(mostTasks int) {
	k := &keeper{reports: json.NewEncoder(os.NewFile(keeperSocket, "init"))}
	k.watchers.pinned = map[string]int{}
	if mostTasks > 0 {
		go k.countTasks(mostTasks)
	}
	for init := newWire(keeperSocket); ; {
		message, _, err := receive[any](init)
		if err != nil {
			unix.Exit(exitSetupFailed)
		}
		switch m := message.(type) {
		case censusRequest:
			c := countProcesses(commandsProcesses())
			k.watchers.pin(slices.DeleteFunc(m.Replaced, c.hasOpen))
			k.say(keeperReport{Number: m.Number, Census: c})
		case haltRequest:
			_ = unix.Kill(-1, unix.SIGSTOP) // there may be no other process
			k.say(keeperReport{Number: m.Number})
		case fifosRequest:
			k.say(keeperReport{Number: m.Number, FIFOs: fifosIn(m.Dirs)})
		case wakeRequest:
			k.watchers.wake(m)
			k.say(keeperReport{Number: m.Number})
		case lockRequest:
			k.say(keeperReport{Number: m.Number, LostLock: copyUpLocked(m.Path)})
		case releaseRequest:
			go k.watchers.release(m.Dirs, m.Held)
		}
	}
}

func (k *keeper) say(r keeperReport) {
	k.reporting.Lock()
	defer k.reporting.Unlock()
	_ = k.reports.Encode(r) // if init is gone, so is gVisor in a moment
}

// commandsProcesses returns every process but the guest inits, which are those that have no parent.
func commandsProcesses() []proc.Process {
	return slices.DeleteFunc(proc.Descendants(0), func(p proc.Process) bool { return p.Parent == 0 })
}

func (k *keeper) countTasks(most int) {
	for range time.Tick(40 * time.Millisecond) {
		tasks := 0
		for _, p := range commandsProcesses() {
			tasks += p.Threads
		}
		if tasks > most {
			k.say(keeperReport{TooMany: true})
		}
	}
}
