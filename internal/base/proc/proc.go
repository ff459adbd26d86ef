// Package proc reads what Linux says about processes in /proc.
//
// A process can end at any moment, and /proc may hide another user's processes. Neither case is an error here: a
// process that can't be read is reported as absent.
package proc

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Process is the part of /proc/PID/stat that ws uses.
type Process struct {
	PID, Parent int
	State       State
	Threads     int
	Resident    int64         // bytes in memory, including those shared with other processes
	CPU         time.Duration // used by the process, and by the children that it has waited for
}

// State is the letter by which proc(5) says what a process or a thread is doing.
type State byte

// These are the states in which a thread does not run.
const (
	Gone    State = 0   // its entry in /proc could not be read
	Stopped State = 'T' // by a signal
	Traced  State = 't' // stopped by a tracer
	Zombie  State = 'Z'
	Dead    State = 'X'
)

// Read describes a process. It returns false if the process is gone or hidden.
func Read(pid int) (Process, bool) {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return parseStat(pid, string(data))
}

// ThreadState returns the state of one thread. The id of a process names its first thread.
func ThreadState(thread int) State {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", thread))
	p, _ := parseStat(thread, string(data))
	return p.State
}

// IsAtWork reports whether a thread of the process is running, or is waiting for a processor or the disk.
func (p Process) IsAtWork() bool {
	isAtWork := func(s State) bool { return s == 'R' || s == 'D' }
	if p.Threads == 1 {
		return isAtWork(p.State)
	}
	threads := Numbered(fmt.Sprintf("/proc/%d/task", p.PID))
	return slices.ContainsFunc(threads, func(thread int) bool { return isAtWork(ThreadState(thread)) })
}

// Fields of /proc/PID/stat, numbered as in proc(5).
const (
	statState           = 3 // the first field after the name, which can contain spaces and parentheses
	statParent          = 4
	statUserTime        = 14
	statSystemTime      = 15
	statChildUserTime   = 16
	statChildSystemTime = 17
	statThreads         = 20
	statResidentPages   = 24
)

func parseStat(pid int, stat string) (Process, bool) {
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= statResidentPages-statState {
		return Process{}, false
	}
	field := func(n int) int64 {
		value, _ := strconv.ParseInt(fields[n-statState], 10, 64)
		return value
	}
	const tick = 10 * time.Millisecond
	ticks := field(statUserTime) + field(statSystemTime) + field(statChildUserTime) + field(statChildSystemTime)
	return Process{
		PID:      pid,
		Parent:   int(field(statParent)),
		State:    State(fields[0][0]),
		Threads:  int(field(statThreads)),
		Resident: field(statResidentPages) * int64(os.Getpagesize()),
		CPU:      time.Duration(ticks) * tick,
	}, true
}

// Numbered lists the numbers in a directory of /proc: the processes in /proc itself, the threads in /proc/PID/task, or
// the descriptors in /proc/PID/fd.
func Numbered(dir string) (numbers []int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// Descendants returns the children of the process root, their children, and so on, with parents before their children.
// It reads every process in /proc.
func Descendants(root int) (tree []Process) {
	children := map[int][]Process{}
	for _, pid := range Numbered("/proc") {
		if p, ok := Read(pid); ok {
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	tree = children[root]
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].PID]...)
		delete(children, tree[i].PID)
	}
	return tree
}

// IsDescendant reports whether pid is a descendant of the calling process, at any depth.
func IsDescendant(pid int) bool {
	return slices.ContainsFunc(Descendants(os.Getpid()), func(p Process) bool { return p.PID == pid })
}

// PrivateMemory returns the process's share of the memory that the kernel can't page back to a file. Unlike Resident,
// it can be summed over processes without counting a page twice, but it is slow to read.
func (p Process) PrivateMemory() (bytes int64) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/smaps_rollup")
	if err != nil {
		return p.Resident
	}
	for _, key := range []string{"Pss_Anon:", "Pss_Shmem:", "SwapPss:"} {
		bytes += ValueAfter(string(data), key) << 10
	}
	return bytes
}

// ValueAfter returns the number that follows key at the start of a line of table, or 0 if there is no such line. Files
// such as smaps_rollup and a cgroup's memory.events have that form.
func ValueAfter(table, key string) int64 {
	_, rest, _ := strings.Cut("\n"+table, "\n"+key)
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(line), " kB"), 10, 64)
	return n
}
