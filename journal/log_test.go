package journal

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/testing/crashfs"
)

const dir = "/journal"

var (
	key    = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	public = key.Public().(ed25519.PublicKey)
	first  = segmentPath(dir, 1)
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func damaged(err error) bool {
	_, ok := errors.AsType[*DamageError](err)
	return ok
}

// counter is a caller of the log. Its state is the number of its last record.
type counter struct {
	*Log
	count    int
	observed int
}

type tick struct {
	N   int
	Pad string
}

func open(fs fsx.FS, dir string) (c *counter, err error) {
	c = &counter{}
	c.Log, err = Open(fs, dir, true, func(r Record) error {
		var data tick
		if c.observed++; r.Type == typeSignature {
			return nil
		} else if err := json.Unmarshal(r.Data, &data); err != nil {
			return err
		} else if r.Type != TypeSummary && data.N != c.count+1 {
			return fmt.Errorf("tick %d follows %d", data.N, c.count)
		}
		c.count = data.N
		return nil
	})
	return c, err
}

func reopen(t testing.TB, fs fsx.FS) *counter {
	t.Helper()
	c, err := open(fs, dir)
	must(t, err)
	return c
}

func (c *counter) tick(pad int) json.RawMessage {
	return fmt.Appendf(nil, `{"N":%d,"Pad":%q}`, c.count+1, strings.Repeat("x", pad))
}

func (c *counter) state() (json.RawMessage, error) { return fmt.Appendf(nil, `{"N":%d}`, c.count), nil }

// newLog returns a durable log with three ticks in each of some segments.
func newLog(t testing.TB, segments int) (*crashfs.FS, *counter) {
	fs := crashfs.New()
	c := reopen(t, fs)
	c.fill(t, segments)
	must(t, fs.SyncAll("/"))
	return fs, c
}

func (c *counter) fill(t testing.TB, segments int) {
	for i := range 3 * segments {
		if i > 0 && i%3 == 0 {
			state, _ := c.state()
			must(t, c.rotate(state, key))
		}
		must(t, c.Append("tick", c.tick(0)))
	}
}

func readLines(t testing.TB, fs fsx.FS, number int) [][]byte {
	_, data, err := readSegment(fs, dir, number)
	must(t, err)
	return slices.Collect(bytes.Lines(data))
}

// writeLines replaces a segment; the plain file hides a compressed one.
func writeLines(t testing.TB, fs fsx.FS, number int, lines ...[]byte) {
	must(t, fsx.WriteFile(fs, segmentPath(dir, number), slices.Concat(lines...), true))
}

// The format is a promise: this line must always be read, and written, the same way.
func TestFormat(t *testing.T) {
	const line = `603453cf {"v":1,"seq":1,"prev":"","time":"2025-01-02T03:04:05Z","type":"tick","data":{"N":1}}` + "\n"
	fs, _ := newLog(t, 0)
	writeLines(t, fs, 1, []byte(line))
	c := reopen(t, fs)
	end := End{1, "a96041dd4f1f446767d8ddb26c94d0b03840ebe3e873727b6959d680c8aa332f"}
	if c.count != 1 || c.End() != end {
		t.Errorf("read %d ticks up to %v", c.count, c.End())
	}
	r, err := decode([]byte(line))
	again, _ := encode(r, 7)
	want := strings.TrimSuffix(line[crcLen:], "}\n") + `,"synced":7}` + "\n"
	if err != nil || !intact(again) || string(again[crcLen:]) != want {
		t.Errorf("wrote %q: %v", again, err)
	}
}

func TestTornTailIsCut(t *testing.T) {
	whole, _ := newLog(t, 1)
	lines := readLines(t, whole, 1)
	last := lines[2]
	for n := range len(last) {
		zeros := make([]byte, len(last)-n)
		tails := [][]byte{last[:n], slices.Concat(last[:n], zeros), slices.Concat(zeros, last[len(zeros):])}
		for _, tail := range tails {
			fs := whole.Clone()
			writeLines(t, fs, 1, lines[0], lines[1], tail)
			if _, err := Verify(fs, dir, public, End{}); err != nil {
				t.Fatalf("tail %q: %v", tail, err)
			}
			c := reopen(t, fs)
			if left := readLines(t, fs.PowerCut(0), 1); c.count != 2 || len(left) != 2 {
				t.Fatalf("tail %q: read %d ticks and left %q", tail, c.count, left)
			}
			if must(t, c.Commit("tick", c.tick(0))); reopen(t, fs).count != 3 {
				t.Fatalf("tail %q: the next record was lost", tail)
			}
		}
	}
}

func TestEveryFlippedBitIsDamage(t *testing.T) {
	fs, _ := newLog(t, 1)
	data := slices.Concat(readLines(t, fs, 1)...)
	for bit := range 8 * len(data) {
		bad, fs := slices.Clone(data), fs.Clone()
		bad[bit/8] ^= 1 << (bit % 8)
		if bad[bit/8] == 0 && bytes.Count(data[bit/8:], []byte("\n")) == 1 {
			continue // a zero in the last record is what a tear leaves
		}
		writeLines(t, fs, 1, bad)
		_, err := open(fs, dir)
		start := bytes.LastIndexByte(data[:bit/8], '\n') + 1
		if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Offset != start || damage.File != first {
			t.Fatalf("bit %d of byte %d: got %v, want damage at %d", bit%8, bit/8, err, start)
		}
		if !bytes.Equal(slices.Concat(readLines(t, fs, 1)...), bad) {
			t.Fatalf("byte %d: opening changed the evidence", bit/8)
		}
	}
}

// withHole replaces the second record of the first segment with zeros.
func withHole(t *testing.T, fs fsx.FS) (holed []byte) {
	lines := readLines(t, fs, 1)
	lines[1] = make([]byte, len(lines[1]))
	writeLines(t, fs, 1, lines...)
	return slices.Concat(lines...)
}

func TestZerosThatWereNeverSyncedAreATornTail(t *testing.T) {
	fs, c := newLog(t, 1)
	must(t, c.Commit("tick", c.tick(0))) // the power may have failed during its sync
	holed := withHole(t, fs)

	if _, err := Open(fs, dir, false, func(Record) error { return nil }); err != ErrNeedsWriter {
		t.Errorf("a reader got %v", err)
	}
	c = reopen(t, fs)
	saved, err := fsx.ReadFile(fs, c.TornCopy())
	if c.count != 1 || err != nil || !bytes.Equal(saved, holed) {
		t.Errorf("read %d ticks, and saved %q: %v", c.count, saved, err)
	}
	must(t, c.Append("tick", c.tick(0)))
	c = reopen(t, fs)
	if c.count != 2 || c.TornCopy() != "" {
		t.Errorf("afterwards, read %d ticks and saved %q", c.count, c.TornCopy())
	}
}

func TestZerosThatWereSyncedAreDamage(t *testing.T) {
	fs, c := newLog(t, 1)
	must(t, c.Sync(), c.Append("tick", c.tick(0)))
	// Another process passes the fact on, though the record that first stated it is lost too.
	c = reopen(t, fs)
	must(t, c.Append("tick", c.tick(0)))
	lines := readLines(t, fs, 1)
	writeLines(t, fs, 1, lines[0], make([]byte, len(slices.Concat(lines[1:4]...))), lines[4])
	if _, err := open(fs, dir); !damaged(err) {
		t.Errorf("got %v", err)
	}
}

func TestZerosAmongRecordsThatDoNotSayAreDamage(t *testing.T) {
	fs, _ := newLog(t, 1)
	lines := readLines(t, fs, 1)
	body := strings.Replace(string(lines[2][crcLen:len(lines[2])-1]), `,"synced":0`, "", 1)
	lines[2] = fmt.Appendf(nil, "%08x %s\n", checksum([]byte(body)), body)
	writeLines(t, fs, 1, lines...)
	withHole(t, fs)
	if _, err := open(fs, dir); !damaged(err) {
		t.Errorf("got %v", err)
	}
}

func TestNewerVersionIsRefused(t *testing.T) {
	fs, c := newLog(t, 1)
	line, err := encode(Record{Version: version + 1, Seq: 4, Prev: c.End().Hash}, 0)
	must(t, err)
	writeLines(t, fs, 1, append(readLines(t, fs, 1), line)...)
	_, opening := open(fs, dir)
	saved, repairing := Repair(fs, dir)
	if !errors.Is(opening, ErrNewer) || !errors.Is(repairing, ErrNewer) || saved != "" {
		t.Errorf("opening gave %v, and repairing %q and %v", opening, saved, repairing)
	}
}

func TestFailedCommit(t *testing.T) {
	whole, _ := newLog(t, 1)
	for _, fault := range []crashfs.Fault{{Errno: unix.ENOSPC}, {Errno: unix.EIO, ForGood: true}} {
		for ; ; fault.At++ {
			fs := whole.Clone()
			c := reopen(t, fs)
			hit := fs.Inject(fault)
			err := c.Commit("tick", c.tick(0))
			fs.Before = nil
			if !hit() {
				break
			}
			for seed := range uint64(10) {
				if n := reopen(
					t,
					fs.PowerCut(seed),
				).count; err == nil && n != 4 ||
					err != nil && n != 3 && !errors.Is(err, ErrInDoubt) {
					t.Fatalf("%+v gave %v, and then %d ticks", fault, err, n)
				}
			}
			if next := c.Commit("tick", c.tick(0)); errors.Is(err, ErrInDoubt) != (next != nil) {
				t.Fatalf("%+v gave %v, and the next commit %v", fault, err, next)
			}
		}
	}
}

// The record is stored by then, so the caller must not act as if it weren't.
func TestRecordThatTheCallerRejectsIsInDoubt(t *testing.T) {
	_, c := newLog(t, 1)
	if err := c.Commit("tick", []byte(`{"N":9}`)); !errors.Is(err, ErrInDoubt) {
		t.Errorf("got %v", err)
	}
}

// What a killed process appended is only in memory until somebody syncs it.
func TestSyncCoversAnotherProcessesRecords(t *testing.T) {
	fs := crashfs.New()
	must(t, fsx.MkdirAll(fs, dir), fs.SyncAll("/"))
	reopen(t, fs).fill(t, 1)
	if must(t, reopen(t, fs).Sync()); reopen(t, fs.PowerCut(0)).count != 3 {
		t.Error("a power cut lost them")
	}
}

func FuzzOpen(f *testing.F) {
	fs, _ := newLog(f, 2)
	closed, last := readLines(f, fs, 1), readLines(f, fs, 2)
	seeds := [][]byte{
		nil, slices.Concat(closed...), slices.Concat(last...),
		closed[0][:20], slices.Concat(closed[0], make([]byte, 9), closed[1]),
	}
	for _, seed := range seeds {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, fixChecksums bool) {
		data = slices.Clone(data)
		for line := range bytes.Lines(data) {
			if fixChecksums && len(line) > crcLen {
				copy(line, fmt.Sprintf("%08x ", checksum(line[crcLen:len(line)-1])))
			}
		}
		fs, _ := newLog(t, 0)
		writeLines(t, fs, 1, data)
		accept := func(Record) error { return nil }
		_, _ = Verify(fs, dir, public, End{}) // it may say anything, but must not panic
		log, err := Open(fs, dir, true, accept)
		if errors.Is(err, ErrNewer) {
			return
		}
		// A repair shows only the first damage; each round must get further.
		for round := 0; damaged(err) && round <= bytes.Count(data, []byte("\n")); round++ {
			_, err = Repair(fs, dir)
			if err == nil {
				log, err = Open(fs, dir, true, accept)
			}
		}
		if errors.Is(err, ErrNewer) {
			return
		}
		must(t, err)
		if left := slices.Concat(readLines(t, fs, 1)...); !bytes.HasPrefix(data, left) {
			t.Fatalf("opening left %q", left)
		}
		must(t, log.Commit("tick", []byte("1")))
		if again, err := Open(fs, dir, true, accept); err != nil || again.End() != log.End() {
			t.Fatalf("the next record was not read back: %v", err)
		}
	})
}
