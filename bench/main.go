//go:build linux

package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

var (
	files = flag.Int("files", 10_000, "how many files the projects have")
	runs  = flag.Int("runs", 3, "how many times to time each side")
	tree  = flag.String("tree", "", "for the part tree, a real source `directory` to copy instead of made-up files")

	rootArchive = flag.String("root", "", "for the part image, the absolute path of a root filesystem's tar `archive`")
)

func main() {
	flag.Parse()
	if *runs < 1 {
		log.Fatal("-runs must be at least 1")
	}
	log.SetFlags(0)
	if err := run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(chosen []string) error {
	root, err := os.MkdirTemp("/var/tmp", "ws-bench-")
	if err != nil {
		return err
	}
	defer fsx.RemoveAll(fsx.Disk, root)
	build := exec.Command("go", "build", "-tags", "urfave_cli_no_docs", "-o", root, "./cmd/ws")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	fmt.Print("| Work | ws | Peak memory | Baseline | Its time | Ratio |\n| --- | --- | --- | --- | --- | --- |\n")
	for _, part := range parts {
		if len(chosen) > 0 && !slices.Contains(chosen, part.name) {
			continue
		}
		w := &fixture{bin: root, home: root + "/" + part.name}
		w.err = os.MkdirAll(w.home+"/project", 0o755)
		if w.err == nil {
			part.measure(w)
		}
		if w.err != nil {
			return w.err
		}
	}
	return nil
}

// fixture is a temporary home directory with a project in it. After the first error, its methods do nothing.
type fixture struct {
	bin, home string
	err       error
}

// sh runs a script in the project, and returns the time taken and the peak memory of its largest process.
func (w *fixture) sh(script string) (time.Duration, int64) {
	if w.err != nil {
		return 0, 0
	}
	var stderr bytes.Buffer
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = w.home + "/project"
	cmd.Stderr = &stderr
	cmd.Env = []string{"HOME=" + w.home, "PATH=" + w.bin + ":" + os.Getenv("PATH"), "TREE=" + *tree,
		"GIT_AUTHOR_NAME=bench", "GIT_COMMITTER_NAME=bench", "EMAIL=bench@example.com"}
	began := time.Now()
	if err := cmd.Run(); err != nil {
		w.err = fmt.Errorf("%s: %w\n%s", script, err, &stderr)
		return 0, 0
	}
	took := time.Since(began)
	kibibytes := int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	return took, kibibytes << 10
}

// comparison is one row of the table: a script that uses ws, against a script that does the same work without it.
type comparison struct {
	work, ours       string // the row's title, and the script that uses ws
	baseline, theirs string // the baseline's title, and its script
	before, after    string // scripts that run, untimed, around each pair of timings
	repeat           int    // for commands too quick to time once
}

func (w *fixture) compare(c comparison) {
	program := strings.Fields(c.theirs)[0]
	if program != "ws" && !installed(program) {
		fmt.Printf("| %s | | | %s is not installed | | |\n", c.work, program)
		return
	}
	var ourTimes, theirTimes []time.Duration
	var peak int64
	repeat := max(c.repeat, 1)
	for range *runs {
		w.sh(c.before)
		took, memory := w.average(c.ours, repeat)
		ourTimes = append(ourTimes, took)
		peak = max(peak, memory)
		took, _ = w.average(c.theirs, repeat)
		theirTimes = append(theirTimes, took)
		w.sh(c.after)
	}
	if w.err != nil {
		return
	}
	ours := medianMilliseconds(ourTimes)
	theirs := medianMilliseconds(theirTimes)
	fmt.Printf("| %s | %.0f ms | %d MB | %s | %.0f ms | %.2f |\n",
		c.work, ours, peak/1e6, c.baseline, theirs, ours/theirs)
}

// average runs a script repeat times. It returns the time of one pass, and the peak memory.
func (w *fixture) average(script string, repeat int) (time.Duration, int64) {
	took, memory := w.sh(fmt.Sprintf("for _ in $(seq %d); do %s; done", repeat, script))
	return took / time.Duration(repeat), memory
}

func installed(program string) bool {
	return exec.Command("sh", "-c", "command -v "+program).Run() == nil
}

func medianMilliseconds(times []time.Duration) float64 {
	sorted := slices.Sorted(slices.Values(times))
	return sorted[len(sorted)/2].Seconds() * 1000
}

func (w *fixture) populate() { w.populateWith(*files) }

// populateWith writes files of 40 lines, 100 to a directory.
func (w *fixture) populateWith(count int) {
	for i := 0; i < count && w.err == nil; i++ {
		var content []byte
		for line := range 40 {
			content = fmt.Appendf(content, "line %d of %d\n", line, i)
		}
		dir := fmt.Sprintf("%s/project/d%d", w.home, i/100)
		w.err = os.MkdirAll(dir, 0o755)
		if w.err == nil {
			w.err = os.WriteFile(fmt.Sprintf("%s/f%d", dir, i), content, 0o644)
		}
	}
}
