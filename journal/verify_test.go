package journal

import (
	"bytes"
	"crypto/ed25519"
	"os"
	"slices"
	"testing"

	"github.com/ws/ws/internal/base/fsx"
)

func edit(t *testing.T, line []byte, alter func(*Record)) []byte {
	r, err := decode(line)
	must(t, err)
	alter(&r)
	line, err = encode(r, 0)
	must(t, err)
	return line
}

func backdate(r *Record) { r.Time = r.Time.AddDate(-1, 0, 0) }

func TestVerifyFindsTampering(t *testing.T) {
	whole, c := newLog(t, 3)
	for name, tamper := range map[string]func(lines [][]byte, i int) [][]byte{
		"edited": func(lines [][]byte, i int) [][]byte {
			return slices.Replace(lines, i, i+1, bytes.Replace(lines[i], []byte(`"time":"2`), []byte(`"time":"1`), 1))
		},
		"edited with its checksum": func(lines [][]byte, i int) [][]byte {
			return slices.Replace(lines, i, i+1, edit(t, lines[i], backdate))
		},
		"removed":  func(lines [][]byte, i int) [][]byte { return slices.Delete(lines, i, i+1) },
		"repeated": func(lines [][]byte, i int) [][]byte { return slices.Insert(lines, i, lines[i]) },
		"reordered": func(lines [][]byte, i int) [][]byte {
			j := (i + 1) % len(lines)
			lines[i], lines[j] = lines[j], lines[i]
			return lines
		},
	} {
		for number := 1; number <= 3; number++ {
			lines := readLines(t, whole, number)
			for i := range lines {
				fs := whole.Clone()
				writeLines(t, fs, number, tamper(slices.Clone(lines), i)...)
				known := End{}
				if number == 3 && i == len(lines)-1 {
					known = c.End() // nothing else vouches for the last record
				}
				if _, err := Verify(fs, dir, public, known); err == nil {
					t.Errorf("record %d of segment %d was %s unnoticed", i, number, name)
				}
			}
		}
	}
}

func TestSignatureFindsARewrittenChain(t *testing.T) {
	fs, c := newLog(t, 1)
	must(t, c.Sign(key))
	if _, err := Verify(fs, dir, make(ed25519.PublicKey, ed25519.PublicKeySize), End{}); !damaged(err) {
		t.Errorf("another key gave %v", err)
	}
	lines := readLines(t, fs, 1)
	lines[0] = edit(t, lines[0], backdate)
	for i := 1; i < len(lines); i++ {
		lines[i] = edit(t, lines[i], func(r *Record) { r.Prev = hashLine(lines[i-1]) })
	}
	writeLines(t, fs, 1, lines...)
	if _, err := Verify(fs, dir, public, End{}); !damaged(err) {
		t.Errorf("got %v", err)
	}
}

func TestKnownHeadFindsTruncation(t *testing.T) {
	fs, c := newLog(t, 2)
	known := c.End()
	must(t, c.Append("tick", c.tick(0)))
	lines := readLines(t, fs, 2)
	for keep := len(lines); keep > 0; keep-- {
		writeLines(t, fs, 2, lines[:keep]...)
		if _, err := Verify(fs, dir, public, known); (err == nil) != (keep >= len(lines)-1) {
			t.Errorf("with %d of %d records: %v", keep, len(lines), err)
		}
	}
}

func TestVerifyFindsMissingSegments(t *testing.T) {
	for _, name := range []string{"00000002.log.gz", "00000003.log"} {
		fs, _ := newLog(t, 3)
		must(t, fs.Remove(dir+"/"+name))
		if _, err := Verify(fs, dir, public, End{}); !damaged(err) {
			t.Errorf("without %s: %v", name, err)
		}
	}
}

func TestRepair(t *testing.T) {
	junk := []byte("junk\n")
	for name, test := range map[string]struct {
		segments, ticks int
		damage          func(lines [][]byte) [][]byte
	}{
		"in the middle":     {2, 4, func(l [][]byte) [][]byte { return slices.Replace(l, 2, 3, junk) }},
		"first of all":      {1, 0, func(l [][]byte) [][]byte { return slices.Replace(l, 0, 1, junk) }},
		"in the snapshot":   {2, 3, func(l [][]byte) [][]byte { return slices.Replace(l, 0, 1, junk) }},
		"an empty segment":  {2, 3, func([][]byte) [][]byte { return [][]byte{} }},
		"a removed segment": {2, 3, func([][]byte) [][]byte { return nil }},
		"a removed record":  {2, 4, func(l [][]byte) [][]byte { return slices.Delete(l, 2, 3) }},
	} {
		t.Run(name, func(t *testing.T) {
			fs, _ := newLog(t, test.segments)
			lines := test.damage(readLines(t, fs, test.segments))
			if writeLines(t, fs, test.segments, lines...); lines == nil {
				must(t, fs.Remove(segmentPath(dir, test.segments)), fs.SyncAll("/"))
			}
			var saved string
			var err error
			crashes := fs.Crashes(func() { saved, err = Repair(fs, dir) })
			must(t, err)
			data, err := fsx.ReadFile(fs.PowerCut(0), saved)
			if err != nil || !bytes.Equal(data, slices.Concat(lines...)) {
				t.Errorf("the copy %q holds %q: %v", saved, data, err)
			}
			must(t, sound(fs.PowerCut(0), test.ticks, test.ticks))
			for _, crash := range crashes {
				for seed := range uint64(4) {
					cut := crash.FS.PowerCut(seed)
					_, err := Repair(cut, dir)
					must(t, err, sound(cut, test.ticks, test.ticks))
				}
			}
		})
	}
}

// When the segments before it have expired, there is nothing to go back to.
func TestRepairOfTheOnlySnapshot(t *testing.T) {
	fs, _ := newLog(t, 2)
	must(t, fs.Remove(first+zipped))
	writeLines(t, fs, 2, []byte("junk\n"))
	_, err := Repair(fs, dir)
	must(t, err, sound(fs, 0, 0))
}

func TestVerifyAndRepairOnDisk(t *testing.T) {
	dir := t.TempDir()
	c, err := open(fsx.Disk, dir)
	must(t, err)
	c.fill(t, 2)
	c.Close()
	if saved, err := Repair(fsx.Disk, dir); saved != "" || err != nil {
		t.Fatalf("repairing a sound log gave %q and %v", saved, err)
	}
	data, err := os.ReadFile(c.path())
	must(t, err, os.WriteFile(c.path(), append(data, "junk\n"...), 0o600))
	if _, err := Verify(fsx.Disk, dir, public, End{}); !damaged(err) {
		t.Errorf("before the repair: %v", err)
	}
	_, err = Repair(fsx.Disk, dir)
	report, err2 := Verify(fsx.Disk, dir, public, c.End())
	if must(t, err, err2); !slices.Equal(report.Files, []string{segmentPath(dir, 1) + zipped, c.path()}) {
		t.Errorf("verified %q", report.Files)
	}
}
