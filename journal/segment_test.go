package journal

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/crashfs"
)

func wantFiles(t *testing.T, fs fsx.FS, want ...string) {
	t.Helper()
	if names, err := fs.ReadDir(dir); err != nil || !slices.Equal(names, want) {
		t.Errorf("the log has %q, want %q: %v", names, want, err)
	}
}

func scan(c *counter, since int64, kinds ...string) (seqs []int64, err error) {
	err = c.Scan(since, func(r Record) error {
		seqs = append(seqs, r.Seq)
		return nil
	}, kinds...)
	return seqs, err
}

func TestCheckpointsBoundWhatOpeningReads(t *testing.T) {
	fs, c := newLog(t, 0)
	const size, ticks = 3000, 5 * segmentSize / 2 / 3000
	for range ticks {
		must(t, c.Append("tick", c.tick(size)), c.Summarize(c.state, func() (ed25519.PrivateKey, error) {
			return key, nil
		}))
	}
	wantFiles(t, fs, "00000001.log.gz", "00000002.log.gz", "00000003.log")
	if again := reopen(t, fs); again.count != ticks || again.observed > 1+summaryEvery/size {
		t.Errorf("opening decoded %d records to count %d ticks", again.observed, again.count)
	}
	if st, _ := fs.Lstat(first + zipped); st.Size > segmentSize/4 {
		t.Errorf("a closed segment takes %d bytes", st.Size)
	}
	report, err := Verify(fs, dir, public, c.End())
	if err != nil || report.Signatures != 2 || report.Records != int(c.End().Seq) {
		t.Errorf("verifying gave %+v: %v", report, err)
	}
}

func TestScan(t *testing.T) {
	_, c := newLog(t, 3)
	ticks := []int64{1, 2, 3, 6, 7, 8, 11, 12, 13}
	for since := range int64(15) {
		want := slices.DeleteFunc(slices.Clone(ticks), func(seq int64) bool { return seq < since })
		if got, err := scan(c, since, "tick"); err != nil || !slices.Equal(got, want) {
			t.Errorf("since %d: got %v, want %v: %v", since, got, want, err)
		}
	}
}

// Callers delete whatever no record names, so a scan must not pass over a gap.
func TestScanReportsMissingRecords(t *testing.T) {
	for name, lose := range map[string]func(fsx.FS){
		"a segment":  func(fs fsx.FS) { must(t, fs.Remove(segmentPath(dir, 2)+zipped)) },
		"all of one": func(fs fsx.FS) { writeLines(t, fs, 2) },
		"the end of one": func(fs fsx.FS) {
			writeLines(t, fs, 2, append(readLines(t, fs, 2)[:2], []byte("torn"))...)
		},
		"a record":         func(fs fsx.FS) { writeLines(t, fs, 2, slices.Delete(readLines(t, fs, 2), 1, 2)...) },
		"compressed bytes": func(fs fsx.FS) { must(t, fsx.WriteFile(fs, first+zipped, []byte("junk"), true)) },
	} {
		fs, c := newLog(t, 3)
		lose(fs)
		if seqs, err := scan(c, 0); !damaged(err) {
			t.Errorf("without %s: got %v and %v", name, seqs, err)
		}
	}
}

func TestExpire(t *testing.T) {
	fs, c := newLog(t, 3)
	old, later := End{2, hashLine(readLines(t, fs, 1)[1])}, time.Now().Add(time.Hour)
	must(t, c.Expire(time.Now().Add(-time.Hour), 99), c.Expire(later, 4))
	wantFiles(t, fs, "00000001.log.gz", "00000002.log.gz", "00000003.log")
	must(t, c.Expire(later, 5))
	wantFiles(t, fs, "00000002.log.gz", "00000003.log")
	must(t, c.Expire(later, 99))
	wantFiles(t, fs, "00000003.log")
	if report, err := Verify(fs, dir, public, c.End()); err != nil || report.Records != 4 || reopen(t, fs).count != 9 {
		t.Errorf("what remains gave %+v: %v", report, err)
	}
	if _, err := Verify(fs, dir, public, old); !errors.Is(err, errExpired) {
		t.Errorf("an expired head gave %v", err)
	}
}

// sound checks that a log has a tick count within bounds, verifies, and can go on.
func sound(fs fsx.FS, least, most int) error {
	c, err := open(fs, dir)
	if err != nil {
		return err
	} else if c.count < least || c.count > most {
		return fmt.Errorf("%d ticks, want %d to %d", c.count, least, most)
	}
	state, _ := c.state()
	err = errors.Join(c.rotate(state, key), c.Commit("tick", c.tick(0)))
	_, scanning := scan(c, 0)
	_, verifying := Verify(fs, dir, public, c.End())
	return errors.Join(err, scanning, verifying)
}

// upkeep commits, appends, rotates and expires, and goes on after errors as ws does.
func upkeep(c *counter, acknowledge func()) {
	for range 2 {
		if c.Commit("tick", c.tick(0)) == nil {
			acknowledge()
		}
		_ = c.Append("tick", c.tick(0))
		state, _ := c.state()
		_ = c.rotate(state, key)
		_ = c.Expire(time.Now().Add(time.Hour), c.End().Seq)
	}
}

func TestCrashDuringRotationAndExpiry(t *testing.T) {
	fs, c := newLog(t, 2)
	safe := []int{} // at each operation
	acknowledged := c.count
	fs.Before = func(op crashfs.Op) error {
		if op.Writes {
			safe = append(safe, acknowledged)
		}
		return nil
	}
	crashes := fs.Crashes(func() { upkeep(c, func() { acknowledged = c.count }) })
	safe = append(safe, acknowledged)
	points := len(crashes)
	for i, crash := range crashes {
		for seed := range uint64(8) {
			if err := sound(crash.FS.PowerCut(seed), safe[i], c.count); err != nil {
				t.Fatalf("power cut with seed %d before %v: %v", seed, crash.Op, err)
			}
		}
		// The next process starts from what a kill left unsynced.
		var err error
		for j, again := range crash.FS.Crashes(func() {
			err = reopen(t, crash.FS).Expire(time.Now().Add(time.Hour), 99)
			if err == nil {
				err = sound(crash.FS, safe[i], c.count)
			}
		}) {
			points++
			if err := errors.Join(err, sound(again.FS.PowerCut(uint64(i*j)), safe[i], c.count+1)); err != nil {
				t.Fatalf("kill before %v, then power cut with seed %d before %v: %v", crash.Op, i*j, again.Op, err)
			}
		}
	}
	t.Logf("swept %d crash points", points)
}

func TestFailureDuringRotationAndExpiry(t *testing.T) {
	whole, _ := newLog(t, 2)
	faults := []crashfs.Fault{
		{Errno: unix.ENOSPC}, {Errno: unix.ENOSPC, ForGood: true}, {Errno: unix.EIO}, {Errno: unix.EIO, ForGood: true},
	}
	for _, fault := range faults {
		for ; ; fault.At++ {
			fs := whole.Clone()
			c := reopen(t, fs)
			hit, safe := fs.Inject(fault), c.count
			upkeep(c, func() { safe = c.count })
			fs.Before = nil
			if !hit() {
				break
			}
			err := errors.Join(sound(fs.PowerCut(uint64(fault.At)), safe, c.count+1), sound(fs, c.count, c.count+1))
			if err != nil {
				t.Fatalf("%+v: %v", fault, err)
			}
		}
	}
}
