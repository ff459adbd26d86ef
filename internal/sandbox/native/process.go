package native

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// process is what /proc/PID/stat says.
type process struct {
	pid, parent int
	isStopped   bool
	threads     int
	resident    int64
	cpu         time.Duration // its own and its finished children's
}

// numbered lists the entries of a /proc directory that are numbers.
func numbered(dir string) (numbers []int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// Fields of /proc/PID/stat, numbered as in proc(5).
const (
	statState           = 3 // the first after the name, which may hold anything
	statParent          = 4
	statUserTime        = 14
	statSystemTime      = 15
	statChildUserTime   = 16
	statChildSystemTime = 17
	statThreads         = 20
	statResidentPages   = 24
)

func readProcess(pid int) (process, bool) {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	stat := string(data)
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= statResidentPages-statState {
		return process{}, false
	}
	field := func(n int) int64 {
		value, _ := strconv.ParseInt(fields[n-statState], 10, 64)
		return value
	}
	const tick = 10 * time.Millisecond
	ticks := field(statUserTime) + field(statSystemTime) + field(statChildUserTime) + field(statChildSystemTime)
	return process{
		pid:       pid,
		isStopped: fields[0] == "T",
		parent:    int(field(statParent)),
		threads:   int(field(statThreads)),
		resident:  field(statResidentPages) * int64(os.Getpagesize()),
		cpu:       time.Duration(ticks) * tick,
	}, true
}

func descendants(root int) (tree []process) {
	children := map[int][]process{}
	for _, pid := range numbered("/proc") {
		if p, ok := readProcess(pid); ok {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	tree = children[root]
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].pid]...)
		delete(children, tree[i].pid)
	}
	return tree
}

func isDescendant(pid int) bool {
	return slices.ContainsFunc(descendants(os.Getpid()), func(p process) bool { return p.pid == pid })
}

// privateMemory is a process's share of the memory that can't be paged back to a file.
func (p process) privateMemory() (bytes int64) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/smaps_rollup")
	if err != nil {
		return p.resident
	}
	for _, key := range []string{"Pss_Anon:", "Pss_Shmem:", "SwapPss:"} {
		bytes += valueAfter(string(data), key) << 10
	}
	return bytes
}

// valueAfter reads the number that follows key at the start of a line.
func valueAfter(table, key string) int64 {
	_, rest, _ := strings.Cut("\n"+table, "\n"+key)
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(line), " kB"), 10, 64)
	return n
}

// written is the space taken by the files in an open directory that changed since start.
func written(dir int, start int64) (bytes int64) {
	names, _ := fsx.Names(dir)
	for _, name := range names {
		if st, err := fsx.StatAt(dir, name); err == nil {
			if st.Ctime >= start {
				bytes += st.Used
			}
			if st.IsDir() {
				bytes += writtenBeneath(dir, name, start)
			}
		}
	}
	return bytes
}

func writtenBeneath(parent int, name string, start int64) int64 {
	dir, err := openBeneath(parent, name)
	if err != nil {
		return 0
	}
	defer closeAll([]int{dir})
	return written(dir, start)
}
