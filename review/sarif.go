package review

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/secrets"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/format/sarif"
)

// Scanner describes one run of a program that prints a SARIF log.
type Scanner struct {
	Rule      string // the rule that the scanner's findings get
	Dir       string // the directory in which the scanner ran
	BlockFrom string // the lowest level that blocks; default "error"
	// ExitCode may be a failure merely because there are results. A scanner that fails without results, or is killed,
	// counts as not having run.
	ExitCode int
	// Root is the path at which the scanner found the project, if that was not the real path.
	Root string
}

// FromScanner returns the results in data, a SARIF log, as findings. It leaves out only the results that are known to
// be on unchanged lines. It returns an error if the log can't be read or the scanner has not run.
func (r *Review) FromScanner(data []byte, s Scanner) (findings []Finding, _ error) {
	log, err := sarif.Read(data)
	if err != nil {
		return nil, errors.New(secrets.Mask(err.Error()))
	}
	const killed = 128
	if s.ExitCode != 0 && log.Total == 0 || s.ExitCode > killed {
		return nil, fmt.Errorf("it exited with %d, which its results don't explain", s.ExitCode)
	}
	placing := placer{review: r, scanner: s, paths: map[string]string{}, lines: changedLines{}}
	for _, result := range log.Results {
		f := Finding{
			Rule:      s.Rule,
			Message:   secrets.Mask(strings.TrimSpace(result.Level+" "+result.Rule) + ": " + result.Message),
			Blocking:  levelRank(result.Level) >= levelRank(cmp.Or(s.BlockFrom, "error")),
			FromCheck: true,
		}
		isShown := func(place sarif.Place) bool { return placing.place(&f, place) }
		if len(result.Places) == 0 || slices.ContainsFunc(result.Places, isShown) {
			findings = append(findings, f)
		}
	}
	return findings, nil
}

// levelRank orders SARIF's levels by severity. An unknown level counts as an error, so that it can't pass for harmless.
func levelRank(level string) int {
	levels := []string{"none", "note", "warning", "error", "never"}
	level = strings.ToLower(level)
	if !slices.Contains(levels, level) {
		level = "error"
	}
	return slices.Index(levels, level)
}

// placer finds the files that a scanner names.
type placer struct {
	review  *Review
	scanner Scanner
	paths   map[string]string // real paths, by the scanner's name; "" for a name that is not in the project
	lines   changedLines
}

// place gives f the path and line of at, unless those lines are known to be unchanged.
func (p placer) place(f *Finding, at sarif.Place) (isShown bool) {
	path, known := p.paths[at.Path]
	if !known {
		path = p.find(at.Path)
		p.paths[at.Path] = path
	}
	c := p.review.Find(path)
	switch {
	case path == "":
		f.Path = at.Path
		f.Message += " (ws can't find this file in the project)"
	case c != nil && p.lines.touch(c, at.First, at.Last):
		f.Path = p.review.Name(path)
	default:
		return false
	}
	f.Line = at.First
	return true
}

func (p placer) find(name string) string {
	r := p.review
	if copy := p.scanner.Root; copy != "" && fsx.Within(name, copy) {
		name = r.Root + name[len(copy):]
	}
	candidates := []string{name}
	if !filepath.IsAbs(name) {
		candidates = []string{
			filepath.Join(p.scanner.Dir, name), filepath.Join(r.Root, name), filepath.Join(r.Repo.Top, name),
		}
	}
	for _, path := range candidates {
		path = r.resolve(path)
		if r.Find(path) != nil || fsx.Beneath(path, cmp.Or(r.Repo.Top, r.Root)) && fsx.Probe(path).IsRegular() {
			return path
		}
	}
	return ""
}

// changedLines remembers, for each change, the edits that write lines.
type changedLines map[*Change][]diff.Edit

// touch reports whether c changes any of the lines first to last. If first is 0, the whole file is meant.
func (known changedLines) touch(c *Change, first, last int) bool {
	edits, found := known[c]
	if !found {
		edits = writtenLines(DiffOf(c, 0))
		known[c] = edits
	}
	at := sort.Search(len(edits), func(i int) bool { return first <= edits[i].B1 })
	return first == 0 || at < len(edits) && edits[at].B0 < last
}

func writtenLines(d *Diff) (edits []diff.Edit) {
	if d.Binary || d.Unavailable != "" {
		return []diff.Edit{{B1: math.MaxInt}} // nothing says that any line is old
	}
	for _, h := range d.Hunks {
		for _, e := range h.edits {
			if e.B0 < e.B1 {
				edits = append(edits, e)
			}
		}
	}
	return edits
}
